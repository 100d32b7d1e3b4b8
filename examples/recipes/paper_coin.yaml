# Jain and Singh 2019, second stage, as in their best row: both kinds of phrases, and no question text.
# max_length, dropout, learning rate, batch size and gradient clipping come from the first stage's checkpoint.
model: runs/paper-race
data: coin
conceptnet: conceptnet
output_dir: runs/paper-coin
augmenter: {templates: paper, version: 1}
head_settings: {include_question: false, truncation: true, resolve_references: false, trailing_phrases: false}
num_train_epochs: 2  # the paper's text says two, and its Table 2 three
