"""Table files: CSV, TSV, Excel, JSON, Parquet and Arrow."""

import csv
import json
import tempfile
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

import karna
from karna import KarnaError
from karna.data import DataSource
from tests.data.helpers import CASES_DIRECTORY, get_proposed_columns, read_questions, write_file, write_grid

CLEAN_CSV = 'passage,question,A,B,C,answer\n"Café, €5; ""nice""",Which?,None,007,1.50,B\n"two\nlines",Who?,NA,x,,A\n'
CLEAN_QUESTIONS = [('Café, €5; "nice"', "Which?", ["None", "007", "1.50"], 1), ("two\nlines", "Who?", ["NA", "x"], 0)]
TABLE_CASES = json.loads((CASES_DIRECTORY / "tables/expected.json").read_text())
REJECTION_MESSAGES = {
    "correct_column.csv": "Both 'answer' and 'correct' could be the label",
    "headerless.csv": "no header row",
    "passage_on_first_row.csv": "passage is blank at row 3",
    "short_row.csv": "row 3: fewer cells",
    "half_emoji.jsonl": "row 1: .*lone surrogate",
    "other_schema.xml": "no <instance> elements",
}


@pytest.mark.parametrize("name", TABLE_CASES)
def test_table_case_loads_or_names_the_setting(name):
    path, case = CASES_DIRECTORY / "tables" / name, TABLE_CASES[name]
    options = case.get("options", {})
    if case["must"] == "refuse":
        with pytest.raises(KarnaError, match=REJECTION_MESSAGES[name]):
            read_questions(path)
        return
    if name in REJECTION_MESSAGES:
        options = {"columns": get_proposed_columns(path, REJECTION_MESSAGES[name])}
    questions, expected = read_questions(path, **options), list(map(tuple, case["rows"]))
    if name == "right_and_wrong_list.json":  # its choices are reordered
        questions, expected = (
            [(question, sorted(choices), choices[label]) for _, question, choices, label in rows]
            for rows in (questions, expected)
        )
    assert questions == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("title_rows", [[], [["Quiz, week 3", ""], []]])
def test_csv_loads_as_spreadsheets_save_it(tmp_path, encoding, delimiter, title_rows):
    header, first_row, second_row = csv.reader(CLEAN_CSV.splitlines(keepends=True))
    grid = [*title_rows, [f" {name.upper()} " for name in header], first_row, [""] * 6, second_row, []]
    assert read_questions(write_grid(tmp_path / "quiz.csv", grid, encoding, delimiter=delimiter)) == CLEAN_QUESTIONS


texts = st.one_of(
    st.sampled_from(["None", "NA", "007", "1.50", "-1", "=1+1", "[1]", "A", "true"]),
    st.text("ab é猫,;\t\"'<&|\\", min_size=1, max_size=12).map(str.strip).filter(bool),
)
questions = st.lists(texts, min_size=2, max_size=4).flatmap(
    lambda choices: st.tuples(texts, texts, st.just(choices), st.none() | st.integers(0, len(choices) - 1))
)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet", ".xml"])
@given(st.lists(questions, min_size=1, max_size=5))
def test_random_rows_round_trip(suffix, rows):
    records = [dict(zip(["context", "question", "choices", "label"], row)) for row in rows]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"quiz{suffix}")
        if suffix == ".json":
            path.write_text(json.dumps(records, indent=1))
        elif suffix == ".jsonl":
            path.write_text("\n".join(map(json.dumps, records)))
        elif suffix == ".parquet":
            pd.DataFrame(records).to_parquet(path)
        elif suffix == ".xml":
            path.write_bytes(convert_to_xml(rows))
        else:
            grid = [["context", "question", "label", "choice_1", "choice_2", "choice_3", "choice_4"]]
            for context, question, choices, label in rows:
                grid.append([context, question, "" if label is None else str(label), *choices])
                grid[-1] += [""] * (4 - len(choices))
            write_grid(path, grid, delimiter="\t" if suffix == ".tsv" else ",")
        assert read_questions(path, label_base=0) == rows


def convert_to_xml(rows):
    root = etree.Element("data")
    for context, question_text, choices, label in rows:
        instance = etree.SubElement(root, "instance")
        etree.SubElement(instance, "text").text = context
        question = etree.SubElement(instance, "question", text=question_text)
        for index, choice in enumerate(choices):
            etree.SubElement(question, "answer", text=choice, correct="" if label is None else str(index == label))
    return etree.tostring(root)


EXPORTERS = {
    "dataset.csv": lambda dataset, path: dataset.to_csv(path),
    "dataset.jsonl": lambda dataset, path: dataset.to_json(path),
    "dataset.parquet": lambda dataset, path: dataset.to_parquet(path),
    "dataset": lambda dataset, path: dataset.save_to_disk(path),
    "dataset_dict": lambda dataset, path: datasets.DatasetDict(train=dataset).save_to_disk(path),
    "dict.json": lambda dataset, path: path.write_text(json.dumps(dataset.to_dict())),
    "frame.csv": lambda dataset, path: dataset.to_pandas().to_csv(path),
    "lists.tsv": lambda dataset, path: pd.DataFrame(dataset.to_list()).to_csv(path, sep="\t", index=False),
    "frame.xlsx": lambda dataset, path: dataset.to_pandas().to_excel(path),
    "frame.parquet": lambda dataset, path: dataset.to_pandas().to_parquet(path),
    "frame.feather": lambda dataset, path: dataset.to_pandas().to_feather(path),
    **{
        f"{orient}.json": lambda dataset, path, orient=orient: dataset.to_pandas().to_json(path, orient=orient)
        for orient in ("columns", "index", "records", "split", "table")
    },
}


@pytest.mark.parametrize("first_label", [1, [0.25, 0.75]])
@pytest.mark.parametrize("name", EXPORTERS)
def test_exported_rows_load_back(tmp_path, name, first_label):
    long_choices = ['"stop" "now"', "it's a, b", "array(1)", "line\nbreak", "long " * 20 + "end"]
    rows = [
        {"context": "Ice is cold.", "question": "Q", "choices": ["007", "1.50"], "label": first_label, "weight": 0.5}
        | {"knowledge": [["ice is 'cold'", "a b"], []]},
        {"question": "What?", "choices": long_choices, "label": 1, "weight": 2.0},
        {"question": "Who?", "choices": ["x", "y"], "label": None, "knowledge": [["p"], ["q"]]},
    ]
    dataset = karna.load_dataset(rows, split="train", label_base=0)
    assert dataset[0]["label"] == first_label
    EXPORTERS[name](dataset, tmp_path / name)
    reloaded = karna.load_dataset(tmp_path / name, split="train")
    assert reloaded.select_columns(dataset.column_names).to_list() == dataset.to_list()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,a,b,label\nQ,x,y,0\n\nQ,x,y,5\n", "row 4: label '5'"),
        ("question,a,b,c\nQ,x,,z\n", "row 2: choice 2 is empty"),
        ("question,a,b\nQ,x,\n", "row 2: 1 choice"),
        ("question,a,b\nQ, really,x,y\n", "row 2: more cells"),
        ('question,a,b\n"Q,x,y\nQ,x,y\n', "row 2: not a readable table"),
        ("question,a,a\nQ,x,y\n", "two columns"),
        ("question,choices\nQ,x or y\n", "row 2.*not a list"),
        ("question,a,b\n", "no questions"),
        ("question,a,b,c,answer,note\nQ,x,y,z,z,\nQ,x,y,y,\n", "row 3: fewer cells"),
    ],
)
def test_csv_error_names_file_row_and_cause(tmp_path, content, message):
    with pytest.raises(KarnaError, match=f"quiz.csv.*{message}"):
        read_questions(write_file(tmp_path / "quiz.csv", content))


def test_short_row_is_rejected_even_without_labels():
    with pytest.raises(KarnaError, match="row 3: fewer cells"):
        DataSource(CASES_DIRECTORY / "tables/short_row.csv").read_split(with_labels=False)


def test_short_row_may_omit_trailing_empty_cells(tmp_path):
    path = write_file(tmp_path / "quiz.csv", "question,A,B,C,answer\nQ,x,y,z,A\nR,x,y,z\nS,x,y\n")
    assert [row[2:] for row in read_questions(path)] == [
        (["x", "y", "z"], 0),
        (["x", "y", "z"], None),
        (["x", "y"], None),
    ]


@pytest.mark.parametrize("cells", [['"Stop," he said.', "Why?"], ['"Stop', 'Go on"']])
def test_tsv_cell_may_begin_with_a_quote(tmp_path, cells):
    content = "question\tA\tB\n" + "".join(f"{cell}\tx\ty\n" for cell in cells)
    assert [row[1] for row in read_questions(write_file(tmp_path / "quiz.tsv", content))] == cells


def test_passage_above_the_header_is_not_dropped(tmp_path):
    path = write_file(tmp_path / "quiz.csv", "Passage:,Tom has a red hat.\nquestion,A,B\nColor?,red,blue\n")
    columns = get_proposed_columns(path, "looks like the passage")
    assert read_questions(path, columns=columns) == [("Tom has a red hat.", "Color?", ["red", "blue"], None)]


def test_passage_on_its_own_row_fills_down(tmp_path):
    path = write_file(tmp_path / "quiz.csv", "passage,question,A,B\nTom has a red hat.,,,\n,Color?,red,blue\n")
    columns = get_proposed_columns(path, "blank at row 3")
    assert read_questions(path, columns=columns) == [("Tom has a red hat.", "Color?", ["red", "blue"], None)]


def test_headerless_csv_keeps_its_first_row(tmp_path):
    path = write_file(tmp_path / "quiz.csv", "Capital of France,Paris,Rome,A\nCapital of Italy,Paris,Rome,B\n")
    questions = read_questions(path, columns=get_proposed_columns(path, "no header row"))
    assert [(question, label) for _, question, _, label in questions] == [
        ("Capital of France", 0),
        ("Capital of Italy", 1),
    ]


def test_header_may_contain_a_question_mark(tmp_path):
    path = write_file(tmp_path / "quiz.csv", "Question,A,B,Used before?\nColor?,red,blue,yes\n")
    assert read_questions(path) == [("", "Color?", ["red", "blue"], None)]


def test_blank_passages_can_be_declared_empty():
    questions = read_questions(CASES_DIRECTORY / "tables/passage_on_first_row.csv", columns={"fill_down": []})
    assert [row[0] for row in questions] == ["Tom has a red hat.", ""]


def test_long_cell_loads_without_changing_the_csv_module(tmp_path):
    previous_limit = csv.field_size_limit()
    path = write_file(tmp_path / "quiz.csv", f"question,A,B\n{'x' * 500_000},x,y\n")
    assert len(read_questions(path)[0][1]) == 500_000 > csv.field_size_limit() == previous_limit


def test_excel_numbers_load_as_displayed(tmp_path):
    expected = ["3", "0.13", "1/2", "-$5.00", "(5)", "-5.0", "5", "6.02E+23", "9:30 AM", "13%"]
    assert [row[2][0] for row in read_questions(CASES_DIRECTORY / "formats.xlsx")] == expected
    formats = {"007": (7, "000"), "1.50": (1.5, "0.00"), "$1,200": (1200, '"$"#,##0'), "2": (2, "General")}
    sheet = openpyxl.Workbook().active
    for cells in (["Quiz"], ["question", *"ABCD"], ["Q", *(value for value, _ in formats.values())]):
        sheet.append(cells)
    for cell, (_, number_format) in zip(sheet[3][1:], formats.values()):
        cell.number_format = number_format
    sheet.parent.save(tmp_path / "quiz.xlsx")
    assert read_questions(tmp_path / "quiz.xlsx")[0][2] == list(formats)


def test_excel_formula_without_value_is_rejected_only_where_read(tmp_path):
    path = CASES_DIRECTORY / "formula.xlsx"
    with pytest.raises(KarnaError, match="formula in cell D2"):
        read_questions(path)
    with pytest.raises(KarnaError, match="formula in cell E3"):
        read_questions(path, columns={"choices": ["A", "B"]})
    assert len(DataSource(path, columns={"choices": ["A", "B"]}).read_split(with_labels=False)) == 2


def test_json_numbers_keep_their_spelling(tmp_path):
    path = write_file(tmp_path / "quiz.json", '{"data": [{"question": "Q", "choices": [1.50, 2.0, 3]}]}')
    assert read_questions(path)[0][2] == ["1.50", "2.0", "3"]


def test_json_duplicate_key_names_row_and_key(tmp_path):
    with pytest.raises(KarnaError, match="row 1: the key 'A'"):
        read_questions(CASES_DIRECTORY / "duplicate_key.jsonl")
    with pytest.raises(KarnaError, match="row 2: the key 'label'"):
        read_questions(write_file(tmp_path / "quiz.json", '[{"label": 0}, {"label": 0, "label": 1}]'))


QUESTION = {"question": "Color?", "options": ["red", "blue"], "answer": "A"}
PASSAGE = "Tom has a red hat."


@pytest.mark.parametrize(
    "document",
    [
        {"passage": PASSAGE, "questions": [QUESTION]},
        {"title": "Quiz", "description": "A quiz about hats.", "data": [{"story": PASSAGE, "qas": [QUESTION]}]},
        {"data": [{"title": "Hats", "paragraphs": [{"context": PASSAGE, "qas": [QUESTION]}]}]},
        {"p1": {"text": PASSAGE, "questions": [{"text": "Color?", "choices": ["red", "blue"], "answer": "red"}]}},
        {"article": PASSAGE, "questions": ["Color?"], "options": [["red", "blue"]], "answers": ["A"]},
        {"version": "1", "data": {"p1": {"context": PASSAGE, "questions": {"q1": QUESTION}}}},
        [{"passage": {"text": PASSAGE, "questions": [QUESTION]}}],
        [{"passage": PASSAGE, **QUESTION, "examples": [QUESTION, QUESTION]}],
    ],
)
def test_json_questions_inherit_their_passage(tmp_path, document):
    path = write_file(tmp_path / "quiz.json", json.dumps(document))
    assert read_questions(path) == [(PASSAGE, "Color?", ["red", "blue"], 0)]


def test_parquet_keeps_class_labels(tmp_path):
    dataset = datasets.Dataset.from_list([{"question": "Q", "choices": ["x", "y"], "answer": 1}])
    dataset.cast_column("answer", datasets.ClassLabel(names=["A", "B"])).to_parquet(tmp_path / "quiz.parquet")
    assert read_questions(tmp_path / "quiz.parquet")[0][3] == 1


def test_other_columns_survive_without_a_common_type():
    rows = [{"question": "Q", "choices": ["x", "y"], "note": note} for note in (7, "\ud83d")]
    assert list(karna.load_dataset(rows, split="train")["note"]) == ["7", "\\ud83d"]


def test_workbook_skips_other_sheets_and_headings(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Student", "Score"])
    sheet = workbook.create_sheet("Quiz")
    for cells in (["Question", "A", "B", "Key"], ["Section 1"], ["Which?", "cat", "dog", "B"], ["Total", None, 1]):
        sheet.append(cells)
    workbook.save(path := tmp_path / "quiz.xlsx")
    assert karna.load_dataset(path, split="train")["choices"] == [["cat", "dog"]]
    assert "only the sheet 'Quiz'" in caplog.text and "row 2: skipped 'Section 1'" in caplog.text
    workbook.create_sheet("Keys").append(["No.", "Answer"])
    workbook.save(path)
    with pytest.raises(KarnaError, match="each contain a table"):
        karna.load_dataset(path)
