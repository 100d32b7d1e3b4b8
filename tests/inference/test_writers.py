import csv
import gc
import json
import os
import stat
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pandas as pd
import pytest

from karna import KarnaError
from karna.data import DataSource
from karna.inference.answers import Answer
from karna.inference.writers import write_answers, write_rows
from tests.helpers import limit_file_size

READERS = {".jsonl": lambda path: pd.read_json(path, lines=True), ".csv": pd.read_csv, ".xlsx": pd.read_excel}


def create_rows(texts):
    return [{"id": text, "choices": [text, "other"], "label": None} for text in texts]


def iter_first_choices(rows):
    return (Answer(row, [1.0, 0.0], [["a phrase"], []]) for row in rows)


def write_first_choices(rows, path, output_format=None):
    write_answers(rows, lambda: iter_first_choices(rows), path, output_format)
    return path


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize("suffix", READERS)
def test_write_answers_selects_the_format_by_suffix_and_reports_ties(tmp_path, suffix, caplog):
    rows = create_rows(["café", "b"])
    answers = [Answer(rows[0], [0.0, 1.0], [[], []]), Answer(rows[1], [1.0, 1.0], [[], []])]
    write_answers(rows, lambda: answers, path := tmp_path / f"answers{suffix.upper()}")
    table = READERS[suffix](path)
    columns, labels = (
        (["predicted_text", "predicted_answer"], "BA") if suffix == ".xlsx" else (["answer", "label"], [1, 0])
    )
    assert table[["id", *columns]].to_numpy().tolist() == [["café", "other", labels[0]], ["b", "b", labels[1]]]
    assert table["tie"].eq(True).tolist() == [False, True]
    assert "1 of 2 answers are ties" in caplog.text


def test_write_answers_defaults_to_json_lines_on_stdout(capsys):
    write_first_choices(create_rows(["a"]), None)
    assert list(json.loads(capsys.readouterr().out)) == ["id", "answer", "label", "scores", "evidence"]


@pytest.mark.parametrize(
    ("file_name", "output_format", "message"),
    [
        ("answers.xlsx", "jsonl", "cannot contain jsonl"),
        ("answers.jsonl", "csv", "cannot contain csv"),
        ("answers.csv", "soft_labels", "Use the suffix .jsonl"),
        ("answers.parquet", None, "does not write .parquet"),
        ("answers.jsonl.gz", None, "does not write .gz"),
        ("answers.txt", "semeval", "needs the ids"),
        ("answers.txt", "yaml", "Unknown output format"),
        ("answers.txt", "story_cloze", "needs a unique InputStoryid"),
        (".", None, "is a directory"),
    ],
)
def test_write_answers_rejects_an_invalid_output_before_answering(tmp_path, file_name, output_format, message):
    with pytest.raises(KarnaError, match=message):
        write_answers(create_rows(["train/0"]), pytest.fail, tmp_path / file_name, output_format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("error_class", [KeyboardInterrupt, KarnaError])
def test_write_answers_keeps_partial_answers_and_the_previous_file(tmp_path, suffix, error_class, caplog):
    def iter_interrupted_answers():
        yield from iter_first_choices(rows[:2])
        raise error_class

    rows = create_rows("abc")
    path = write_first_choices(rows, tmp_path / f"answers{suffix}")
    path.chmod(0o600)
    for partial_name in (f"answers.partial{suffix}", f"answers.partial-2{suffix}"):
        with pytest.raises(error_class):
            write_answers(rows, iter_interrupted_answers, path)
        assert str(tmp_path / partial_name) in caplog.text
        assert READERS[suffix](tmp_path / partial_name)["id"].tolist() == ["a", "b"]
        assert stat.S_IMODE((tmp_path / partial_name).stat().st_mode) == 0o600
    assert len(READERS[suffix](path)) == len(list(tmp_path.iterdir())) == 3


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("max_bytes", [2000, 20_000])
@pytest.mark.parametrize(("suffix", "partial_names"), [(".csv", ["answers.partial.csv"]), (".xlsx", [])])
def test_write_answers_keeps_the_previous_file_on_a_full_disk(tmp_path, suffix, partial_names, max_bytes):
    (path := tmp_path / f"answers{suffix}").write_text("previous")
    with limit_file_size(max_bytes), pytest.raises(KarnaError, match="could not write"):
        write_first_choices(create_rows(map(str, range(500))), path)
    assert path.read_text() == "previous"
    assert [other_path.name for other_path in tmp_path.iterdir() if other_path != path] == partial_names
    gc.collect()  # Finalize openpyxl's failed streams while their warnings are filtered.


def test_write_answers_streams_into_a_fifo(tmp_path):
    os.mkfifo(path := tmp_path / "answers")
    with ThreadPoolExecutor(1) as executor:
        content = executor.submit(path.read_text)
        write_first_choices(create_rows("ab"), path)
    assert len(content.result().splitlines()) == 2 and path.is_fifo()


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_write_answers_uses_constant_memory(tmp_path, suffix):
    def measure_peak_bytes(row_count):
        rows = create_rows(f"{index} " * 100 for index in range(row_count))
        tracemalloc.start()
        write_first_choices(rows, tmp_path / f"answers{suffix}")
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(200) + 200_000 > measure_peak_bytes(1000)


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    plain_texts = ["-5", "+3", "-0.5", "-1,000", "-1e-5", "-$5.00", "-5%", "-5 °C", "-", "a=b"]
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+A1", "-1+cmd|' /C calc'!A0", " =1", "\t1", "-SUM(1)"]
    table = read_csv(write_first_choices(create_rows(plain_texts + formulas), tmp_path / "answers.csv"))
    expected = plain_texts + [f"'{formula}" for formula in formulas]
    assert [row["answer"] for row in table] == [row["id"] for row in table] == expected


def test_workbook_stores_text_as_text(tmp_path):
    texts = ["=1+1", "#N/A", "007", "-5", "2020-01-01", "TRUE", "a\x07b", "_x0041_"]
    path = write_first_choices(create_rows(texts), tmp_path / "answers.xlsx")
    cells = openpyxl.load_workbook(path).active["B"][1:]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [openpyxl.utils.escape.unescape(cell.value) for cell in cells] == texts


def test_workbook_rejects_text_that_a_cell_would_truncate(tmp_path):
    with pytest.raises(KarnaError, match="32,767 characters"):
        write_answers(create_rows(["x" * 40_000]), pytest.fail, tmp_path / "answers.xlsx")


def test_submission_keeps_ids_and_has_no_byte_order_mark(tmp_path):
    answers = '<answer id="4" text="a"/><answer id="5" text="b"/>'
    instances = "".join(
        f'<instance id="{instance_id}"><text>a</text><questions><question id="{question_id}" text="q">{answers}'
        "</question></questions></instance>"
        for instance_id, question_id in [("7", "3"), ("=1+1", "0"), ("a/7", "0"), ("8", "b/1")]
    )
    (tmp_path / "ids.xml").write_text(f"<data>{instances}</data>")
    path = write_first_choices(DataSource(tmp_path / "ids.xml").read_split(), tmp_path / "answer.csv", "semeval")
    assert path.read_bytes() == b"7,3,4\n'=1+1,0,4\na/7,0,4\n8,b/1,4\n"


def test_story_cloze_submission_counts_endings_from_one(tmp_path):
    rows = create_rows(["b929f263", "7cbbc0af"])
    answers = [Answer(row, logits, [[], []]) for row, logits in zip(rows, ([0.0, 1.0], [1.0, 0.0]))]
    write_answers(rows, lambda: answers, path := tmp_path / "answer.csv", "story_cloze")
    assert path.read_bytes() == b"InputStoryid,AnswerRightEnding\nb929f263,2\n7cbbc0af,1\n"


def test_write_rows_writes_only_json_lines(tmp_path):
    write_rows(rows := create_rows("ab"), tmp_path / "rows.jsonl")
    assert list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())) == rows
    with pytest.raises(KarnaError, match=r"Use the suffix \.jsonl"):
        write_rows(rows, tmp_path / "rows.xlsx")


@pytest.mark.parametrize(("file_name", "has_byte_order_mark"), [("a.CSV", True), ("a.txt", False), ("a", False)])
def test_csv_has_a_byte_order_mark_only_under_its_own_suffix(tmp_path, file_name, has_byte_order_mark):
    path = write_first_choices(create_rows(["a"]), tmp_path / file_name, "csv")
    assert path.read_text("utf-8").startswith("\ufeff") == has_byte_order_mark
