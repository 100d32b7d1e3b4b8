# The most accurate model that we have trained on a CPU. docs/results.md lists the files in `data/`, and the scores.
model: google/flan-t5-large  # a 3 GB download
model_revision: 0613663d0d48ea86ba8cb3d7a44f0f65dc596a2a
data:
  - {data: data/mcscript, size: 2560}
output_dir: runs/best-language-model
layout: shared
use_peft: true
lora_r: 16
lora_alpha: 32
lora_target_modules: [q, v, o]
learning_rate: 5e-4
num_train_epochs: 1
max_eval_samples: 160  # enough to fit the temperature
