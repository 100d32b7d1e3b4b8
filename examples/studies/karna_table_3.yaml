# Table 3 of Jain and Singh 2019, small enough for two cores. `reported` is their accuracy on COIN dev.
base_name: w/o Q
stages:
  RACE:
    data: data/race/RACE.tar.gz
    conceptnet: none
    head_settings: {include_question: true}
    num_train_epochs: 1
    train_size: 3000
base:
  model: sentence-transformers/all-MiniLM-L6-v2
  data: data/mcscript
  eval_data: {MCScript dev: data/mcscript, COIN dev: data/coin/dev-data.xml}
  conceptnet: data/conceptnet/conceptnet-en-partial.csv.gz
  layout: shared
  learning_rate: 1e-4
  num_train_epochs: 1
  start_from: RACE
  augmenter: {templates: paper, version: 1}
  head_settings: {include_question: false, truncation: true, resolve_references: false, trailing_phrases: false}  # as in the published runs
  reported: 0.836
variants:
  w/o RACE: {start_from: null, head_settings: {include_question: true}, reported: 0.812}
  w/o Q and PA Rel: {augmenter: {passage_links: false}, reported: 0.767}
  w/o Q and QA Rel: {augmenter: {question_links: false}, reported: 0.798}
  w/o PA Rel and QA Rel: {conceptnet: none, head_settings: {include_question: true}, reported: 0.741}
  cut graph: {evaluate: w/o Q, cut_graph: true}
  shuffled knowledge: {evaluate: w/o Q, control: shuffled_knowledge}
  no passage: {control: no_passage, conceptnet: none, head_settings: {include_question: true}}
  choices only: {control: choices_only}
