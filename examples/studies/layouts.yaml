# What do `shared` and dropout cost in accuracy? docs/results.md lists the files in `data/`.
base_name: shared
base:
  model: sentence-transformers/all-MiniLM-L6-v2
  data: data/mcscript
  eval_data: {MCScript dev: data/mcscript, COIN dev: data/coin/dev-data.xml}
  layout: shared
  num_train_epochs: 1
  head_settings:
    dropout: null  # the model's own
    truncation: true  # these two as in the published runs
    resolve_references: false
variants:
  joint: {layout: joint, seeds: [0]}  # a seed takes six times as long
  shared, no dropout: {head_settings: {dropout: 0.0}}
