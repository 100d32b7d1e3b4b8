import pytest
import torch
import transformers
from peft import LoraConfig

import karna
from karna.models import loading
from tests.models.language_model.helpers import create_language_model


def save_language_model(directory, model_type, dtype=torch.float32, **options):
    model, tokenizer = create_language_model(model_type, **options)
    if model_type == "t5":  # as in Flan-T5, whose config transformers nevertheless reads as tied
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 4)
    model.to(dtype).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def get_logits(pipe, rows):
    return [logit for answer in pipe(rows) for logit in answer.logits]


@pytest.mark.parametrize("model_type", ["t5", "gpt2"])
@pytest.mark.parametrize("uses_lora", [False, True])
def test_fine_tuned_model_reloads_with_its_settings(model_type, uses_lora, rows, tmp_path):
    rows = [row | {"context": row["context"][:40]} for row in rows[:6]]
    base_directory = save_language_model(tmp_path / "base", model_type)
    settings = {"prompt": "{context} {question}", "num_fewshot": 1, "layout": "shared"}
    args = karna.MultipleChoiceArguments(
        tmp_path / "run", head_settings=settings, learning_rate=3e-3, max_steps=4, activation_checkpointing=True
    )
    peft_config = LoraConfig(fan_in_fan_out=model_type == "gpt2") if uses_lora else None
    trainer = karna.MultipleChoiceTrainer(base_directory, args, rows, rows, peft_config=peft_config)
    initial_loss = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < initial_loss
    assert trainer.model.get_output_embeddings().weight.requires_grad != uses_lora
    trainer.save_model()

    pipe = karna.pipeline(tmp_path / "run")
    assert pipe.scorer.processor.settings == trainer.scorer.processor.settings
    assert pipe.scorer.processor.settings.fewshot_data[0]["question"] in {row["question"] for row in rows}
    expected = get_logits(karna.pipeline(trainer.model), rows)
    assert get_logits(pipe, rows) == pytest.approx(expected, abs=1e-5)
    auto_class = transformers.AutoModelForSeq2SeqLM if model_type == "t5" else transformers.AutoModelForCausalLM
    stock_model = auto_class.from_pretrained(tmp_path / "run")
    assert get_logits(karna.pipeline(stock_model), rows) == pytest.approx(expected, abs=1e-5)
    if uses_lora:
        trainer.scorer.restore_adapter(tmp_path / "run")


def test_only_a_large_model_keeps_its_stored_dtype(rows, tmp_path, monkeypatch):
    save_language_model(tmp_path, "llama", torch.bfloat16)
    assert karna.pipeline(tmp_path).model.dtype == torch.float32
    monkeypatch.setattr(loading, "MAX_FLOAT32_PARAMETER_COUNT", 1000)
    pipe = karna.pipeline(tmp_path)
    assert pipe.model.dtype == torch.bfloat16
    assert sum(pipe(rows[0])["scores"]) == pytest.approx(1)


def test_model_without_its_output_layer_is_rejected(tmp_path):
    model, tokenizer = create_language_model("llama")
    model.base_model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(karna.KarnaError, match="lm_head"):
        karna.pipeline(tmp_path)


@pytest.mark.parametrize("model_type", ["t5", "gpt2"])
@pytest.mark.parametrize("use_peft", [False, True])
def test_resumed_run_equals_uninterrupted_run(model_type, use_peft, rows, tmp_path):
    rows = [row | {"context": ""} for row in rows[:4]]
    base_directory = save_language_model(tmp_path / "base", model_type)
    options = {"max_steps": 2, "save_steps": 1, "save_total_limit": None, "learning_rate": 1e-2, "warmup_steps": 0}
    initial_logits, logits = get_logits(karna.pipeline(base_directory), rows), []
    for name, checkpoint in (("first", None), ("resumed", tmp_path / "first" / "checkpoint-1")):
        args = karna.MultipleChoiceArguments(tmp_path / name, save_strategy="steps", use_peft=use_peft, **options)
        trainer = karna.MultipleChoiceTrainer(base_directory, args, rows)
        assert get_logits(karna.pipeline(trainer.model), rows) == pytest.approx(initial_logits, abs=1e-5)
        trainer.train(checkpoint)
        logits.append(get_logits(karna.pipeline(trainer.model), rows))
    assert logits[0] == logits[1]
