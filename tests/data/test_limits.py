"""Small files that expand to gigabytes."""

import gzip
import io
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

import karna
from karna.data import DataSource
from karna.tables import read_rows
from tests.data.helpers import CASES_DIRECTORY, create_zip
from tests.helpers import run_python

SCRIPT = """
import resource, sys, datasets, karna
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for name in sys.argv[1:]:
    try:
        print(name, karna.load_dataset(name).num_rows)
    except karna.KarnaError as error:
        print(error)
"""


def create_repetitive_parquet():
    column = pa.DictionaryArray.from_arrays([0] * 100_000, ["x" * 500_000])
    parquet.write_table(pa.table({"question": column}), buffer := io.BytesIO(), store_schema=False)
    return buffer.getvalue()


def test_load_dataset_stays_within_memory_and_time_limits(tmp_path):
    entities = "".join(f'<!ENTITY e{index + 1} "{f"&e{index};" * 10}">' for index in range(12))
    question = {"question": "?", "choices": ["x", "y"]}
    nested_questions = {"passage": ["word " * 100_000], "questions": [question] * 5000}
    distinct_nested_keys = [{**question, "extra": {f"key{index}": 1}} for index in range(6000)]
    cases = {
        "bomb.csv.gz": (gzip.compress(bytes(2**24)) * 500, "bomb"),
        "bomb.zip": (create_zip({"train.csv": bytes(2**26)}), "bomb"),
        "bomb.xlsx": (create_zip({"sheet.xml": bytes(2**26)}), "bomb"),
        "bomb.parquet": (create_repetitive_parquet(), "bomb"),
        "rows.csv.gz": (gzip.compress(b"question,A,B\n" + b"q,x,y\n" * 2_000_000), "bomb"),
        "nested.json.gz": (gzip.compress(json.dumps(nested_questions).encode()), "bomb"),
        "entities.xml": (f'<!DOCTYPE d [<!ENTITY e0 "x">{entities}]><d a="&e12;"/>'.encode(), "XML"),
        "deep.json": (b"[" * 100_000, "nested"),
        "field.csv": (b"question,a,b\n" + b"x" * 2_000_000 + b",1,2", "1,000,000"),
        "choices.json": (json.dumps([{"question": "?", "choices": ["x"] * 100_000}]).encode(), "2 to 1000"),
        "keys.json": (json.dumps(distinct_nested_keys).encode(), "{'train': 6000}"),
    }
    stored_cases = {
        "deep_extra.jsonl": "nested",
        "fanout.xml.gz": "bomb",
        "far_column.xlsx": "{'train': 3000}",
        "keys6000.jsonl.gz": "different columns",
    }
    cases |= {name: ((CASES_DIRECTORY / name).read_bytes(), expected) for name, expected in stored_cases.items()}
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content)
    messages = run_python("-c", SCRIPT, *cases, cwd=tmp_path).stdout.splitlines()
    for message, (name, (_, expected)) in zip(messages, cases.items(), strict=True):
        assert expected in message.removeprefix(name)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_questions_share_one_copy_of_their_passage(tmp_path, suffix):
    dataset = karna.load_dataset([{"context": "A word. " * 50, "question": "Q", "choices": ["a", "b"]}] * 2)["train"]
    path = tmp_path / f"quiz{suffix}"
    getattr(dataset, f"to_{suffix[1:].removesuffix('l')}")(path)
    for first_row, second_row in (DataSource(path).read_split(), read_rows(dataset, "dataset")):
        assert first_row["context"] is second_row["context"]
