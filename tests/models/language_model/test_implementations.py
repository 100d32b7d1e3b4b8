import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from karna.models.export import export_model
from karna.models.language_model import LanguageModelSettings
from karna.models.language_model.language_model_processor import PACKED_MODEL_TYPES
from karna.models.language_model.prefix_tree import build_prefix_tree, build_tree_mask
from karna.models.language_model.prompts import PromptBuilder, Question
from karna.models.scorer import MultipleChoiceScorer
from tests.models.helpers import assert_same_logits_and_gradients, collate_rows, compute_logits
from tests.models.language_model.helpers import compute_log_likelihood, create_language_model, create_scorer

SETTINGS = {"prompt": "{context} Q: {question} A:", "length_normalization": "none"}


@pytest.fixture
def short_rows(rows):
    return [row | {"context": row["context"][:90].strip()} for row in rows[2:7]]


def compute_plain_logits(scorer, rows):
    logits = torch.full((len(rows), max(len(row["choices"]) for row in rows)), -torch.inf)
    for row_index, row in enumerate(rows):
        for index, choice in enumerate(row["choices"]):
            texts = SETTINGS["prompt"].format(**row), f" {choice}"
            logits[row_index, index] = compute_log_likelihood(scorer.model, scorer.processor.tokenizer, *texts)
    return logits


def count_encoded_tokens(scorer, rows):
    return len(collate_rows(scorer, rows)["input_ids"])


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), min_size=1, max_size=8))
def test_prefix_tree_has_each_prefix_once_and_masks_other_branches(sequences):
    tree = build_prefix_tree([np.array(sequence) for sequence in sorted(sequences)])
    assert len(tree.input_ids) == len({tuple(ids[: end + 1]) for ids in sequences for end in range(len(ids))})
    mask = build_tree_mask(torch.from_numpy(tree.subtree_ends)).numpy()
    for sequence, path in zip(sorted(sequences), tree.paths):
        for position, index in enumerate(path):
            assert tree.input_ids[mask[index]].tolist() == sequence[: position + 1]
            assert tree.position_ids[index] == position


@pytest.mark.parametrize("model_type", [*sorted(PACKED_MODEL_TYPES), "bloom", "t5", "mt5", "umt5", "bart"])
@torch.no_grad()
def test_logits_equal_plain_log_likelihoods(model_type, short_rows):
    scorer = create_scorer(model_type, **SETTINGS)
    torch.testing.assert_close(
        compute_logits(scorer, short_rows), compute_plain_logits(scorer, short_rows), atol=1e-3, rtol=1e-5
    )


@pytest.mark.parametrize("options", [{"sliding_window": 20}, {"attn_implementation": "eager"}])
def test_causal_logits_follow_attention_options(options, short_rows):
    model, tokenizer = create_language_model("mistral", **options)
    scorer = MultipleChoiceScorer(model, SETTINGS, tokenizer)
    assert_same_logits_and_gradients(
        model, compute_logits(scorer, short_rows), compute_plain_logits(scorer, short_rows)
    )


@pytest.mark.parametrize(
    ("model_type", "layout"), [("t5", "joint"), ("t5", "shared"), ("mt5", "shared"), ("llama", "joint")]
)
@pytest.mark.parametrize("choices", [["a", "b"], ["a very long red door", "a very long way to go", "nobody at all"]])
def test_optimized_and_recomputed_batches_equal_reference(model_type, layout, choices, short_rows, rows):
    scorer = create_scorer(model_type, layout=layout)
    rows = [row | {"choices": choices, "label": 0} for row in [*short_rows, rows[9], rows[0] | {"context": ""}]]
    scorer.processor.max_kept_length = 1
    scorer.processor.micro_batch_length = 250
    assert collate_rows(scorer, rows)["recomputed_count"]
    actual = compute_logits(scorer, rows)
    scorer.configure_runtime(torch.device("cpu"), is_sharded=True)
    assert len(collate_rows(scorer, rows)["micro_batches"]) == 1
    assert_same_logits_and_gradients(scorer.model, actual, compute_logits(scorer, rows))


@pytest.mark.parametrize(("model_type", "layout"), [("llama", "joint"), ("t5", "shared")])
def test_passage_is_encoded_once(model_type, layout, rows):
    scorer = create_scorer(model_type, layout=layout)
    passage = "word " * 60 + "end"
    passage_rows = [row | {"context": passage} for row in rows[:3]]
    other_count = count_encoded_tokens(scorer, [row | {"context": passage[:150]} for row in passage_rows])
    assert count_encoded_tokens(scorer, passage_rows) - other_count == pytest.approx(len(passage) - 150, abs=20)


@pytest.mark.parametrize("model_type", ["llama", "t5"])
def test_vocabulary_logits_cover_only_scored_positions(model_type, rows):
    scorer = create_scorer(model_type, score_eos=False)
    shapes = []
    scorer.model.lm_head.register_forward_hook(lambda module, inputs, output: shapes.append(output.shape[:2]))
    compute_logits(scorer, [rows[0] | {"choices": ["ab", "cd"], "label": 0}])
    assert shapes == [(1, 4)]  # before the space, before the first letter, and after "a" and "c"


@pytest.mark.parametrize("model_type", ["llama", "t5"])
@torch.no_grad()
def test_logits_are_float32_under_autocast(model_type, short_rows):
    scorer = create_scorer(model_type, layout="shared")
    dtypes = set()
    scorer.model.lm_head.register_forward_hook(lambda module, inputs, output: dtypes.add(output.dtype))
    expected = compute_logits(scorer, short_rows)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(compute_logits(scorer, short_rows), expected, atol=0.2, rtol=0)
    assert dtypes == {torch.float32}


def test_subclass_runs_its_own_forward(short_rows):
    model, tokenizer = create_language_model("t5")

    class UniformModel(type(model)):
        def forward(self, **inputs):
            output = super().forward(**inputs)
            output.logits = output.logits * 0
            return output

    scorer = MultipleChoiceScorer(UniformModel(model.config), {}, tokenizer)
    logits = compute_logits(scorer, short_rows)
    assert logits[logits.isfinite()].tolist() == pytest.approx([-np.log(260)] * int(logits.isfinite().sum()))
    assert not any("forward" in vars(module) for module in scorer.model.modules())


def test_exported_program_equals_model(rows):
    scorer = create_scorer("llama")
    program, collate = export_model(scorer, rows[:9])
    torch.testing.assert_close(program.module()(collate(rows[3:])), compute_logits(scorer, rows[3:]))


@pytest.mark.parametrize(
    ("short_template", "context", "expected"),
    [
        ("{context} short", "tea", "tea short"),
        ("{context} short", "tea " * 40, "tea " * 40 + " long"),
        ("{question} short", "tea", "tea long"),
        ("{question} short", "", "why short"),
    ],
)
def test_second_template_takes_a_short_passage_only_if_it_reads_it(short_template, context, expected):
    _, tokenizer = create_language_model("t5")
    builder = PromptBuilder(LanguageModelSettings(prompt=["{context} long", short_template]), tokenizer)
    assert builder.build_prompt(Question(context, "why", ("a", "b"))) == expected
