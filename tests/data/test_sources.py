"""COIN, RACE and Story Cloze, directories, archives, the Hub, slices and label files."""

import gzip
import hashlib
import json

import datasets
import pytest

import karna
from karna import KarnaError
from karna.data import DataSource
from karna.data.data_source import DOWNLOADS
from karna.data.splits import split_by_passage
from karna.utils.downloads import Download
from tests.data.helpers import CASES_DIRECTORY, create_tar, create_zip, read_questions, write_file
from tests.helpers import SAMPLE_DIRECTORY

XML = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE data SYSTEM "absent.dtd">
<data><instance id="7"><text>Café &amp; cake</text><questions>
<question id="3" text="What?" type="text">
<answer id="0" text="None" correct="False"/><answer id="1" text="tea" correct="True"/><answer id="2" text="1.50"/>
</question></questions></instance><instance id="8"><text>x</text><questions/></instance></data>"""
ARTICLE = {"article": "Text.", "questions": ["Why _ ?"], "options": [["a", "b", "b", "d"]], "answers": ["C"]}
COMPLETE_TAR = create_tar({"train.xml": XML.encode(), "dev.xml": XML.encode()})


def load_file(path, content, **options):
    return karna.load_dataset(write_file(path, content), split="train", **options)


@pytest.mark.parametrize(
    ("source", "row_counts"),
    [
        ("mcscript", {"train": 9731, "validation": 1411, "test": 2797}),
        ("mcscript/semeval-release", {"test": 2797, "trial": 342}),
        ("coin", {"validation": 2020, "trial": 20}),
        ("coin/unlabelled-questions.xml", {"train": 3610}),
        ("race/RACE.tar.gz", {"train": 25_421 + 62_445, "validation": 1436 + 3451}),
        ("rocstories", {"validation": 1871, "test": 1871}),
        ("other/commonsenseqa-dev.jsonl", {"train": 1221}),
        ("other/swag-sample.csv", {"train": 11}),
    ],
)
def test_load_dataset_reads_every_question_of_real_data(real_data_directory, source, row_counts):
    data = karna.load_dataset(real_data_directory / source)
    assert data.num_rows == row_counts
    assert len({row_id for split in data.values() for row_id in split.unique("id")}) == sum(row_counts.values())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_xml_loads_in_any_encoding(tmp_path, encoding):
    assert load_file(tmp_path / "quiz.XML", f"\n{XML}".replace("\n", "\r\n").encode(encoding)).to_list() == [
        {"id": "train/7/3", "context": "Café & cake", "question": "What?", "choices": ["None", "tea", "1.50"]}
        | {"label": 1, "question_type": "text", "choice_ids": ["0", "1", "2"], "instance_id": "7", "question_id": "3"}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XML.replace('"True"', '"False"'), "line 4.*at least one"),
        (XML.replace('"False"', '"maybe"'), "line 4.*flagged"),
        (XML.replace(' text="tea"', ""), "line 5.*no text"),
        (XML[:-20], "line 6.*not readable XML"),
        (XML.replace("&amp;", "&eacute;"), "entities"),
        (XML.replace("tea", "t&eacute;"), "entities"),
        (XML.replace('SYSTEM "absent.dtd"', '[<!ENTITY x SYSTEM "secret.txt">]').replace("&amp;", "&x;"), "entities"),
        ("<a>" * 5000 + "</a>" * 5000, "not readable XML"),
        ("<data/>", "no questions"),
    ],
    ids=range(9),
)
def test_xml_error_names_line_and_cause(tmp_path, text, message):
    with pytest.raises(KarnaError, match=f"quiz.xml.*{message}"):
        load_file(tmp_path / "quiz.xml", text)


def test_xml_labels_are_not_read_without_need(tmp_path):
    path = write_file(tmp_path / "quiz.xml", XML.replace('"True"', '"False"'))
    assert DataSource(path).read_split(with_labels=False)[0]["label"] is None


def test_xml_with_two_correct_answers_gives_probabilities(tmp_path):
    assert load_file(tmp_path / "quiz.xml", XML.replace('"False"', '"True"'))[0]["label"] == [0.5, 0.5, 0]


def test_xml_markup_separates_words_unless_inline(tmp_path):
    assert read_questions(CASES_DIRECTORY / "markup.xml")[0][0] == "He was cold. Tom left. one two"
    assert (
        load_file(tmp_path / "quiz.xml", XML.replace("cake", "c<b>a</b><!-- x -->ke"))[0]["context"] == "Café & cake"
    )


def test_xml_keeps_ids_that_contain_a_slash():
    assert [row["instance_id"] for row in DataSource(CASES_DIRECTORY / "ids.xml").read_split()] == ["=1+1", "a/7"]


def test_xml_honors_columns(tmp_path):
    text = XML.replace('id="7"', 'id="7" scenario="baking"')
    (row,) = load_file(tmp_path / "quiz.xml", text, columns={"context": None, "question_type": "scenario"})
    assert (row["id"], row["context"], row["question_type"], row["label"]) == ("train/7/3", "", "baking", 1)
    with pytest.raises(KarnaError, match=r"Unknown column.*'Frage'"):
        load_file(tmp_path / "quiz.xml", text, columns={"question": "Frage"})


def test_race_loads_from_archive_tree_and_hub(tmp_path, monkeypatch):
    members = {f"RACE/dev/{level}/1.txt": json.dumps(ARTICLE).encode() for level in ("high", "middle")}
    (tmp_path / "race.tar.gz").write_bytes(gzip.compress(create_tar(members)))
    for name, content in members.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(content)
    row = {"article": "Text.", "answer": "C", "question": "Why _ ?", "options": ARTICLE["options"][0]}
    hub_split = datasets.Dataset.from_list([{"example_id": f"{level}1.txt", **row} for level in ("high", "middle")])
    hub_datasets = {("ehovy/race", "all"): {"validation": hub_split}}
    monkeypatch.setattr(datasets, "load_dataset", lambda *arguments: hub_datasets[arguments])
    for source in (tmp_path / "race.tar.gz", tmp_path / "RACE", "ehovy/race"):
        rows = karna.load_dataset(source, split="validation").to_list()
        expected = [("Text.", 2, "high"), ("Text.", 2, "middle")]
        assert [(row["context"], row["label"], row["question_type"]) for row in rows] == expected


def test_revision_reaches_the_hub_and_is_rejected_for_files(tmp_path, monkeypatch):
    def load_from_hub(hub_id, name, revision):
        return {"train": [{"question": f"{hub_id} {name} {revision}", "choices": ["x", "y"]}]}

    monkeypatch.setattr(datasets, "load_dataset", load_from_hub)
    assert (
        karna.load_dataset("owner/quiz", "easy", revision="v2", split="train")[0]["question"] == "owner/quiz easy v2"
    )
    with pytest.raises(KarnaError, match="only to a Hub dataset"):
        load_file(tmp_path / "quiz.xml", XML, revision="v2")
    assert karna.load_dataset(tmp_path / "quiz.xml", "easy").keys() == {"train"}


def test_named_source_is_downloaded_once(start_http_server, monkeypatch):
    content = create_zip({path.name: path.read_bytes() for path in (SAMPLE_DIRECTORY / "coin").iterdir()})
    requested_paths = []
    url = start_http_server(lambda request: requested_paths.append(request.path) or (200, {}, content))
    monkeypatch.setitem(DOWNLOADS, "coin", Download(f"{url}/coin.zip", hashlib.sha256(content).hexdigest()))
    for _ in range(2):
        assert karna.load_dataset("coin").num_rows == {"train": 96, "validation": 24}
    assert requested_paths == ["/coin.zip"]


def test_story_cloze_loads_with_and_without_labels(tmp_path):
    header, first_line, *_ = (SAMPLE_DIRECTORY / "cloze/cloze_val.csv").read_text().splitlines()
    header, first_line = header.rpartition(",")[0], first_line.rpartition(",")[0]
    (row,) = load_file(tmp_path / "2016.csv", f"{header},AnswerRightEnding\n{first_line},1")
    assert (row["label"], row["question"], row["context"].count("."), len(row["choices"])) == (0, "", 4, 2)
    assert load_file(tmp_path / "2018.csv", f"{header}\n{first_line}").to_list() == [{**row, "label": None}]


def test_directory_names_splits_by_last_split_word(tmp_path):
    for name in ("cloze_test_val__x.xml", "latest-train.xml"):
        (tmp_path / name).write_text(XML)
    assert list(karna.load_dataset(tmp_path)) == ["train", "validation"]
    (tmp_path / "dev.xml").write_text(XML)
    with pytest.raises(KarnaError, match=r"both cloze_test_val__x\.xml and dev\.xml"):
        karna.load_dataset(tmp_path)


def test_directory_names_every_file_that_it_skips(tmp_path, caplog):
    for name in ("train.xml", "notes.xml", "test.ods", "README.md"):
        (tmp_path / name).write_text(XML)
    (tmp_path / "more").mkdir()
    assert list(karna.load_dataset(tmp_path)) == ["train"]
    assert "not reading more, notes.xml, test.ods." in caplog.text
    with pytest.raises(KarnaError, match=r"unit1\.csv, unit2\.csv"):
        karna.load_dataset(CASES_DIRECTORY / "units")


def test_directory_concatenates_shards(tmp_path):
    for index in range(2):
        (tmp_path / f"train-0000{index}-of-00002.csv").write_text(f"question,A,B\nQ{index},x,y\n")
    rows = DataSource(tmp_path).read_split()
    assert [(row["id"], row["question"]) for row in rows] == [("train/0", "Q0"), ("train/1", "Q1")]


def test_dict_of_files_names_the_splits(tmp_path):
    path = write_file(tmp_path / "quiz.xml", XML)
    assert karna.load_dataset({"train": path, "validation": path})["validation"][0]["id"] == "validation/7/3"


def test_path_precedes_named_source_and_is_never_cached(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "coin").mkdir()
    for word in ("tea", "gin"):
        (tmp_path / "coin/train.xml").write_text(XML.replace("tea", word))
        assert karna.load_dataset("coin", split="train").map(lambda row: row)[0]["choices"][1] == word


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tar", create_tar({"../train.xml": XML.encode()}), "leads outside"),
        ("a.zip", create_zip({"/tmp/train.xml": XML}), "leads outside"),
        ("a.tar", COMPLETE_TAR[:1024], "truncated"),
        ("a.tar.gz", gzip.compress(COMPLETE_TAR)[:-4], "truncated"),
        ("a.zip", create_zip({"train.xml": XML})[:-30], "truncated"),
        ("a.zip", (CASES_DIRECTORY / "encrypted.zip").read_bytes(), "encrypted"),
    ],
    ids=range(6),
)
def test_invalid_archive_is_rejected_and_not_extracted(tmp_path, name, content, message):
    with pytest.raises(KarnaError, match=message):
        load_file(tmp_path / name, content)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(("name", "create_archive"), [("a.zip", create_zip), ("a.tar", create_tar)])
def test_archive_member_is_decompressed(tmp_path, name, create_archive):
    content = create_archive({"train.csv.gz": gzip.compress(b"question,A,B,answer\nQ,x,y,B\n")})
    assert read_questions(write_file(tmp_path / name, content)) == [("", "Q", ["x", "y"], 1)]


@pytest.mark.parametrize(
    ("split", "expected"),
    [("train[:3]", range(3)), ("train[-2:]", range(18, 20)), ("train[10%:25%]", range(2, 5)), ("[19:]", [19])],
)
def test_split_slice_selects_rows(split, expected):
    rows = [{"question": "Q", "choices": ["x", "y"]}] * 20
    assert list(karna.load_dataset(rows, split=split)["id"]) == [f"train/{index}" for index in expected]


@pytest.mark.parametrize("split", ["train[3]", "train[::2]", "train[5:]", "trian[:1]"])
def test_split_slice_is_validated(split):
    with pytest.raises(KarnaError, match="split"):
        karna.load_dataset([{"question": "Q", "choices": ["x", "y"]}], split=split)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.lst", "0\n1\n1\n"),
        ("labels.txt", "1\r\n2\r\n2\r\n\r\n"),
        ("labels.csv", "A\nB\nB\n"),
        ("labels.csv", "id,answer\ntrain/2,B\ntrain/0,A\ntrain/1,B\n"),
        ("labels.tsv", "train/2\tB\ntrain/0\tA\ntrain/1\tB\n"),
        ("labels.json", "[0, 1, 1]"),
        ("labels.jsonl", '{"label": 0}\n{"label": 1}\n{"label": 1}\n'),
    ],
)
def test_labels_come_from_a_second_file(tmp_path, name, content):
    questions = read_questions(CASES_DIRECTORY / "questions.jsonl", labels=write_file(tmp_path / name, content))
    assert [(question, label) for _, question, _, label in questions] == [
        ("To dry a plate", 0),
        ("To light a room", 1),
        ("To cool tea", 1),
    ]


def test_labels_file_pairs_with_its_split(tmp_path):
    for name, case in {"valid.jsonl": "questions.jsonl", "valid-labels.lst": "questions_labels.lst"}.items():
        write_file(tmp_path / name, (CASES_DIRECTORY / case).read_bytes())
    assert list(karna.load_dataset(tmp_path, split="validation")["label"]) == [0, 1, 1]
    write_file(tmp_path / "train.jsonl", (tmp_path / "valid.jsonl").read_bytes())
    assert list(karna.load_dataset(tmp_path, labels={"train": list("BAA")})["train"]["label"]) == [1, 0, 0]
    with pytest.raises(KarnaError, match="must name a split"):
        karna.load_dataset(tmp_path, labels=[0, 1, 1])
    with pytest.raises(KarnaError, match="2 labels for 3 questions"):
        karna.load_dataset(tmp_path, split="train", labels=[0, 1])


def test_split_by_passage_is_disjoint():
    rows = [{"context": f"passage {index % 30}"} for index in range(120)]
    train_rows, held_out_rows = split_by_passage(rows)
    assert (len(train_rows), len(held_out_rows)) == (108, 12)
    assert not {row["context"] for row in train_rows} & {row["context"] for row in held_out_rows}


@pytest.mark.parametrize("is_directory", [False, True])
def test_mctest_loads_with_its_answer_file(tmp_path, caplog, is_directory):
    questions = [f"{kind}: Who: {kind}?\tTom\tAnn\tno one\t7" for kind in ("one", "multiple", "one", "one")]
    line = "\t".join(["mc500.dev.0", "Author: 1;Work Time(s): 2", '"Hi," he said.\\newline\\newlineEnd.', *questions])
    path = write_file(tmp_path / "mc500.dev.tsv", f"{line}\r\n")
    assert karna.load_dataset(path, split="validation")["label"] == [None] * 4
    write_file(tmp_path / "mc500.dev.ans", "A\tD\tC\tB\r\n")
    dataset = karna.load_dataset(tmp_path if is_directory else path, split="validation")
    assert dataset[1] == {
        "id": "mc500.dev.0/1",
        "context": '"Hi," he said. End.',
        "question": "Who: multiple?",
        "choices": ["Tom", "Ann", "no one", "7"],
        "label": 3,
        "question_type": "multiple",
    }
    assert "not reading" not in caplog.text
    with pytest.raises(KarnaError, match="row 2: 2 cells"):
        karna.load_dataset(write_file(path, f"{line}\nmc500.dev.1\tAuthor"))
