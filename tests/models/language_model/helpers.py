"""Tiny language models, and a plain computation of the log-likelihoods that the head must reproduce."""

import string

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from karna.models.scorer import MultipleChoiceScorer

CHAT_TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{{ '\n' }}{% endif %}"
)
CAUSAL_SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "intermediate_size": 32,
    "moe_intermediate_size": 8,
    "shared_expert_intermediate_size": 8,
    "initializer_range": 0.3,
    "max_position_embeddings": 1024,
    "pad_token_id": 0,
    "bos_token_id": 0,
}
T5_SIZES = {"d_model": 16, "d_kv": 32, "d_ff": 32, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0}
OPTIONS_BY_MODEL_TYPE = {
    "t5": T5_SIZES | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
    "mt5": T5_SIZES | {"feed_forward_proj": "relu"},
    "umt5": T5_SIZES,
    "bart": {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.3}
    | {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "encoder_attention_heads": 2, "decoder_attention_heads": 2},
    "qwen2_moe": CAUSAL_SIZES | {"num_experts": 4},
    "qwen3_moe": CAUSAL_SIZES | {"num_experts": 8},
}


def create_language_model(model_type, **options):
    """Return a tiny random language model and its tokenizer."""
    config = transformers.AutoConfig.for_model(
        model_type, **OPTIONS_BY_MODEL_TYPE.get(model_type, CAUSAL_SIZES) | {"vocab_size": 260} | options
    )
    torch.manual_seed(0)
    if config.is_encoder_decoder:
        tokens = ["<pad>", "</s>", "<unk>", "\N{LOWER ONE EIGHTH BLOCK}", *string.printable.strip()]
        tokenizer = transformers.T5Tokenizer(vocab=[(token, -1.0) for token in tokens], extra_ids=0)
        return transformers.AutoModelForSeq2SeqLM.from_config(config).eval(), tokenizer
    tokens = ["<|endoftext|>", *sorted(ByteLevel.alphabet())]
    tokenizer = transformers.GPT2Tokenizer(vocab={token: index for index, token in enumerate(tokens)}, merges=[])
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|start|>"]})
    return transformers.AutoModelForCausalLM.from_config(config).eval(), tokenizer


def create_scorer(model_type, **head_settings):
    model, tokenizer = create_language_model(model_type)
    tokenizer.chat_template = CHAT_TEMPLATE if head_settings.get("chat_template") else None
    return MultipleChoiceScorer(model, head_settings, tokenizer, require_trained=True)


def compute_log_likelihood(model, tokenizer, prompt, answer):
    """Score one answer with one call of the stock model."""
    input_ids = tokenizer(prompt, return_tensors="pt").input_ids
    if model.config.is_encoder_decoder:
        labels = tokenizer(answer, return_tensors="pt").input_ids
        logits = model(input_ids=input_ids, labels=labels).logits
    else:
        whole_ids = tokenizer(prompt + answer, return_tensors="pt").input_ids
        labels = whole_ids[:, input_ids.shape[1] :]
        logits = model(whole_ids).logits[:, input_ids.shape[1] - 1 : -1]
    return logits.log_softmax(-1).gather(2, labels[..., None]).sum()
