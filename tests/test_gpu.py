"""The paths that only a CUDA device takes."""

import peft
import pytest
import torch
from accelerate.utils import send_to_device

import karna
from karna.inference.pipeline import MultipleChoicePipeline
from karna.models.scorer import MultipleChoiceScorer
from tests.helpers import create_trainer, train_and_save_model
from tests.models.helpers import collate_rows, compute_logits, configure_collator
from tests.models.language_model.helpers import create_scorer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
LAYOUTS = ["joint", "shared"]


def get_logits(answers):
    return torch.tensor([logit for answer in answers for logit in answer.logits])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("model_type", ["bert", "roberta", "distilbert", "electra"])
def test_model_trained_in_bf16_gives_the_cpu_logits(encoder_directories, rows, tmp_path, model_type, layout):
    options = {"layout": layout, "max_steps": 30, "learning_rate": 0.003}
    trainer = create_trainer(encoder_directories[model_type], tmp_path, rows, rows, **options)
    initial_loss = trainer.evaluate()["eval_loss"]
    trainer.train()
    trainer.save_model()
    assert trainer.args.bf16 and trainer.evaluate()["eval_loss"] < initial_loss
    expected = get_logits(karna.pipeline(tmp_path, device="cpu", bf16=False)(rows))
    torch.testing.assert_close(get_logits(karna.pipeline(tmp_path, bf16=False)(rows)), expected, atol=1e-3, rtol=1e-3)
    bf16_logits = get_logits(karna.pipeline(tmp_path)(rows))
    assert (bf16_logits - expected).norm() < 0.1 * expected.norm()
    assert not torch.equal(bf16_logits, bf16_logits.bfloat16().float())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_micro_batches_give_the_cpu_gradients(encoder_directories, rows, layout):
    scorer = MultipleChoiceScorer(encoder_directories["bert"], {"layout": layout, "max_length": 32})
    parameters = list(scorer.model.parameters())
    expected = torch.autograd.grad(compute_logits(scorer, rows)[:, 0].sum(), parameters)
    scorer.configure_runtime(scorer.model.cuda().device)
    configure_collator(scorer, max_token_count=256)
    logits, _ = scorer.compute_logits(scorer.model, send_to_device(collate_rows(scorer, rows), "cuda"))
    actual = torch.autograd.grad(logits[:, 0].sum(), list(scorer.model.parameters()))
    torch.testing.assert_close(actual, expected, atol=1e-2, rtol=1e-2, check_device=False)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "options",
    [
        {"activation_checkpointing": True},
        {"fp16": True},
        {"bf16": False},
        {"use_cpu": True},
        {"trainer_options": {"peft_config": peft.LoraConfig(r=2)}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_training_option_works(encoder_directories, rows, tmp_path, layout, options):
    train_and_save_model(encoder_directories["bert"], tmp_path, rows, layout=layout, **options)
    assert get_logits(karna.pipeline(tmp_path)(rows)).isfinite().all()


@pytest.mark.parametrize("model_type", ["t5", "llama"])
def test_language_model_gives_the_cpu_logits(rows, model_type):
    scorer = create_scorer(model_type)
    expected = get_logits(MultipleChoicePipeline(scorer, torch.device("cpu"), bf16=False)(rows))
    for bf16, tolerance in [(False, 1e-3), (True, 0.1)]:
        actual = get_logits(MultipleChoicePipeline(scorer, torch.device("cuda"), bf16=bf16)(rows))
        assert (actual - expected).norm() < tolerance * expected.norm()
