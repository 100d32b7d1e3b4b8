"""Column mappings are validated against the cells."""

import logging
import random

import datasets
import pandas as pd
import pytest

import karna
from karna import KarnaError
from karna.data import DataSource
from karna.tables import read_rows
from tests.data.helpers import CASES_DIRECTORY, get_proposed_columns, read_questions

PASSAGE = "The baker woke early. She lit the oven."
QUESTION = "What did she light?"
CHOICES = ["a lamp", "the oven"]
WITH_PASSAGE = (PASSAGE, QUESTION, CHOICES, 1)
WITHOUT_PASSAGE = ("", QUESTION, CHOICES, 1)
BASE = {"question": QUESTION, "choices": CHOICES, "answer": "B"}
KEYED_CHOICES = [{"label": "1", "text": "x"}, {"label": "2", "text": "y"}]


@pytest.mark.parametrize(
    "record",
    [
        {"question": {"stem": "Q", "choices": KEYED_CHOICES}, "answerKey": "2"},
        {"question_stem": "Q", "choices": {"label": ["A", "B"], "text": ["x", "y"]}, "answerKey": "B"},
        {"question": "Q", "options": {"A": "x", "B": "y"}, "answer": "B"},
        {"question": "Q", "answer0": "x", "answer1": "y", "answer": "Y"},
        {"Question": "Q", "Option A": "x", "Option B": "y", "Correct Answer": "(b)"},
        {"Question": "Q", "Option A": "x", "Option B": "y", "Correct": "Option B", "Option A feedback": "No."},
        {"question": "Q", "A": "x", "B": "y", "answer": "B) y"},
        {"question": "Q", "A": "x", "B": "y", "A correct": None, "B correct": 1},
        {"question": "Q\xa0", "choices": "['x', 'y']", "label": 2},
        {"question": "Q", "choices": "['x' 'y']", "label": [0, 1]},
        {"question": "Q", "choices": '["x", "y", ""]', "label": "y"},
        {"question": "Q", "choices": {"x": False, "y": True}},
        {"question": "Q", "answers": [{"answer": "x", "isCorrect": "no"}, {"answer": "y", "isCorrect": "yes"}]},
        {"question": "Q", "choices": ["x", "y"], "answers": ["y"]},
        {"question": "Q", "choices": ["x", "y"], "label": "easy", "answer": "y", "student_answer": "x"},
    ],
)
def test_common_shape_needs_no_mapping(record):
    for source in ([record], pd.DataFrame([record]), datasets.Dataset.from_list([record])):
        assert read_questions(source) == [("", "Q", ["x", "y"], 1)]


def number_columns(template, values, start=1):
    return {template.format(number): value for number, value in enumerate(values, start)}


HUB_SHAPES = {
    "winogrande": (
        {"sentence": "She lit _ to bake.", **number_columns("option{}", CHOICES), "answer": "2"},
        ("", "She lit _ to bake.", CHOICES, 1),
    ),
    "belebele": (
        {"link": "https://example.org/a", "question_number": 1, "flores_passage": PASSAGE, "question": QUESTION}
        | number_columns("mc_answer{}", CHOICES)
        | {"correct_answer_num": "2", "dialect": "eng_Latn", "ds": "2023-05-03"},
        WITH_PASSAGE,
    ),
    "story_cloze": (
        {"story_id": "a1", **number_columns("input_sentence_{}", ["The baker woke early.", "She lit the oven."])}
        | {**number_columns("sentence_quiz{}", CHOICES), "answer_right_ending": 2},
        (PASSAGE, "", CHOICES, 1),
    ),
    "quail": (
        {"id": "f1_0", "context_id": "f1", "question_id": "0", "domain": "fiction", "context": PASSAGE}
        | {"metadata": {"author": "A. Writer", "title": "Bread", "url": "https://example.org"}, "question": QUESTION}
        | {"question_type": "Factual", "answers": CHOICES[::-1], "correct_answer_id": 0},
        (PASSAGE, QUESTION, CHOICES[::-1], 0),
    ),
    "truthful_qa": (
        {"question": QUESTION, "mc1_targets": {"choices": CHOICES[::-1], "labels": [1, 0]}},
        ("", QUESTION, CHOICES[::-1], 0),
    ),
    "dream": (
        {"id": 0, "dialogue_id": "1-1", "dialogue": ["The baker woke early.", "She lit the oven."]}
        | {"question": QUESTION, "choice": CHOICES, "answer": "the oven"},
        WITH_PASSAGE,
    ),
    "hellaswag": (
        {"ind": 4, "activity_label": "Baking some bread", "ctx_a": PASSAGE, "ctx_b": "she", "ctx": f"{PASSAGE} she"}
        | {"endings": CHOICES, "source_id": "video~1", "split": "val", "split_type": "indomain", "label": "0"},
        (f"{PASSAGE} she", "", CHOICES, 0),
    ),
    "arc": (
        {"id": "M1", "question": QUESTION, "choices": {"text": CHOICES, "label": ["1", "2"]}, "answerKey": "2"},
        WITHOUT_PASSAGE,
    ),
    "c3": (
        {"documents": [PASSAGE], "document_id": "m1"}
        | {"questions": {"question": [QUESTION], "answer": ["the oven"], "choice": [CHOICES]}},
        WITH_PASSAGE,
    ),
    "mmlu_pro": (
        {"question_id": 70, "question": QUESTION, "options": CHOICES, "answer": "B", "answer_index": 1}
        | {"cot_content": "Let us think step by step. She bakes.", "category": "health", "src": "ori_mmlu-health"},
        WITHOUT_PASSAGE,
    ),
    "medmcqa": (
        {"question": QUESTION, "exp": PASSAGE, "cop": 2, "opa": "a lamp", "opb": "the oven", "choice_type": "single"},
        WITHOUT_PASSAGE,
    ),
    "agieval": (
        {"passage": PASSAGE, "question": QUESTION, "options": CHOICES, "label": "B", "answer": None}
        | {"other": {"solution": "She lit the oven, because she was going to bake."}},
        WITH_PASSAGE,
    ),
    "cosmos_qa": (
        {"id": "3Q", "context": PASSAGE, "question": QUESTION, **number_columns("answer{}", CHOICES, 0), "label": 0},
        (PASSAGE, QUESTION, CHOICES, 0),
    ),
    "social_i_qa": (
        {"context": PASSAGE, "question": QUESTION, "answerA": "a lamp", "answerB": "the oven", "label": "2"},
        WITH_PASSAGE,
    ),
}


@pytest.mark.parametrize("name", HUB_SHAPES)
def test_hub_shape_loads_with_passage_and_label(name):
    record, expected = HUB_SHAPES[name]
    assert read_questions(datasets.Dataset.from_list([record])) == [expected]


@pytest.mark.parametrize(
    ("record", "column", "class_names"),
    [
        ({"question": QUESTION, "subject": "baking", "choices": CHOICES, "answer": 1}, "answer", ["A", "B"]),  # MMLU
        ({"goal": QUESTION, "sol1": "a lamp", "sol2": "the oven", "label": 1}, "label", ["0", "1"]),  # PIQA
        ({"question": QUESTION, "choices": CHOICES, "y": 1}, "y", ["first", "second"]),
        ({"question": QUESTION, "choices": CHOICES, "y": 0}, "y", ["the oven", "a lamp"]),
        ({**BASE, "topic": 0}, "topic", ["baking", "farming"]),
    ],
)
def test_class_label_is_honored_under_any_name(record, column, class_names):
    dataset = datasets.Dataset.from_list([record]).cast_column(column, datasets.ClassLabel(names=class_names))
    assert read_questions(dataset) == [WITHOUT_PASSAGE]


def test_correct_answer_is_mixed_with_its_distractors():
    records = [  # SciQ
        {"question": QUESTION, **number_columns("distractor{}", [f"{index} {letter}" for letter in "bcd"])}
        | {"correct_answer": f"{index} a", "support": PASSAGE if index else ""}
        for index in range(40)
    ]
    questions = read_questions(pd.DataFrame(records[::-1]))[::-1]
    assert [(context, choices[label]) for context, _, choices, label in questions] == [
        (record["support"], record["correct_answer"]) for record in records
    ]
    assert {label for *_, label in questions} == {0, 1, 2, 3}


def test_several_correct_answers_are_mixed_with_their_distractors():
    ((_, _, choices, label),) = read_questions([{"question": "Q", "correct": ["x", "z"], "incorrect": ["y"]}])
    assert dict(zip(choices, label)) == {"x": 0.5, "y": 0, "z": 0.5}


def test_choices_may_have_another_name_in_some_rows():
    assert read_questions([BASE, {"question": QUESTION, "options": CHOICES, "answer": "B"}]) == [WITHOUT_PASSAGE] * 2


def test_several_flagged_choices_become_probabilities():
    record = {"question": "Q", "mc1_targets": {"x": 1, "y": 0}, "mc2_targets": {"x": 1, "y": 0, "z": 1}}
    assert get_proposed_columns([record], "Both.*mc2_targets")["choices"] == "mc1_targets"
    assert read_questions([record], columns={"choices": "mc2_targets"}) == [("", "Q", ["x", "y", "z"], [0.5, 0, 0.5])]


def test_flags_are_told_from_numeric_choices_by_the_whole_column():
    records = [{"question": "Q", "choices": {"1": 0, "2": 1}}, {"question": "Q", "choices": {"x": 1, "y": 0}}]
    assert [row[2:] for row in read_questions(datasets.Dataset.from_list(records))] == [
        (["1", "2"], 1),
        (["x", "y"], 0),
    ]
    assert read_questions([{"question": "Q", "choices": {"A": 0, "B": 1}, "answer": "B"}])[0][2:] == (["0", "1"], 1)


def test_dialogue_turns_keep_their_speakers():
    turns = [{"speaker": "M", "text": "Is it lit?"}, {"speaker": "W", "text": "The oven is."}]
    assert read_questions([{**BASE, "dialogue": turns}])[0][0] == "M: Is it lit? W: The oven is."


@pytest.mark.parametrize(
    "name",
    ["explanation", "Rationale", "fact1", "Answer Explanation", "solution", "hint", "notes", "context_explanation"],
)
def test_explanation_never_becomes_the_passage(name):
    assert read_questions([{**BASE, name: "She lit the oven, because she was going to bake."}]) == [WITHOUT_PASSAGE]


@pytest.mark.parametrize(
    "extra_cells",
    [
        {"topic": "The history of baking bread", "difficulty": 1, "source": "Baking for all, p. 3.", "points": 2},
        {"question_de": "Was hat sie denn angezündet?", "question_concept": "light"},
        {"prompt": f"{QUESTION} (A) a lamp (B) the oven"},
        {"answer_text": "the oven", "answer_index": 1},
        {"partiallycorrectfeedback": "Your answer is partially correct.", "Erklärung": "Weil sie backen wollte."},
        {"metamap_phrases": ["old woman", "gas oven", "early morning", "rye bread", "a lamp", "wood fire"]},
        {"num_correct": 1, "Number of answers": 2, "human_answer": "A", "supporting_sentence": "It was early."},
        {"meta": {"source": "Reading Skills for Young Learners", "author": "Mary Jane van der Berg"}},
        {"passage_id": 3, "passage_title": "The baker wakes up early."},
    ],
)
def test_other_columns_need_no_setting(extra_cells):
    assert read_questions([BASE | extra_cells]) == [WITHOUT_PASSAGE]
    assert read_questions([{"passage": PASSAGE} | BASE | extra_cells]) == [WITH_PASSAGE]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({**BASE, "Lesetext": PASSAGE}, "'Lesetext' looks like the passage"),
        ({**BASE, "context": "", "body": PASSAGE}, "'body' looks like the passage"),
        ({**BASE, "prompt": PASSAGE}, "'prompt' looks like the passage"),
        ({**BASE, "story": "Bread", "text": PASSAGE}, "Both 'story' and 'text'"),
        (
            {"passage": PASSAGE, "Frage": QUESTION, "choices": CHOICES, "answer": "B"},
            "'Frage' looks like the question",
        ),
        (
            {"passage": PASSAGE, "question": QUESTION, "choices": CHOICES, "Lösung": "B"},
            "'Lösung' looks like the label",
        ),
        ({**BASE, "passage": PASSAGE, "options": ["up", "down"]}, "could be the choices"),
        ({"T": PASSAGE, "Frage": QUESTION, **number_columns("Wahl {}", CHOICES), "Richtig": "B"}, "Cannot tell"),
    ],
)
def test_error_prints_the_columns_that_settle_it(record, message):
    assert read_questions([record], columns=get_proposed_columns([record], message)) == [WITH_PASSAGE]


@pytest.mark.parametrize(("name", "other_name"), [("passage", "pasage"), ("question", "Frage"), ("answer", "Lösung")])
def test_key_that_is_misnamed_in_some_rows_is_not_dropped(name, other_name):
    record = {"passage": PASSAGE, **BASE}
    records = [record, {other_name if key == name else key: cell for key, cell in record.items()}]
    assert read_questions(records, columns=get_proposed_columns(records, "filled only in rows")) == [WITH_PASSAGE] * 2


@pytest.mark.parametrize(
    ("name", "passage", "question"),
    [
        ("blurb", "She lit ovens", QUESTION),
        ("blurb", "P1", "Q1"),
        ("Excerpt", "Baking", QUESTION),
        ("文章", "他今天早上去了学校", QUESTION),
        ("เรื่อง", "แมวนอนอยู่บนโซฟาในห้องนั่งเล่นตลอดทั้งวัน", QUESTION),
    ],
)
def test_short_passage_is_not_dropped(name, passage, question):
    records = [{name: passage, "question": question, "A": "a lamp", "B": "the oven", "answer": "B"}]
    columns = get_proposed_columns(records, "looks like the passage")
    assert read_questions(records, columns=columns) == [(passage, question, CHOICES, 1)]


@pytest.mark.parametrize("passages", [("she baked bread", "he read late"), ("hot oven", "dim lamp")])
def test_short_passage_is_not_dropped_at_any_position(passages):
    records = [BASE | {"blurb": passage} for passage in passages]
    assert get_proposed_columns(records, "looks like the passage")["context"] == "blurb"


def test_unknown_short_column_warns_only_if_there_is_no_passage(caplog):
    records = [{"blurb": "Baking", "question": QUESTION, "choices": CHOICES, "label": 1}]
    assert read_questions(records, label_base=0, columns={"context": []}) == [WITHOUT_PASSAGE]
    assert read_questions([records[0] | {"passage": PASSAGE}], label_base=0) == [WITH_PASSAGE]
    assert "There is no passage" not in caplog.text
    assert read_questions(records, label_base=0) == [WITHOUT_PASSAGE]
    assert read_rows(records, "rows")[0]["label"] == 1
    assert caplog.text.count("There is no passage") == 2


def test_translation_of_passage_is_not_a_second_passage():
    record = {"context_zh": "面包师很早就醒了。她点燃了烤箱。", "context": PASSAGE, **BASE}
    assert read_questions([record]) == [WITH_PASSAGE]
    get_proposed_columns([record | {"context_extra": "Then she went out. It was cold."}], "Both 'context' and")


def test_flag_column_is_a_possible_label_only_if_it_could_name_every_choice():
    records = [{"question": "Q", "choices": list("wxyz"), "checked": index % 2} for index in range(6)]
    assert read_questions(records) == [("", "Q", list("wxyz"), None)] * 6
    assert get_proposed_columns([record | {"choices": CHOICES} for record in records], "looks like the label")


def test_unknown_column_is_a_possible_choice_only_next_to_the_choices():
    base = {"question": QUESTION, "A": "a lamp", "B": "the oven"}
    values = ["Recall", "Apply"]
    assert read_questions([base | {"answer": "B", "Bloom": value} for value in values]) == [WITHOUT_PASSAGE] * 2
    assert read_questions([{"Bloom": value} | base | {"answer": "B"} for value in values]) == [WITHOUT_PASSAGE] * 2
    records = [base | {"Other": value, "answer": "B"} for value in values]
    assert get_proposed_columns(records, "another choice")["choices"] == ["A", "B", "Other"]


@pytest.mark.parametrize("cells", [{"Question": "Q1", "Wording": QUESTION}, {"Question": 1, "Text": QUESTION}])
def test_question_number_never_becomes_the_question(cells):
    records = [cells | {"choices": CHOICES, "answer": "B"}]
    columns = get_proposed_columns(records, "looks like the question")
    assert read_questions(records, columns=columns) == [WITHOUT_PASSAGE]


def test_blank_schema_column_does_not_hide_a_filled_one():
    record = {"context": PASSAGE, "label": None, "question_type": None} | BASE
    assert read_questions([record]) == [WITH_PASSAGE]
    records = [record | {"context": "", "passage": PASSAGE}]
    assert read_questions(records, columns=get_proposed_columns(records, "'passage' looks like")) == [WITH_PASSAGE]


def test_formatted_prompt_is_not_a_second_question():
    prompt = f"Read the following passage, and answer the question with one letter.\n{PASSAGE}\n{QUESTION}\nAnswer:"
    assert read_questions([BASE | {"passage": PASSAGE, "prompt": prompt}]) == [WITH_PASSAGE]


def test_constant_instruction_is_neither_question_nor_passage():
    assert read_questions([BASE | {"prompt": "Choose the best answer."}] * 2) == [WITHOUT_PASSAGE] * 2


def test_misnamed_choice_is_not_dropped_as_an_excerpt_or_for_its_position():
    base = {"passage": PASSAGE, "question": QUESTION, "A": "lamp", "answer": "A", "B": "torch", "topic": "baking"}
    records = [base | {"Other": text} for text in ("oven", "baker")]
    assert get_proposed_columns(records, "another choice")["choices"] == ["A", "B", "Other"]


def test_row_index_is_not_a_label():
    records = [{"Order": number, "question": "Q", "choices": ["x", "y", "z"]} for number in (1, 2, 3)]
    assert read_questions(records) == [("", "Q", ["x", "y", "z"], None)] * 3


def test_proposal_prefers_the_gold_label():
    records = [{"question": QUESTION, "options": CHOICES, "writer_label": "A", "gold_label": "B"}]  # QuALITY
    assert get_proposed_columns(records, "they disagree")["label"] == "gold_label"


def test_misnamed_choice_is_not_dropped():
    record = {"question": "Q", "Option A": "x", "Option B": "y", "Optoin C": "z", "answer": "A"}
    assert get_proposed_columns([record], "another choice")["choices"] == ["Option A", "Option B", "Optoin C"]


def test_numbered_columns_yield_to_the_text():
    record = {"Passage": 1, "Text": PASSAGE, "Question": 1, "Question Text": QUESTION, "choices": CHOICES, "key": "B"}
    assert read_questions([record]) == [WITH_PASSAGE]


def test_explicit_mapping_is_validated_and_logged(caplog):
    records = [{"Frage": "Q", "ja": "x", "nein": "y", "richtig": "x", "topic": "z"}]
    with pytest.raises(KarnaError, match=r"'Frage', 'ja'.*columns="):
        read_questions(records)
    columns = {"question": "frage", "choices": ["ja", "nein"], "label": "richtig"}
    with caplog.at_level(logging.INFO, "karna"):
        assert read_questions(records, columns=columns) == [("", "Q", ["x", "y"], 0)]
    assert caplog.messages == [
        "list (train): question='Frage', choices='ja'+'nein', label='richtig'; not read: ['topic']"
    ]
    assert karna.load_dataset(records, columns=columns)["train"][0]["topic"] == "z"
    with pytest.raises(KarnaError, match="Did you mean 'nein'"):
        read_questions(records, columns={**columns, "choices": ["ja", "nien"]})


def test_prediction_never_becomes_the_label():
    record = {"question": QUESTION, "choices": CHOICES, "answer": "a lamp", "predicted_label": 0, "scores": [0.9, 0.1]}
    assert read_questions([record])[0][3] is None
    assert read_questions([record | {"answer": "the oven", "predicted_answer": "a lamp"}])[0][3] == 1


def test_only_blank_and_repeated_ids_are_replaced():
    assert [row["id"] for row in DataSource(CASES_DIRECTORY / "blank_id.csv").read_split()] == [
        "k17",
        "train/1",
        "k18",
    ]
    rows = DataSource([{"id": row_id, **BASE} for row_id in (5, 5, "train/1")]).read_split()
    assert [(row["id"], row["source_id"]) for row in rows] == [("train/0", 5), ("train/1_", 5), ("train/1", "train/1")]


NOUNS = "oven lamp goat rose shed hen fox rye corn torch candle bean ladle comb stone hammer".split()  # noqa: SIM905
UNKNOWN_NAMES = ["body", "Lesetext", "field", "item", "col_x", "info", "value", "Feld", "entry", "material"]
ALTERNATIVE_NAMES = {
    "passage": ["Passage Text", "article", "reading_passage", "CONTEXT", "Story", "dialogue", "Source Text"],
    "question": ["Question Text", "stem", "query", "Q", "quiz_question", "Prompt"],
    "answer": ["Correct Answer", "gold", "correct_letter", "answerKey", "Right Option", "target"],
}
EXTRA_COLUMNS = {
    "Question #": lambda index, rng: index + 1,
    "Passage ID": lambda index, rng: f"P{index // 2}",
    "difficulty": lambda index, rng: rng.randint(1, 3),
    "topic": lambda index, rng: rng.choice(NOUNS),
    "explanation": lambda index, rng: f"The text says that it was the {rng.choice(NOUNS)}.",
    "notes": lambda index, rng: rng.choice(["", "Check this one again."]),
    "correct": lambda index, rng: index % 2,
    "text": lambda index, rng: rng.choice(NOUNS),
    "misc": lambda index, rng: rng.choice("AB"),
}


def create_random_table(rng):
    """Return records whose columns are renamed, reordered and added to, and the questions that they hold."""
    expected = []
    for noun in rng.sample(NOUNS, 8):
        passage = f"The {rng.choice(NOUNS)} stood by the {rng.choice(NOUNS)}. Nobody moved it."
        expected.append((passage, f"Where was {noun}?", rng.sample(NOUNS, 4), rng.randrange(4)))
    template = rng.choice(["{}", "Option {}", "choice_{}", "answer{}", "Wahl {}"])
    choice_names = [template.format(mark) for mark in rng.choice(["ABCD", "1234", "0123"])]
    names = ["passage", "question", *choice_names, "answer"]
    unknown_names = rng.sample(UNKNOWN_NAMES, len(names))
    for index, name in enumerate(names):
        if rng.random() < 0.08:
            names[index] = unknown_names[index]
        elif name in ALTERNATIVE_NAMES and rng.random() < 0.5:
            names[index] = rng.choice(ALTERNATIVE_NAMES[name])
    extra_names = rng.sample(sorted(EXTRA_COLUMNS), rng.randint(0, 3))
    order = rng.sample(names + extra_names, len(names + extra_names))
    records = []
    for index, (context, question, choices, label) in enumerate(expected):
        cells = dict(zip(names, [context, question, *choices, "ABCD"[label]]))
        cells |= {name: EXTRA_COLUMNS[name](index, rng) for name in extra_names}
        records.append({name: cells[name] for name in order})
    return records, expected


def test_random_columns_give_the_right_rows_or_an_error():
    loaded_count = 0
    for seed in range(1000):
        records, expected = create_random_table(random.Random(seed))
        try:
            questions = read_questions(records)
        except KarnaError:
            continue
        assert questions == expected, (seed, records[0])
        loaded_count += 1
    assert loaded_count > 250
