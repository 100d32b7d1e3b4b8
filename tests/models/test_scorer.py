"""The scorer takes any model, and leaves the object as it was."""

import copy
import json
import shutil

import peft
import pytest
import sentencepiece
import torch
import transformers
from huggingface_hub import constants

from karna import KarnaError
from karna.augment import Augmenter, ConceptNet
from karna.models.knowledge import KnowledgePolicy
from karna.models.scorer import MultipleChoiceScorer
from tests.helpers import SAMPLE_DIRECTORY, create_trainer
from tests.models.helpers import TINY_SIZES, collate_rows, compute_logits, create_model

LAYOUTS = ["joint", "shared"]


class MeanPoolingModel(transformers.BertForMultipleChoice):
    """Takes no `**kwargs`, reads every token, and compares the choices with each other."""

    def forward(self, input_ids, attention_mask, token_type_ids):
        inputs = (tensor.flatten(0, 1) for tensor in (input_ids, attention_mask, token_type_ids))
        output = self.bert(*inputs, output_attentions=True, output_hidden_states=True)
        mask = attention_mask.flatten(0, 1)[..., None]
        logits = self.classifier((output.last_hidden_state * mask).sum(1) / mask.sum(1)).view(input_ids.shape[:2])
        return transformers.modeling_outputs.MultipleChoiceModelOutput(
            logits=logits.log_softmax(1), hidden_states=output.hidden_states, attentions=output.attentions
        )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_subclass_runs_its_own_forward(encoder_directories, rows, layout):
    model = MeanPoolingModel.from_pretrained(encoder_directories["bert"], attn_implementation="eager")
    scorer = MultipleChoiceScorer(model, {"layout": layout})
    logits, output = scorer.compute_logits(model, collate_rows(scorer, [rows[0], rows[0] | {"context": "tea"}]))
    assert type(model) is MeanPoolingModel and type(model.config) is transformers.BertConfig
    torch.testing.assert_close(logits.exp().sum(1), torch.ones(2))
    assert not torch.allclose(logits[0], logits[1])
    assert (len(output.hidden_states), len(output.attentions)) == (3, 2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_saved_subclass_loads_as_itself_or_is_rejected(encoder_directories, rows, tmp_path, layout):
    scorer = MultipleChoiceScorer(MeanPoolingModel.from_pretrained(encoder_directories["bert"]), {"layout": layout})
    scorer.mark_trained()
    scorer.save(tmp_path)
    torch.testing.assert_close(compute_logits(MultipleChoiceScorer(tmp_path), rows), compute_logits(scorer, rows))
    config_path = tmp_path / "config.json"
    config_path.write_text(config_path.read_text().replace("MeanPoolingModel", "UndefinedModel"))
    with pytest.raises(KarnaError, match=r"class UndefinedModel.*Import its module"):
        MultipleChoiceScorer(tmp_path)


def test_model_called_with_labels_returns_the_loss_over_real_choices(encoder_directories, rows):
    scorer, labels = MultipleChoiceScorer(encoder_directories["bert"]), torch.tensor([row["label"] for row in rows])
    with scorer.processor.accept_batches(scorer.model):
        loss = scorer.model(**collate_rows(scorer, rows), labels=labels).loss
    torch.testing.assert_close(loss, torch.nn.functional.cross_entropy(compute_logits(scorer, rows), labels))


@pytest.mark.parametrize("model_type", ["modernbert", "albert"])
def test_lora_needs_no_target_modules(tokenizer, rows, tmp_path, model_type):
    scorer = MultipleChoiceScorer(create_model(model_type, tokenizer), {"layout": "shared"}, tokenizer)
    scorer.add_adapter(peft.LoraConfig(r=2))
    randomize_trainable_weights(scorer.model)
    scorer.save(tmp_path)
    torch.testing.assert_close(compute_logits(MultipleChoiceScorer(tmp_path), rows), compute_logits(scorer, rows))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_sharded", [False, True])
def test_compiled_model_gives_the_same_logits_and_saves_plain_names(tokenizer, rows, tmp_path, layout, is_sharded):
    model, graphs = create_model("bert", tokenizer), []
    expected = compute_logits(MultipleChoiceScorer(model, {"layout": layout}, tokenizer), rows)
    torch.compiler.reset()
    compiled_model = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    scorer = MultipleChoiceScorer(compiled_model, {"layout": layout}, tokenizer)
    scorer.configure_runtime(torch.device("cpu"), is_sharded)
    torch.testing.assert_close(compute_logits(scorer, rows), expected, atol=1e-4, rtol=1e-4)
    graph_count = len(graphs)
    compute_logits(scorer, rows)
    assert len(graphs) == graph_count > 0
    scorer.save(tmp_path, compiled_model.state_dict())
    torch.testing.assert_close(compute_logits(MultipleChoiceScorer(tmp_path), rows), expected)


def randomize_trainable_weights(model):
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("method", ["peft_config", "get_peft_model", "sequence_classification", "add_adapter"])
def test_adapter_is_saved_loaded_and_restored(encoder_directories, rows, tmp_path, layout, method):
    def create_scorer():
        model = transformers.AutoModelForMultipleChoice.from_pretrained(encoder_directories["bert"])
        lora_config = peft.LoraConfig(r=2, task_type="SEQ_CLS" if method == "sequence_classification" else None)
        if method == "add_adapter":
            model.add_adapter(lora_config, "custom_name")
            model.classifier.requires_grad_()
        elif method != "peft_config":
            model = peft.get_peft_model(model, lora_config)
        scorer = MultipleChoiceScorer(model, {"layout": layout})
        if method == "peft_config":
            scorer.add_adapter(lora_config)
        return scorer

    scorer = create_scorer()
    randomize_trainable_weights(scorer.model)
    expected = compute_logits(scorer, rows)
    scorer.mark_trained()
    scorer.save(tmp_path)
    loaded_scorer, restored_scorer = MultipleChoiceScorer(tmp_path, require_trained=True), create_scorer()
    restored_scorer.restore_adapter(tmp_path)
    for other_scorer in (loaded_scorer, restored_scorer):
        torch.testing.assert_close(compute_logits(other_scorer, rows), expected)
    trainable_names = [name for name, parameter in loaded_scorer.model.named_parameters() if parameter.requires_grad]
    assert any("lora_A" in name for name in trainable_names) and not any(
        "LayerNorm" in name for name in trainable_names
    )
    assert str(encoder_directories["bert"]) not in (tmp_path / "adapter_config.json").read_text()


def test_adapter_from_peft_config_loads_in_peft_with_its_classifier(encoder_directories, rows, tmp_path):
    scorer = MultipleChoiceScorer(encoder_directories["bert"])
    scorer.add_adapter(peft.LoraConfig(r=2, target_modules="all-linear"))
    randomize_trainable_weights(scorer.model)
    scorer.save(tmp_path)
    base_model = transformers.AutoModelForMultipleChoice.from_pretrained(encoder_directories["bert"])
    peft_scorer = MultipleChoiceScorer(peft.PeftModel.from_pretrained(base_model, tmp_path))
    torch.testing.assert_close(compute_logits(peft_scorer, rows), compute_logits(scorer, rows))


@pytest.mark.parametrize("model_type", ["bert", "roberta", "distilbert"])
def test_nli_checkpoint_starts_with_a_new_classifier(encoder_directories, rows, tmp_path, model_type):
    directory = shutil.copytree(encoder_directories[model_type], tmp_path / "nli")
    nli_model = transformers.AutoModelForSequenceClassification.from_pretrained(directory, num_labels=3)
    nli_model.save_pretrained(directory)
    scorer = MultipleChoiceScorer(directory)
    assert torch.equal(scorer.model.get_input_embeddings().weight, nli_model.get_input_embeddings().weight)
    assert compute_logits(scorer, rows[:1]).isfinite().all()
    with pytest.raises(KarnaError, match="untrained"):
        MultipleChoiceScorer(directory, require_trained=True)


def test_model_from_the_stock_trainer_is_accepted_with_its_input_format(
    encoder_directories, tokenizer, rows, tmp_path
):
    def tokenize_row(row):
        second_texts = [f"{row['question']} {choice}" for choice in row["choices"][:2]]
        return dict(tokenizer([row["context"]] * 2, second_texts), label=row["label"])

    model = transformers.AutoModelForMultipleChoice.from_pretrained(encoder_directories["bert"])
    model.save_pretrained(tmp_path / "random")
    for untrained_model in (model, tmp_path / "random"):
        with pytest.raises(KarnaError, match="untrained"):
            MultipleChoiceScorer(untrained_model, tokenizer=tokenizer, require_trained=True)
    args = transformers.TrainingArguments(tmp_path / "stock", max_steps=4, save_strategy="no", use_cpu=True)
    collator = transformers.DataCollatorForMultipleChoice(tokenizer)
    trainer = transformers.Trainer(model, args, collator, list(map(tokenize_row, rows)), processing_class=tokenizer)
    trainer.train()
    trainer.save_model()
    expected = model.eval()(**collator([tokenize_row(rows[0])])).logits
    for trained_model in (model, tmp_path / "stock"):
        scorer = MultipleChoiceScorer(trained_model, {"question_segment": "second"}, require_trained=True)
        torch.testing.assert_close(compute_logits(scorer, rows[:1]), expected, atol=1e-4, rtol=1e-4)


def test_trained_model_object_keeps_its_settings_tokenizer_and_graph(tokenizer, rows, tmp_path):
    scorer = MultipleChoiceScorer(create_model("bert", tokenizer), {"layout": "shared", "max_length": 48}, tokenizer)
    scorer.knowledge = KnowledgePolicy.from_augmenter(Augmenter(ConceptNet.load([("UsedFor", "fork", "eat")])))
    scorer.mark_trained()
    for model in (scorer.model, copy.deepcopy(scorer.model)):
        other_scorer = MultipleChoiceScorer(model, require_trained=True)
        torch.testing.assert_close(compute_logits(other_scorer, rows), compute_logits(scorer, rows))
    scorer.model.save_pretrained(tmp_path)
    with pytest.raises(KarnaError, match=r"trainer\.save_model"):
        MultipleChoiceScorer(tmp_path, tokenizer=tokenizer, require_trained=True)


def test_revision_and_model_kwargs_reach_every_file(trained_model_directory, tmp_path, monkeypatch):
    repository = tmp_path / "models--karna--tiny"
    shutil.copytree(trained_model_directory, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "v1").write_text("a" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    model_kwargs = {"dtype": "bfloat16", "attn_implementation": "eager", "layer_norm_eps": 0.5}
    scorer = MultipleChoiceScorer("karna/tiny", revision="v1", token="secret", model_kwargs=model_kwargs)
    assert scorer.config.is_trained and scorer.model.dtype == torch.bfloat16
    assert scorer.model.bert.embeddings.LayerNorm.eps == 0.5
    with pytest.raises(KarnaError, match=r"found no config\.json"):
        MultipleChoiceScorer("karna/tiny")
    with pytest.raises(KarnaError, match="Omit revision"):
        MultipleChoiceScorer(trained_model_directory, revision="v1")


@pytest.mark.parametrize("is_in_working_directory", [False, True])
def test_config_finds_its_graph_without_an_absolute_path(
    encoder_directories, graph, cache, tmp_path, monkeypatch, is_in_working_directory
):
    (tmp_path / "data").mkdir()
    graph_path = shutil.copy(SAMPLE_DIRECTORY / "graph.csv", tmp_path / "data")
    if is_in_working_directory:
        monkeypatch.chdir(tmp_path)
    scorer = MultipleChoiceScorer(encoder_directories["bert"])
    scorer.knowledge = KnowledgePolicy.from_augmenter(Augmenter(ConceptNet.load(graph_path)))
    scorer.save(tmp_path / "model")
    stored_source = json.loads((tmp_path / "model/karna_config.json").read_text())["augmenter"]["graph"]["source"]
    assert stored_source == ("data/graph.csv" if is_in_working_directory else "graph.csv")
    if is_in_working_directory:
        shutil.rmtree(cache)
    assert MultipleChoiceScorer(tmp_path / "model").knowledge.augmenter.graph.fingerprint == graph.fingerprint


def test_graph_that_matches_no_training_row_is_rejected(rows):
    policy = KnowledgePolicy.from_augmenter(Augmenter(ConceptNet.load([("IsA", "quark", "fermion")])))
    with pytest.raises(KarnaError, match="no edge matches any of the 16 training rows"):
        policy.apply_to_training_rows(rows)


@pytest.mark.parametrize(
    ("version", "expected"), [(1, (False, None, False)), (2, (True, None, False)), (3, (True, 0, False))]
)
def test_older_config_keeps_the_settings_that_it_was_trained_with(encoder_directories, tmp_path, version, expected):
    MultipleChoiceScorer(encoder_directories["distilbert"], {"layout": "shared"}).save(tmp_path)
    content = json.loads((tmp_path / "karna_config.json").read_text())
    later_names = ["frame_passage", "dropout", "resolve_references"]
    for name in later_names[version - 1 :]:
        del content["head_settings"][name]
    (tmp_path / "karna_config.json").write_text(json.dumps(content | {"format_version": version}))
    settings = MultipleChoiceScorer(tmp_path).processor.settings
    assert tuple(getattr(settings, name) for name in later_names) == expected


@pytest.mark.parametrize("uses_knowledge", [False, True])
def test_older_config_keeps_its_phrases_before_the_question(encoder_directories, tmp_path, uses_knowledge):
    MultipleChoiceScorer(encoder_directories["distilbert"]).save(tmp_path)
    content = json.loads((tmp_path / "karna_config.json").read_text())
    del content["head_settings"]["trailing_phrases"]
    content |= {"format_version": 5, "uses_knowledge": uses_knowledge}
    (tmp_path / "karna_config.json").write_text(json.dumps(content))
    assert MultipleChoiceScorer(tmp_path).processor.settings.trailing_phrases != uses_knowledge


def test_deberta_v3_trains_from_a_sentencepiece_file(rows, tmp_path):
    (model_directory := tmp_path / "deberta").mkdir()
    special_tokens = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    special_ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(row["context"] for row in rows),
        model_prefix=model_directory / "spm",
        vocab_size=64,
        minloglevel=2,
        **special_tokens | special_ids,
    )
    (model_directory / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    relative_positions = {"relative_attention": True, "position_biased_input": False, "pos_att_type": ["p2c", "c2p"]}
    config = transformers.DebertaV2Config(vocab_size=80, pooler_hidden_size=16, **TINY_SIZES | relative_positions)
    transformers.DebertaV2Model(config).save_pretrained(model_directory)
    trainer = create_trainer(model_directory, tmp_path / "output", rows, rows, max_steps=20, learning_rate=0.01)
    initial_loss = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < initial_loss
    assert len(trainer.scorer.processor.tokenizer) >= 64
