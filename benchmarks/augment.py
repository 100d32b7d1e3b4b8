"""Compare karna.augment with `dict_baseline`, each in a separate process.

python benchmarks/augment.py SCRATCH --graph PARTIAL.csv.gz --data MCSCRIPT RACE.tar.gz --dump SYNTHETIC.csv.gz
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import measure_command

SETUP_CODE = {
    "karna": "from karna.augment import Augmenter, ConceptNet; augment = Augmenter(ConceptNet.load(graph)).augment",
    "baseline": "from dict_baseline import *; augment = partial(augment_rows, load_graph(graph + '.pickle'))",
}
THROUGHPUT_CODE = """
import json, sys, time
from functools import partial
graph, rows = sys.argv[1], json.load(open(sys.argv[2]))
{setup}
start_time = time.perf_counter()
augment(rows)
print(len(rows) / (time.perf_counter() - start_time))
"""
EXPORT_ROWS_CODE = """
import json, sys, karna
json.dump(karna.load_dataset(sys.argv[1], split="train").to_list(), open(sys.argv[2], "w"))
"""
BUILD_LEXICON_CODE = "import sys; from karna.augment import *; Augmenter(ConceptNet.load(sys.argv[1]))"
BUILD_BASELINE_CODE = "import sys, dict_baseline; dict_baseline.build_graph(*sys.argv[1:])"
BASELINE_ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parent)}


def build_graphs(dump_path, index_directory):
    """Build karna's index and lexicon and the baseline's pickle, and return the measurement of each."""
    with tempfile.TemporaryDirectory() as cache_directory:
        index_command = (sys.executable, "-m", "karna.cli", "index", dump_path, "--output_dir", index_directory)
        karna_run = measure_command(*index_command, env={"KARNA_CACHE": cache_directory})
    lexicon_run = measure_command(sys.executable, "-c", BUILD_LEXICON_CODE, index_directory)
    baseline_command = (sys.executable, "-c", BUILD_BASELINE_CODE, dump_path, f"{index_directory}.pickle")
    baseline_run = measure_command(*baseline_command, env=BASELINE_ENVIRONMENT)
    return {"karna": karna_run, "karna's lexicon": lexicon_run, "baseline": baseline_run}


def run_alternately(index_directory, rows_path, repeat_count):
    """Augment the rows with each implementation in turn, and return the measurements of each."""
    runs = {name: [] for name in SETUP_CODE}
    for _ in range(repeat_count):
        for name, setup in SETUP_CODE.items():
            command = (sys.executable, "-c", THROUGHPUT_CODE.format(setup=setup), index_directory, rows_path)
            runs[name].append(measure_command(*command, env=BASELINE_ENVIRONMENT))
    return runs


def export_rows(source, scratch_directory):
    rows_path = scratch_directory / f"{source.name}.json"
    measure_command(sys.executable, "-c", EXPORT_ROWS_CODE, source, rows_path)
    return rows_path


def report_throughput(dump_path, rows_paths, scratch_directory, repeat_count):
    index_directory = scratch_directory / "real"
    build_graphs(dump_path, index_directory)
    for rows_path in rows_paths:
        runs = run_alternately(index_directory, rows_path, repeat_count)
        karna_rates, baseline_rates = ([float(run.stdout) for run in runs[name]] for name in ("karna", "baseline"))
        speedups = [karna_rate / baseline_rate for karna_rate, baseline_rate in zip(karna_rates, baseline_rates)]
        print(
            f"{rows_path.stem}: {median(karna_rates):.0f} rows/s, baseline {median(baseline_rates):.0f}: "
            f"{median(speedups):.2f}x ({min(speedups):.2f} to {max(speedups):.2f})",
            flush=True,
        )


def report_indexing_and_startup(dump_path, rows_path, scratch_directory, repeat_count):
    print(f"gzip -dc: {measure_command('gzip', '-dc', dump_path, keep_output=False).seconds:.1f} s")
    index_directory = scratch_directory / "full"
    for name, run in build_graphs(dump_path, index_directory).items():
        print(f"{name} indexes in {run.seconds:.1f} s and {run.peak_megabytes:.0f} MB", flush=True)
    index_bytes = sum(path.stat().st_size for path in index_directory.iterdir())
    pickle_bytes = Path(f"{index_directory}.pickle").stat().st_size
    print(f"index {index_bytes / 2**20:.0f} MB, pickle {pickle_bytes / 2**20:.0f} MB")

    single_row_path = scratch_directory / "single_row.json"
    single_row_path.write_text(json.dumps([{"context": "knives", "question": "", "choices": ["cut"]}]))
    for description, path, run_count in (("first row", single_row_path, repeat_count), (rows_path.stem, rows_path, 1)):
        for name, runs in run_alternately(index_directory, path, run_count).items():
            seconds, megabytes = median(run.seconds for run in runs), median(run.peak_megabytes for run in runs)
            print(f"{name}, new process to {description}: {seconds:.2f} s and {megabytes:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch_directory", type=Path)
    parser.add_argument("--graph", help="a real graph, to measure rows per second")
    parser.add_argument("--dump", help="a full-size dump, to measure indexing, startup and memory")
    parser.add_argument("--data", nargs="+", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    args.scratch_directory.mkdir(parents=True, exist_ok=True)
    os.environ["KARNA_CACHE"] = str(args.scratch_directory / "cache")  # A new one has no lexicon yet.
    rows_paths = [export_rows(source, args.scratch_directory) for source in args.data]
    if args.graph:
        report_throughput(args.graph, rows_paths, args.scratch_directory, args.repeats)
    if args.dump:
        report_indexing_and_startup(args.dump, rows_paths[0], args.scratch_directory, args.repeats)


if __name__ == "__main__":
    main()
