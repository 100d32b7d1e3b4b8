# Which encoder, and which labels, learn most from few questions? docs/results.md has the command for the soft labels.
base_name: MiniLM
base:
  model: sentence-transformers/all-MiniLM-L6-v2
  data: data/mcscript
  max_train_samples: 640
  eval_data: {COIN dev: data/coin/dev-data.xml}
  max_eval_samples: 1000
  layout: shared
  num_train_epochs: 1
  calibrate: false
variants:
  MiniLM, distilled: {data: runs/soft_labels.jsonl}
  RoBERTa: {model: deepset/roberta-base-squad2, seeds: [0]}
  ModernBERT: {model: answerdotai/ModernBERT-base, seeds: [0]}
