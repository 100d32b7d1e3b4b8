import datasets
import numpy as np
import pytest
import torch

import karna
from karna import KarnaError
from karna.augment import Augmenter
from tests.helpers import create_trainer, train_and_save_model

NEW_COLUMNS = ["answer", "predicted_label", "scores", "evidence", "tie", "truncated"]


@pytest.fixture
def dataset(rows):
    return datasets.Dataset.from_list(rows)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("format_type", [None, "numpy", "torch", "pandas", "arrow"])
def test_map_keeps_existing_columns(pipe, dataset, format_type, batched):
    mapped = dataset.with_format(format_type).map(pipe, batched=batched, batch_size=5).with_format(None)
    assert mapped.column_names == dataset.column_names + NEW_COLUMNS
    assert mapped.select_columns(dataset.column_names).to_list() == dataset.to_list()
    assert mapped["predicted_label"] == [answer["label"] for answer in pipe(dataset)] != dataset["label"]
    assert pipe.evaluate(mapped) == pipe.evaluate(dataset)


@pytest.mark.parametrize("batched", [False, True])
def test_map_keeps_labels_through_a_wrapper_a_transform_and_an_iterable_dataset(pipe, dataset, batched):
    expected = [(row["label"], answer["label"]) for row, answer in zip(dataset, pipe(dataset))]
    for mapped in (
        dataset.map(lambda data: pipe(data), batched=batched),
        dataset.with_transform(dict).map(pipe, batched=batched),
        dataset.to_iterable_dataset().map(pipe, batched=batched),
    ):
        assert [(row["label"], row["predicted_label"]) for row in mapped] == expected


def test_map_prefixes_only_colliding_columns(pipe, dataset):
    dataset = dataset.add_column("answer", [row["choices"][row["label"]] for row in dataset])
    mapped = dataset.map(pipe, batched=True)
    assert mapped.column_names == [*dataset.column_names, "predicted_answer", *NEW_COLUMNS[1:]]
    remapped = mapped.map(pipe, batched=True)
    assert remapped.select_columns(mapped.column_names).to_list() == mapped.to_list()
    assert len(remapped.column_names) == len(mapped.column_names) + len(NEW_COLUMNS)


def test_map_leaves_an_unlabeled_dataset_unlabeled(pipe, dataset):
    mapped = dataset.remove_columns("label").map(pipe, batched=True)
    for data in (mapped, karna.load_dataset(mapped, split="train")):
        with pytest.raises(KarnaError, match="No row has a label"):
            pipe.evaluate(data)


@pytest.mark.parametrize("batched", [False, True])
def test_map_accepts_evidence_that_starts_after_the_first_written_batch(
    trained_model_directory, rows, graph, tmp_path, batched
):
    train_and_save_model(trained_model_directory, tmp_path, rows, augmenter=Augmenter(graph, templates="grammatical"))
    tea_row = {"context": "I stirred my tea.", "question": "With what?", "choices": ["a spoon", "a door"]}
    dataset = datasets.Dataset.from_list([tea_row | {"choices": ["nobody", "a door"]}] * 4 + [tea_row])
    mapped = dataset.map(karna.pipeline(tmp_path), batched=batched, batch_size=2, writer_batch_size=2)
    assert mapped["evidence"] == [[[], []]] * 4 + [[["spoon is used for stir"], []]]


def test_map_runs_in_worker_processes(pipe, dataset):
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        expected_labels = [answer["label"] for answer in pipe(dataset)]
        assert dataset.map(pipe, batched=True, num_proc=2)["predicted_label"] == expected_labels
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(thread_count)


def test_pipeline_answers_a_dict_of_columns(pipe, dataset):
    columns, answers = pipe(dataset[:]), pipe(dataset)
    assert list(columns) == NEW_COLUMNS
    assert columns["predicted_label"] == [answer["label"] for answer in answers]
    assert columns["evidence"] == [answer["evidence"] for answer in answers]
    with pytest.raises(KarnaError, match="different lengths"):
        pipe(dataset[:] | {"question": ["Why?"]})


def test_pipeline_answers_a_formatted_row_with_label(pipe, dataset):
    assert pipe(dataset.with_format("numpy")[0]) == pipe(dataset[0])


@pytest.mark.parametrize("format_scores", [list, str, lambda scores: str(np.array(scores))])
def test_merged_answers_are_rejected_as_labels(pipe, trained_model_directory, rows, tmp_path, format_scores):
    merged_rows = [row | answer | {"scores": format_scores(answer["scores"])} for row, answer in zip(rows, pipe(rows))]
    with pytest.raises(KarnaError, match=r"Row 1 .*prediction"):
        pipe.evaluate(merged_rows)
    for datasets_by_name in ({"train_rows": merged_rows}, {"train_rows": rows, "eval_rows": merged_rows}):
        with pytest.raises(KarnaError, match="prediction"):
            create_trainer(trained_model_directory, tmp_path, **datasets_by_name)
    restored_rows = [merged_row | {"label": row["label"]} for row, merged_row in zip(rows, merged_rows)]
    assert pipe.evaluate(restored_rows) == pipe.evaluate(rows)


@pytest.mark.parametrize("batched", [False, True])
def test_map_wrapper_reads_the_keys_of_an_answer(pipe, dataset, batched):
    dataset = dataset.add_column("answer", [row["choices"][row["label"]] for row in dataset])
    mapped = dataset.map(lambda data: {"index": pipe(data)["label"], "text": pipe(data)["answer"]}, batched=batched)
    assert [(row["index"], row["text"]) for row in mapped] == [(row["label"], row["answer"]) for row in pipe(dataset)]
