# What does `shared` cost on RACE? A small encoder would stay near chance on this few questions, so this uses Flan-T5.
base_name: shared
seeds: [0]
base:
  model: google/flan-t5-small
  data: data/race/RACE.tar.gz
  train_size: 400
  max_eval_samples: 600
  layout: shared
  num_train_epochs: 1
  calibrate: false
variants:
  joint: {layout: joint}
