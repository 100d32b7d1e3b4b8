"""Train an encoder with knowledge from ConceptNet. Takes the flags of `karna train`. Copy it and edit it.

accelerate launch examples/train_coin.py
accelerate launch examples/train_coin.py --config examples/recipes/best.yaml --data coin
"""

import sys
import tempfile
from pathlib import Path

import karna
from karna.cli.process import tune_for_tensors

SAMPLE_DIRECTORY = Path(__file__).parent / "sample"
DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DEMO_SETTINGS = {
    "data": SAMPLE_DIRECTORY / "coin",
    "conceptnet": SAMPLE_DIRECTORY / "graph.csv",
    "num_train_epochs": 6,
    "per_device_train_batch_size": 8,
    "logging_steps": 10,
    "save_strategy": "no",
}


def main() -> None:
    is_demo = not any(argument.partition("=")[0] in ("--data", "--config") for argument in sys.argv)
    defaults = {"model": DEFAULT_MODEL}
    if is_demo:
        defaults |= {**DEMO_SETTINGS, "output_dir": tempfile.mkdtemp(prefix="karna-demo-")}
    script_args, args = karna.parse_training_arguments(karna.ScriptArguments, defaults=defaults)
    tune_for_tensors()

    # 1. Load. Each row is a dict with `context`, `question`, `choices` and `label`: filter or edit them here.
    # A split of `karna.load_dataset(...)`, any Dataset or a DataFrame works as well.
    train_rows, eval_rows = script_args.load_rows()

    # 2. Augment. With --conceptnet, this is `Augmenter(ConceptNet.load(...))` from `karna.augment`. The trainer fits
    # a graph score with it, and the saved model records it, so that new questions get the same treatment.
    augmenter = script_args.load_augmenter(args.model_revision)

    # 3. Train. This is a `transformers.Trainer`: pass callbacks, or subclass it.
    trainer = karna.MultipleChoiceTrainer(script_args.model, args, train_rows, eval_rows, augmenter=augmenter)
    trainer.data_description |= script_args.get_data_description()
    trainer.train()

    # 4. Save, first, so that an error in evaluation cannot lose the weights.
    trainer.save_model()
    if not eval_rows:
        return

    # 5. Evaluate, and save again to add the metrics to the model card.
    metrics = trainer.evaluate()
    trainer.save_model()
    if not trainer.is_world_process_zero():
        return
    evaluation_sets = eval_rows if isinstance(eval_rows, dict) else {"": eval_rows}  # a mixture has one per source
    for name in evaluation_sets:
        prefix = f"eval_{name}_" if name else "eval_"
        print(f"Accuracy: {metrics[f'{prefix}accuracy']:.1%} of {metrics[f'{prefix}scored']} questions. {name}")
    print(f"Saved to {args.output_dir}")

    # 6. Answer a question with the saved model, and show the facts behind each choice.
    row = next(iter(evaluation_sets.values()))[0]
    answer = karna.pipeline(args.output_dir)(row)
    print(f"\n{row['context']}\n{row['question']}")
    for choice, score, phrases in zip(row["choices"], answer["scores"], answer["evidence"]):
        print(f"{score:5.0%}  {choice}", *phrases, sep="\n         ")

    if is_demo:
        print("\nThis sample is model-written and only a demonstration. For the real data, run:")
        print("  accelerate launch examples/train_coin.py --config examples/recipes/best.yaml --data coin")


if __name__ == "__main__":
    with karna.handle_cli_errors():
        main()
