# Do ConceptNet's phrases improve accuracy in any form, with few training questions?
base_name: no knowledge
base:
  model: sentence-transformers/all-MiniLM-L6-v2
  data: data/mcscript
  eval_data: {MCScript dev: data/mcscript, COIN dev: data/coin/dev-data.xml}
  layout: shared
  train_size: 1500
  learning_rate: 1e-4
  num_train_epochs: 1
  head_settings: {truncation: true, resolve_references: false, trailing_phrases: false}  # as in the published runs
variants:
  phrases: &phrases
    conceptnet: data/conceptnet/conceptnet-en-partial.csv.gz
    knowledge_form: phrases
    augmenter: &published {templates: grammatical, version: 1}  # as in the published runs
  shuffled: {<<: *phrases, control: shuffled_knowledge}
  one strong phrase: {<<: *phrases, augmenter: {<<: *published, max_phrases: 1, min_score: 0.05}}
  question links only: {<<: *phrases, augmenter: {<<: *published, passage_links: false}}
  distinctive: {<<: *phrases, augmenter: {<<: *published, distinctive: true}}
  paper's templates: {<<: *phrases, augmenter: {<<: *published, templates: paper}}
  two steps: {<<: *phrases, augmenter: {<<: *published, max_steps: 2, min_score: 0.002}}
  half dropped: {<<: *phrases, drop_phrases: 0.5}
  three epochs: {num_train_epochs: 3}
  three epochs, question links only: {<<: *phrases, augmenter: {<<: *published, passage_links: false}, num_train_epochs: 3}
