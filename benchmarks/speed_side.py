"""One job of one side of `speed.py`: karna with `--layout`, else the stock recipe.

Tokenizing is timed, and loading the weights is not. Both sides train without dropout, and truncate at `MAX_LENGTH`.
It uses only karna's documented interface, so that it also runs on a released version.
"""

import argparse
import json
import re
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import torch
import transformers
from datasets import Dataset, disable_progress_bars

import karna
from karna.augment import Augmenter, ConceptNet
from karna.cli.process import tune_for_tensors
from karna.models.encoder import EncoderSettings

MAX_LENGTH = 384
ONNX_INPUT_NAMES = ("input_ids", "attention_mask", "token_type_ids")
HAS_GPU = torch.cuda.is_available()


def get_synchronized_time():
    if HAS_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


class EpochTimer(transformers.TrainerCallback):
    def on_epoch_begin(self, *_, **__):
        self.start_time = get_synchronized_time()

    def on_epoch_end(self, *_, **__):
        self.seconds = get_synchronized_time() - self.start_time


class Side:
    def __init__(self, options, batch_size):
        self.options, self.batch_size = options, batch_size
        self.arguments = {
            "output_dir": options.output_dir,
            "per_device_train_batch_size": batch_size,
            "per_device_eval_batch_size": batch_size,
            "num_train_epochs": 1,
            "optim": "adamw_torch_fused",
            "use_cpu": not HAS_GPU,
            "save_strategy": "no",
            "disable_tqdm": True,
        }
        if options.precision:
            self.arguments["bf16"] = options.precision == "bf16"
        if options.job == "train":
            self.model = self.load_model(options.model).to("cuda" if HAS_GPU else "cpu")
        else:
            self.predict = self.load_predictor()

    def load_model(self, name):
        return transformers.AutoModelForMultipleChoice.from_pretrained(
            name, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, attn_implementation=self.options.attention
        )

    def time_predict(self, rows):
        start_time = get_synchronized_time()
        self.predict(rows)
        return get_synchronized_time() - start_time

    def time_train(self, rows):
        start_time = get_synchronized_time()
        trainer = self.create_trainer(rows)
        setup_seconds = get_synchronized_time() - start_time
        trainer.add_callback(timer := EpochTimer())
        trainer.train()
        trainer.save_model()
        return setup_seconds + timer.seconds


class StockSide(Side):
    def create_trainer(self, rows):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.options.model)
        args = transformers.TrainingArguments(dataloader_pin_memory=HAS_GPU, **self.arguments)
        collator = transformers.DataCollatorForMultipleChoice(self.tokenizer)
        return transformers.Trainer(self.model, args, collator, rows and self.tokenize_rows(rows))

    def load_predictor(self):
        self.model = self.load_model(self.options.output_dir)
        trainer = self.create_trainer(None)
        return lambda rows: trainer.predict(self.tokenize_rows(rows))

    def tokenize_rows(self, rows):
        pairs = [(row["context"], f"{row['question']} {choice}") for row in rows for choice in row["choices"]]
        encoding = self.tokenizer(pairs, truncation="only_first", max_length=MAX_LENGTH)
        choice_count = len(rows[0]["choices"])
        columns = {
            name: [values[start : start + choice_count] for start in range(0, len(values), choice_count)]
            for name, values in encoding.items()
        }
        return Dataset.from_dict({**columns, "label": [row["label"] for row in rows]})


class OnnxSide(StockSide):
    """The stock model in ONNX Runtime with dynamic int8 quantization. It only predicts."""

    def load_predictor(self):
        import onnxruntime

        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.options.model)
        session = onnxruntime.InferenceSession(Path(self.options.output_dir, "int8.onnx"))
        collator = transformers.DataCollatorForMultipleChoice(self.tokenizer)

        def predict(rows):
            for batch in torch.utils.data.DataLoader(self.tokenize_rows(rows), self.batch_size, collate_fn=collator):
                session.run(None, {name: batch[name].numpy() for name in ONNX_INPUT_NAMES})

        return predict

    def export_model(self):
        from onnxruntime.quantization import quantize_dynamic

        float_path = Path(self.options.output_dir, "float32.onnx")
        inputs = {name: torch.eye(2, 8, dtype=torch.long).repeat(2, 1, 1) for name in ONNX_INPUT_NAMES}
        axes = dict.fromkeys(inputs, {0: "questions", 1: "choices", 2: "tokens"})  # noqa: RUF024
        torch.onnx.export(
            self.model, (), float_path, kwargs=inputs, input_names=list(inputs), dynamic_axes=axes, dynamo=False
        )
        quantize_dynamic(float_path, float_path.with_stem("int8"))


class KarnaSide(Side):
    def create_trainer(self, rows):
        head_settings = {"layout": self.options.layout, "max_length": MAX_LENGTH}
        if hasattr(EncoderSettings, "truncation"):  # 0.3 always truncates
            head_settings["truncation"] = True
        args = karna.MultipleChoiceArguments(head_settings=head_settings, overwrite_output_dir=True, **self.arguments)
        augmenter = Augmenter(ConceptNet.load(self.options.conceptnet)) if self.options.conceptnet else None
        return karna.MultipleChoiceTrainer(self.model, args, rows, augmenter=augmenter)

    def load_predictor(self):
        precision = {"bf16": self.arguments["bf16"]} if self.options.precision else {}
        return karna.pipeline(self.options.output_dir, batch_size=self.batch_size, **precision)


def get_peak_megabytes():
    if HAS_GPU:
        return torch.cuda.max_memory_allocated() / 2**20
    # `getrusage` would count the parent's memory too.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("rows_path", type=Path)
    parser.add_argument("--job", choices=["train", "predict"], required=True)
    parser.add_argument("--output_dir", required=True)
    parser.add_argument("--batch_sizes", type=int, nargs="+", required=True, help="ascending, for the peak memory")
    parser.add_argument("--layout")
    parser.add_argument("--precision", choices=["fp32", "bf16", "int8"], help="default: the side's own")
    parser.add_argument("--attention", default="sdpa")
    parser.add_argument("--conceptnet")
    parser.add_argument("--default_allocator", action="store_true")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    disable_progress_bars()
    if not options.default_allocator:
        tune_for_tensors()

    side_class = KarnaSide if options.layout else OnnxSide if options.precision == "int8" else StockSide
    if side_class is OnnxSide and options.job == "train":
        OnnxSide(options, batch_size=1).export_model()
        return
    warmup_rows, rows = json.loads(options.rows_path.read_text())
    for batch_size in options.batch_sizes:
        side = side_class(options, batch_size)
        time_job = side.time_train if options.job == "train" else side.time_predict
        with redirect_stdout(sys.stderr):
            time_job(warmup_rows)
            rate = len(rows) / time_job(rows)
        print(
            json.dumps(
                {"batch_size": batch_size, "questions_per_second": rate, "peak_megabytes": get_peak_megabytes()}
            )
        )


if __name__ == "__main__":
    main()
