# The most accurate encoder that we have trained on a CPU. docs/results.md lists the files in `data/`, and the scores.
model: deepset/roberta-base-squad2
data:
  - {data: data/mcscript, size: 4800}
  - {data: data/race/RACE.tar.gz, name: race, size: 1600}
  - {data: data/socialiqa, size: 1600}
output_dir: runs/best
layout: shared
learning_rate: 3e-5
num_train_epochs: 1
max_eval_samples: 100  # of each source: enough to fit the temperature
