"""Questions per second and peak memory, in training and prediction, against the stock Transformers recipe.

python benchmarks/speed.py MCScript COIN_DEV.xml RACE.tar.gz [--model ID] [--sides stock stock-int8 shared-fp32 ...]

A side's name joins keys of `FLAGS_BY_MODIFIER` with hyphens.
Each job of each side runs in its own process, on the GPU if there is one. Each repeat samples other passages, and
gives the same ones to every side.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measure import measure_command

import karna
from karna.data.splits import sample_passages

JOBS = ("train", "predict")  # `predict` loads the model that `train` saved
FLAGS_BY_MODIFIER = {
    "stock": "",
    "joint": "--layout=joint",
    "shared": "--layout=shared",
    "fp32": "--precision=fp32",
    "bf16": "--precision=bf16",
    "int8": "--precision=int8",  # needs `pip install onnx onnxruntime`
    "eager": "--attention=eager",
    "untuned": "--default_allocator",
    "knowledge": "--conceptnet={conceptnet}",
    "released": "",
}


class Side(NamedTuple):
    name: str
    flags: list[str]
    environment: dict[str, str] | None = None


def build_sides(options):
    """Return the sides that `options.sides` names. The first is the baseline of the ratios."""
    released_path = os.pathsep.join(filter(None, [options.released, os.environ.get("PYTHONPATH")]))
    sides = []
    for name in options.sides:
        environment = {"PYTHONPATH": released_path} if name.endswith("released") else None
        flags = [FLAGS_BY_MODIFIER[modifier].format(**vars(options)) for modifier in name.split("-")]
        sides.append(Side(name, [flag for flag in flags if flag], environment))
    return sides


def measure_side(side, rows_path, options):
    """Return the side's measurements by job and batch size."""
    command = [sys.executable, Path(__file__).with_name("speed_side.py"), options.model, rows_path, *side.flags]
    measurements = {}
    with tempfile.TemporaryDirectory() as output_directory:
        for job in JOBS:
            job_flags = ["--job", job, "--output_dir", output_directory, "--batch_sizes", *options.batch_sizes]
            for line in measure_command(*command, *job_flags, env=side.environment).stdout.splitlines():
                measurement = json.loads(line)
                measurements[job, measurement["batch_size"]] = measurement
                print(side.name, job, measurement, file=sys.stderr)
    return measurements


def format_cell(runs, baseline_runs, key):
    if key not in runs[0]:
        return ""
    rates = [run[key]["questions_per_second"] for run in runs]
    ratios = [rate / run[key]["questions_per_second"] for rate, run in zip(rates, baseline_runs)]
    megabytes = max(run[key]["peak_megabytes"] for run in runs)
    return (
        f"{median(rates):.1f}/s, {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}), {megabytes:,.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--split", help="default: validation, else the only split")
    parser.add_argument("--questions", type=int, default=240, help="few understate the gain of shared")
    parser.add_argument("--batch_sizes", type=int, nargs="+", default=[16])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sides", nargs="+", default=["stock", "joint-fp32", "shared"])
    parser.add_argument("--released", metavar="CHECKOUT", help="the karna that a `-released` side imports")
    parser.add_argument("--conceptnet", metavar="GRAPH", help="the graph of a `-knowledge` side")
    options = parser.parse_args()
    sides = build_sides(options)

    print("| Data | Batch size | Side | Training | Prediction |\n|---|---|---|---|---|")
    for source in options.data:
        splits = karna.load_dataset(source)
        rows = splits[options.split or ("validation" if "validation" in splits else "train")].to_list()
        runs_by_side = {side.name: [] for side in sides}
        for repeat_index in range(options.repeats):
            warmup_rows = sample_passages(rows, max(options.batch_sizes), seed=-1)
            timed_rows = sample_passages(rows, options.questions, seed=repeat_index + 2)
            with tempfile.TemporaryDirectory() as directory:
                rows_path = Path(directory, "rows.json")
                rows_path.write_text(json.dumps([warmup_rows, timed_rows]))
                for side in sides:
                    runs_by_side[side.name].append(measure_side(side, rows_path, options))
        for batch_size in options.batch_sizes:
            for name, runs in runs_by_side.items():
                cells = (format_cell(runs, runs_by_side[sides[0].name], (job, batch_size)) for job in JOBS)
                print(f"| {Path(source).name} | {batch_size} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
