# Do ConceptNet's phrases improve accuracy, on all of MCScript?
base_name: no knowledge
base:
  model: sentence-transformers/all-MiniLM-L6-v2
  data: data/mcscript
  eval_data: {MCScript dev: data/mcscript, COIN dev: data/coin/dev-data.xml}
  layout: shared
  num_train_epochs: 1
  head_settings: {truncation: true, resolve_references: false, trailing_phrases: false}  # as in the published runs
variants:
  phrases:
    conceptnet: data/conceptnet/conceptnet-en-partial.csv.gz
    knowledge_form: phrases
    augmenter: {templates: grammatical, version: 1}  # as in the published runs
  phrases, shuffled at test: {evaluate: phrases, control: shuffled_knowledge}
