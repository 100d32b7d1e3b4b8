import shutil
from collections import Counter

import pandas as pd
import pytest

import karna
from karna import KarnaError
from karna.data import Mixture
from tests.helpers import SAMPLE_DIRECTORY

COIN, QUIZ = SAMPLE_DIRECTORY / "coin", SAMPLE_DIRECTORY / "quiz.csv"


def count_sources(rows):
    return dict(Counter(row["dataset"] for row in rows))


def get_passages(rows):
    return {row["context"] for row in rows}


def test_list_is_concatenated_split_by_split(rows):
    coin = karna.load_dataset(COIN)
    sources = [COIN, str(QUIZ), pd.DataFrame(rows[:2]), rows[:3], {"test": QUIZ}]
    mixture = karna.load_dataset(sources)
    assert {name: count_sources(split) for name, split in mixture.items()} == {
        "train": {"coin": len(coin["train"]), "quiz": 6, "data3": 2, "data4": 3},
        "validation": {"coin": len(coin["validation"])},
        "test": {"data5": 6},
    }
    assert len(set(mixture["train"]["id"])) == len(mixture["train"])
    for name, split in mixture.items():
        assert karna.load_dataset(sources, split=name).to_list() == split.to_list()
    assert karna.load_dataset(sources, split="dev[:1]")[0]["id"] == f"coin/{coin['validation'][0]['id']}"


def test_size_and_weight_apply_only_to_training_rows():
    own_rows = [{"question": "Q", "choices": ["a", "b"], "label": 0, "weight": 3, "dataset": "own"}]
    sources = [{"data": COIN, "size": 7, "weight": 0.5}, {"data": own_rows, "weight": 2, "name": "extra"}, QUIZ]
    mixture = karna.load_dataset(sources)
    assert mixture["train"]["weight"] == [0.5] * 7 + [6] + [None] * 6
    assert (mixture["train"][7]["dataset"], mixture["train"][7]["source_dataset"]) == ("extra", "own")
    assert mixture["validation"]["context"] == karna.load_dataset(COIN, split="validation")["context"]
    assert "weight" not in mixture["validation"].column_names


def test_source_settings_override_shared_settings():
    table = [{"question": "Q", "choices": ["a", "b", "c"], "label": 1}]
    dataset = karna.load_dataset([{"data": table, "label_base": 0}, table], label_base=1, split="train")
    assert dataset["label"] == [1, 0]


def test_rows_with_data_column_are_not_a_mixture():
    dataset = karna.load_dataset([{"data": "x", "question": "Q", "choices": ["a", "b"]}], split="train")
    assert dataset[0]["data"] == "x"


def test_no_source_trains_on_validation_passages_of_another():
    copied_rows = Mixture(COIN).read_split("train") + Mixture(COIN).read_split("validation")
    train_rows, validation_sets = Mixture([COIN, copied_rows]).read_training_splits(with_validation=True)
    assert list(validation_sets) == ["coin", "data2"]
    assert count_sources(train_rows).keys() == validation_sets.keys()
    for validation_rows in validation_sets.values():
        assert not get_passages(train_rows) & get_passages(validation_rows)


def test_validation_file_in_list_is_trained_on_only_on_request():
    dev_path = COIN / "dev-data.xml"
    assert count_sources(karna.load_dataset([QUIZ, dev_path])["train"]) == {"quiz": 6}
    with pytest.raises(KarnaError, match=r"no train split.*split: validation"):
        Mixture([QUIZ, dev_path]).read_training_splits(with_validation=False)
    train_rows, _ = Mixture([QUIZ, {"data": dev_path, "split": "validation[:4]"}]).read_training_splits(False)
    assert count_sources(train_rows) == {"quiz": 6, "dev-data": 4}


def test_lone_file_answers_to_split_in_its_name():
    dev_path = COIN / "dev-data.xml"
    expected_rows = karna.load_dataset(COIN, split="validation").to_list()
    assert karna.load_dataset(dev_path, split="validation").to_list() == expected_rows
    assert karna.load_dataset(dev_path)["train"].to_list() == expected_rows
    with pytest.raises(KarnaError, match="Unknown split 'test'"):
        karna.load_dataset(dev_path, split="test")


def test_sources_get_distinct_names(tmp_path):
    (tmp_path / "other").mkdir()
    assert Mixture([QUIZ, shutil.copy(QUIZ, tmp_path / "other")]).names == ["sample-quiz", "other-quiz"]
    assert Mixture([QUIZ, QUIZ]).names == ["quiz-1", "quiz-2"]


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([{"data": QUIZ, "sise": 3}], {}, "Did you mean 'size'"),
        ([{"data": QUIZ, "size": 0}], {}, "size cannot be 0"),
        ([{"data": QUIZ, "weight": 0}], {}, "weight cannot be 0"),
        ([QUIZ, COIN], {"labels": [0]}, "labels belongs to one source"),
        ([QUIZ, COIN], {"split": "test"}, "Unknown split 'test'"),
        ([QUIZ, {"data": COIN, "data_name": "middle"}], {}, "data_name has no effect"),
    ],
)
def test_invalid_mixture_is_rejected(sources, options, message):
    with pytest.raises(KarnaError, match=message):
        karna.load_dataset(sources, **options)
