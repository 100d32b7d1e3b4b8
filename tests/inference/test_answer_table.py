import csv
import datetime
import io
import json

import numpy as np
import openpyxl
import pytest

import karna
from karna.data import DataSource
from karna.inference.answer_table import assess_key, build_answer_table
from karna.inference.answers import Answer
from karna.inference.writers import write_answers
from tests.helpers import SAMPLE_DIRECTORY


def read_rows(path):
    return DataSource(path, keeps_origin=True).read_split()


def answer_with(row, choice):
    logits = [np.log(8.0) * (text == choice) for text in row["choices"]]
    return Answer(row, logits, [[] for _ in logits])


def write_table(data_path, output_path, choice="cow"):
    rows = read_rows(data_path)
    write_answers(rows, lambda: [answer_with(row, choice) for row in rows], output_path, "table")
    return output_path


@pytest.mark.parametrize(
    ("header", "key", "expected_answer", "choice_names"),
    [
        ("A,B,C,answer", "A", "C", "ABC"),
        ("a,b,c,key", "(a)", "(c)", "ABC"),
        ("Option A,Option B,Option C,Correct", "Option A", "Option C", "ABC"),
        ("Option 1,Option 2,Option 3,Correct", "3", 3, "123"),
        ("ending0,ending1,ending2,label", "0", 2, "012"),
        ("choice1,choice2,choice3,answer", "A) cat", "C", "123"),
        ("A,B,C,answer", "cat", "cow", "ABC"),
        ("Option A,Option B,Option C,answer", "", "C", "ABC"),
        ("correct_answer,distractor1,distractor2,topic", "farm", "cow", "123"),
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_table_uses_the_notation_of_the_quiz_and_loads_back(
    tmp_path, header, key, expected_answer, choice_names, suffix
):
    (data_path := tmp_path / "quiz.csv").write_text(f"question,{header}\nWhich one gives milk?,cat,dog,cow,{key}\n")
    (row,) = read_rows(data_path)
    (record,) = build_answer_table([(row, answer_with(row, "cow"))])
    assert list(record)[:6] == ["question", *header.split(","), "predicted_answer"]
    assert (record["predicted_answer"], record.get("predicted_text", "cow")) == (expected_answer, "cow")
    assert [record[f"probability_{name}"] for name in choice_names] == pytest.approx([0.1, 0.1, 0.8])
    assert record.get("key_probability") == (pytest.approx(0.8 if key == "3" else 0.1) if key else None)

    (reloaded_row,) = read_rows(write_table(data_path, tmp_path / f"answers{suffix}"))
    assert (reloaded_row["choices"], reloaded_row["label"]) == (row["choices"], row["label"])


def test_table_of_json_keeps_choice_keys_and_groups_probabilities(tmp_path):
    entries = [
        {"question": "Q", "choices": {"x": "cow", "y": "dog"}, "answer": "y", "serial": 10**17 + 1},
        {"question": "R", "choices": {"x": "cat", "y": "dog", "z": "cow"}, "answer": "z"},
    ]
    (data_path := tmp_path / "quiz.jsonl").write_text("\n".join(map(json.dumps, entries)))
    text = write_table(data_path, tmp_path / "answers.csv").read_text("utf-8-sig")
    first_record, second_record = csv.DictReader(io.StringIO(text))
    assert list(first_record)[6:10] == ["probability_x", "probability_y", "probability_z", "key_probability"]
    assert (first_record["serial"], first_record["probability_z"]) == (str(10**17 + 1), "")
    assert (first_record["predicted_answer"], second_record["predicted_answer"]) == ("x", "z")


def test_table_of_xml_has_lettered_choices_and_loads_back(tmp_path):
    rows = read_rows(data_path := SAMPLE_DIRECTORY / "coin")
    reloaded_rows = read_rows(write_table(data_path, tmp_path / "answers.xlsx"))
    for name in ("id", "context", "choices", "label", "question_type"):
        assert [row[name] for row in reloaded_rows] == [row[name] for row in rows]


def test_workbook_keeps_cell_types_and_repeats_merged_passages(tmp_path):
    workbook = openpyxl.Workbook()
    header = ["No.", "passage", "question", "A", "B", "answer", "due", "=note"]
    workbook.active.append(header)
    workbook.active.append([1, "The farm is large.", "How much?", 0.25, "007", "B", datetime.datetime(2027, 1, 2)])
    workbook.active.append([2, None, "Is it?", True, "=1+1", "A"])
    workbook.active["D2"].number_format = "0%"
    workbook.active["E3"].data_type = workbook.active["H1"].data_type = "s"
    workbook.active.merge_cells("B2:B3")
    workbook.save(tmp_path / "quiz.xlsx")

    sheet = openpyxl.load_workbook(write_table(tmp_path / "quiz.xlsx", tmp_path / "answers.xlsx", "25%")).active
    assert [list(cells[:8]) for cells in sheet.values] == [
        header,
        [1, "The farm is large.", "How much?", 0.25, "007", "B", datetime.datetime(2027, 1, 2), None],
        [2, "The farm is large.", "Is it?", True, "=1+1", "A", None, None],
    ]
    assert (sheet["D2"].number_format, sheet["J2"].value, sheet.auto_filter.ref) == ("0%", "25%", sheet.dimensions)
    assert "f" not in {cell.data_type for cells in sheet for cell in cells}


def test_table_never_overwrites_a_column(tmp_path):
    (data_path := tmp_path / "quiz.csv").write_text("question,A,B,answer,predicted_answer\nWhich?,cat,cow,A,mine\n")
    (row,) = read_rows(data_path)
    (record,) = build_answer_table([(row, answer_with(row, "cow"))])
    assert (record["predicted_answer"], record["predicted_answer_2"]) == ("mine", "B")


@pytest.mark.parametrize(
    ("choices", "label", "expected"),
    [
        ("abc", 0, [0.8, False, 0.1, False]),
        ("abc", 1, [0.1, True, 0.8, True]),
        ("abb", 1, [0.2, False, 0.9, True]),
        ("abc", [0.5, 0.0, 0.5], [0.9, False, 0.2, False]),
        ("abc", None, [None, None, 0.1, False]),
    ],
)
def test_assess_key_sums_every_correct_choice(choices, label, expected):
    row = {"choices": list(choices), "label": label}
    answer = answer_with(row, "a")
    answer["scores_no_passage"] = [0.1, 0.8, 0.1]
    assert list(assess_key(row, answer).values()) == pytest.approx(expected)


def test_check_quiz_equals_the_pipeline_with_and_without_passages(pipe, tmp_path):
    rows = karna.load_dataset(SAMPLE_DIRECTORY / "quiz.csv", split="train").to_list()
    rows[1]["context"] = ""
    table = karna.check_quiz(rows, pipe, output=(path := tmp_path / "checked.xlsx"))
    for column, control in (("key_probability", None), ("probability_no_passage", "no_passage")):
        expected = [answer["scores"][row["label"]] for row, answer in zip(rows, pipe(rows, control=control))]
        if control:
            expected[1] = np.nan
        assert table[column].tolist() == pytest.approx(expected, abs=1e-5, nan_ok=True)
    assert next(openpyxl.load_workbook(path).active.values) == tuple(table)
    assert [row["label"] for row in read_rows(path)] == [row["label"] for row in rows]
    with pytest.raises(karna.KarnaError, match="is an input"):
        karna.check_quiz(path, pipe, output=path)
