# A small, quick model. best.yaml is more accurate.
model: sentence-transformers/all-MiniLM-L6-v2
data: coin
output_dir: runs/laptop
layout: shared
learning_rate: 5e-5
per_device_train_batch_size: 16
num_train_epochs: 2
