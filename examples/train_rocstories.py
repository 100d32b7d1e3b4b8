"""From stories to accuracy with the rule head. Takes the flags of `karna train`, and those of `karna mine`.

python examples/train_rocstories.py
python examples/train_rocstories.py --stories ROCStories.csv --data cloze_test_val.csv --output_dir runs/rules
"""

import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import karna
from karna.cli.process import tune_for_tensors

SAMPLE_DIRECTORY = Path(__file__).parent / "sample"
MINING_SETTINGS = (
    "stories",
    "wikipedia",
    "conceptnet",
    "spacy_model",
    "vectors",
    "embedding_model",
    "sentiment_model",
)


@dataclass(frozen=True, kw_only=True)
class RuleScriptArguments(karna.ScriptArguments):
    """Each field adds a flag and a key of the `--config` file."""

    model: str | None = field(default=None, metadata={"help": "A directory from `karna mine`, instead of --stories."})
    stories: str | None = field(default=None, metadata={"help": "A CSV file of stories to mine rules from."})
    wikipedia: str | None = field(default=None, metadata={"help": "A table of links, or a pages-articles dump."})
    spacy_model: str | None = field(default=None, metadata={"help": "Default: en_core_web_lg."})
    vectors: str | None = field(default=None, metadata={"help": "A word2vec file. Default: the spaCy model's."})
    embedding_model: str | None = field(default=None, metadata={"help": "A sentence encoder's Hub id or directory."})
    sentiment_model: str | None = field(default=None, metadata={"help": "A sentiment classifier's."})

    def __post_init__(self) -> None:
        if self.language or self.augmenter:
            raise karna.KarnaError("The rule head reads no phrases. Remove --language and --augmenter.")
        if self.model and (mining_options := self.get_mining_options()):
            raise karna.KarnaError(f"--{min(mining_options)} has no effect on a mined --model. Remove one of them.")

    def get_mining_options(self) -> dict[str, str]:
        """Return the keyword arguments of `karna.mine` that are set."""
        return {name: getattr(self, name) for name in MINING_SETTINGS if getattr(self, name)}


def main(temporary_directory: str) -> None:
    is_demo = not any(argument.partition("=")[0] in ("--data", "--config") for argument in sys.argv)
    defaults = {"save_strategy": "no"}
    if is_demo:
        defaults |= {"data": SAMPLE_DIRECTORY / "cloze", "output_dir": tempfile.mkdtemp(prefix="karna-demo-")}
    script_args, args = karna.parse_training_arguments(RuleScriptArguments, defaults=defaults)
    if not (script_args.model or script_args.stories or is_demo):
        raise karna.KarnaError("Give either --stories to mine rules from, or a mined directory as --model.")

    # 1. Load. Each row is a dict with the story as `context`, its endings as `choices`, and a `label`.
    train_rows, eval_rows = script_args.load_rows()

    # 2. Mine inference rules. They take the role of pretraining: the result is a model directory.
    if not script_args.model:
        mining_options = {"stories": SAMPLE_DIRECTORY / "stories.csv"} | script_args.get_mining_options()
        karna.mine(output_dir=temporary_directory, **mining_options)

    # 3. Train the rules' weights, with the same trainer as for an encoder.
    tune_for_tensors()
    trainer = karna.MultipleChoiceTrainer(script_args.model or temporary_directory, args, train_rows, eval_rows)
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

    # 6. Finish a story with the saved model, and show the rules with the most weight for each ending.
    row = next(iter(evaluation_sets.values()))[0]
    answer = karna.pipeline(args.output_dir)(row)
    print(f"\n{row['context']}\n")
    for ending, score, rules in zip(row["choices"], answer["scores"], answer["evidence"]):
        print(f"{score:5.0%}  {ending}", *rules, sep="\n         ")

    if is_demo:
        print("\nThis sample is model-written and only a demonstration. For the real data, run:")
        print(f"  {__doc__.splitlines()[-1]}")


if __name__ == "__main__":
    with karna.handle_cli_errors(), tempfile.TemporaryDirectory() as directory:
        main(directory)
