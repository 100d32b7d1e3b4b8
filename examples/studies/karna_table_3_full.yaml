# NOT RUN. Table 3 of Jain and Singh 2019 at full size, for a GPU. It downloads COIN, RACE and ConceptNet.
base_name: w/o Q
stages:
  RACE:
    data: race
    conceptnet: none
    head_settings: {include_question: true}
    num_train_epochs: 1
base:
  model: google-bert/bert-base-uncased
  data: coin
  eval_data: {COIN dev: coin}
  conceptnet: conceptnet
  layout: joint
  max_length: 210
  learning_rate: 2e-5
  per_device_train_batch_size: 4
  max_grad_norm: 10
  num_train_epochs: 2
  start_from: RACE
  augmenter: {templates: paper, version: 1}
  head_settings: {include_question: false, dropout: 0.1, truncation: true, resolve_references: false, trailing_phrases: false}
  reported: 0.836
variants:
  w/o RACE: {start_from: null, head_settings: {include_question: true}, reported: 0.812}
  w/o Q and PA Rel: {augmenter: {passage_links: false}, reported: 0.767}
  w/o Q and QA Rel: {augmenter: {question_links: false}, reported: 0.798}
  w/o PA Rel and QA Rel: {conceptnet: none, head_settings: {include_question: true}, reported: 0.741}
  cut graph: {evaluate: w/o Q, cut_graph: true}
  shuffled knowledge: {control: shuffled_knowledge}
  no passage: {control: no_passage, conceptnet: none, head_settings: {include_question: true}}
  choices only: {control: choices_only}
