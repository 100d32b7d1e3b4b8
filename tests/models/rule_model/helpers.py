"""Tiny pretrained sources of `karna.mine`."""

import transformers


def save_sentiment_model(encoder_directory, output_directory):
    transformers.set_seed(0)
    labels = {0: "NEGATIVE", 1: "neutral", 2: "POSITIVE"}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(encoder_directory, id2label=labels)
    model.save_pretrained(output_directory)
    transformers.AutoTokenizer.from_pretrained(encoder_directory).save_pretrained(output_directory)
    return output_directory
