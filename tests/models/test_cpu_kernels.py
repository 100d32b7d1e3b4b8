import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.profiler import profile

import karna
from karna.models import cpu_kernels
from karna.models.scorer import MultipleChoiceScorer
from tests.helpers import create_trainer
from tests.models.helpers import compute_logits
from tests.models.language_model.helpers import create_language_model

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


def get_profiled_events(function):
    with profile(record_shapes=True) as profiler:
        function()
    return profiler.events()


@given(st.integers(1, 10**6))
def test_padding_is_small_and_leaves_few_shapes(token_count):
    padding_count = cpu_kernels.count_padding_tokens(token_count)
    assert padding_count <= token_count / 32
    assert len(f"{token_count + padding_count:b}".rstrip("0")) <= 6


@needs_onednn
@pytest.mark.parametrize("layout", ["joint", "shared"])
def test_onednn_gives_the_stock_logits_and_gradients(encoder_directories, rows, monkeypatch, layout):
    monkeypatch.setattr(cpu_kernels, "_prefers_onednn_float32", lambda: True)
    scorer = MultipleChoiceScorer(encoder_directories["bert"], {"layout": layout})

    def compute_logits_and_gradients():
        logits = compute_logits(scorer, rows)[:, :2]
        return logits, torch.autograd.grad(logits[:, 0].sum(), list(scorer.model.parameters()))

    expected = compute_logits_and_gradients()
    with cpu_kernels.use_training_kernels(scorer.model):
        torch.testing.assert_close(compute_logits_and_gradients(), expected, atol=1e-4, rtol=1e-4)
        assert "mkldnn::_linear_pointwise" in {
            event.name for event in get_profiled_events(compute_logits_and_gradients)
        }
    assert not any("forward" in vars(module) for module in scorer.model.modules())


@pytest.mark.parametrize("is_sharded", [False, True])
def test_attention_trains_in_float32_under_bf16(encoder_directories, rows, is_sharded):
    scorer = MultipleChoiceScorer(encoder_directories["bert"], {"layout": "shared"})
    scorer.configure_runtime(torch.device("cpu"), is_sharded)
    with cpu_kernels.use_training_kernels(scorer.model), torch.autocast("cpu", torch.bfloat16):
        events = get_profiled_events(lambda: compute_logits(scorer, rows[:2]))
    assert {event.input_dtypes[0] for event in events if "flash_attention" in event.name} == {"float"}
    assert {event.input_dtypes[0] for event in events if event.name == "aten::addmm"} == {"c10::BFloat16"}


@needs_onednn
@pytest.mark.parametrize("has_bias", [False, True])
def test_packed_weights_follow_updates_and_copies(monkeypatch, has_bias):
    monkeypatch.setattr(cpu_kernels, "has_bf16_instructions", lambda: True)
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():  # without AVX-512, run the same operators in float32
        monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    layer, states = torch.nn.Linear(48, 80, has_bias), torch.randn(2, 7, 48)
    cpu_kernels.enable_inference_kernels(layer)

    @torch.no_grad()
    def assert_matches_stock_layer(layer):
        with torch.autocast("cpu", torch.bfloat16):
            actual = layer(states)
        assert layer in cpu_kernels._packed_weights_by_layer
        torch.testing.assert_close(actual.float(), torch.nn.Linear.forward(layer, states), atol=0.05, rtol=0.02)

    assert_matches_stock_layer(layer)
    layer_copy = copy.deepcopy(layer)
    layer.load_state_dict({name: -weight for name, weight in layer.state_dict().items()})
    assert_matches_stock_layer(layer)
    assert_matches_stock_layer(layer_copy)
    layer(states).sum().backward()
    torch.optim.AdamW(layer.parameters(), lr=0.1, fused=True).step()
    assert_matches_stock_layer(layer)


@needs_onednn
@pytest.mark.parametrize("bf16", [None, False])
@pytest.mark.parametrize("model_type", ["bert", "t5", "llama"])
def test_training_and_prediction_on_a_cpu_with_bf16_instructions(
    encoder_directories, rows, tmp_path, monkeypatch, model_type, bf16
):
    source = encoder_directories["bert"]
    if model_type != "bert":
        source = tmp_path / "base"
        for component in create_language_model(model_type):
            component.save_pretrained(source)
    monkeypatch.setattr("karna.models.scorer.has_bf16_instructions", lambda: True)
    monkeypatch.setattr(cpu_kernels, "_prefers_onednn_float32", lambda: True)
    options = {"layout": "shared", "bf16": bf16, "activation_checkpointing": True, "max_steps": 2}
    trainer = create_trainer(source, tmp_path / "model", rows[:4], use_cpu=torch.cuda.is_available(), **options)
    trainer.train()
    trainer.save_model()
    pipe = karna.pipeline(tmp_path / "model", device="cpu", bf16=bf16)
    assert trainer.args.bf16 is pipe.bf16 is (bf16 is None)
    actual = torch.tensor(pipe(rows[2]).logits)
    monkeypatch.undo()
    expected = torch.tensor(karna.pipeline(tmp_path / "model", device="cpu", bf16=False)(rows[2]).logits)
    tolerance = 0.1 if pipe.bf16 else 1e-4
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)
