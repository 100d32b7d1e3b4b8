"""The language-model head against lm-evaluation-harness, and against transformers' `pipeline("decision")`.

pip install lm-eval
python benchmarks/language_model.py MODEL DATA [--passages 20] [--baselines lm-eval decision] [--batch_size 1]

All sides answer the questions of the same random validation passages in one process, with the same weights, dtype
and threads. lm-evaluation-harness gets karna's prompts, so the largest difference in log-likelihood is printed too.
"""

import argparse
import random
import time

import numpy as np
import transformers

import karna
from karna.cli.process import tune_for_tensors
from karna.models.language_model.prompts import PromptBuilder
from karna.utils.attributes import override_attributes
from karna.utils.iteration import group_indices_by_key


def create_harness_scorer(pipe, batch_size):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    processor = pipe.scorer.processor
    # The harness calls `tie_weights`, which in transformers 5 would replace Flan-T5's output layer by its embeddings.
    with override_attributes(pipe.model, tie_weights=lambda: None):
        harness = HFLM(pipe.model, tokenizer=processor.tokenizer, batch_size=batch_size, max_length=2048)
    builder = PromptBuilder(processor.settings, processor.tokenizer)

    def score_rows(rows):
        requests = []
        for row in rows:
            question, choice_indices = builder.parse_row(row)
            prompt, answers = builder.build_prompt(question), builder.build_answers(question)
            delimiter = "" if prompt[-1].isspace() else " "
            ending = processor.tokenizer.eos_token if processor.settings.score_eos else ""
            requests += [(prompt, delimiter + answers[index] + ending) for index in choice_indices]
        instances = [Instance("loglikelihood", {}, request, index) for index, request in enumerate(requests)]
        results = iter(harness.loglikelihood(instances, disable_tqdm=True))
        return [[next(results)[0] for _ in row["choices"]] for row in rows]

    return score_rows


def create_decision_scorer(pipe, batch_size):
    tokenizer = transformers.AutoTokenizer.from_pretrained(pipe.model.name_or_path)
    decide = transformers.pipeline("decision", model=pipe.model, tokenizer=tokenizer)

    def score_rows(rows):
        scores = []
        for row in rows:
            question = {"type": "choice", "instructions": row["question"], "criteria": dict.fromkeys(row["choices"])}
            answer = decide({"state": row["context"], "questions": {"answer": question}})["answer"]
            scores.append([answer["probabilities"][choice] for choice in row["choices"]])
        return scores

    return score_rows


def measure_scorer(name, score_rows, rows):
    score_rows([rows[0] | {"context": "A warm-up."}])
    start_time = time.perf_counter()
    scores = score_rows(rows)
    speed = len(rows) / (time.perf_counter() - start_time)
    accuracy = np.mean([np.argmax(row_scores) == row["label"] for row_scores, row in zip(scores, rows)])
    print(f"{name}: {speed:.2f} questions/s, accuracy {accuracy:.3f} on {len(rows)} questions", flush=True)
    return scores, speed


def main():
    baselines = {"lm-eval": create_harness_scorer, "decision": create_decision_scorer}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--passages", type=int, default=20)
    parser.add_argument("--baselines", nargs="*", choices=baselines, default=["lm-eval"])
    parser.add_argument("--batch_size", type=int, default=1, help="Of lm-evaluation-harness, whose default is 1.")
    options = parser.parse_args()
    tune_for_tensors()
    all_rows = karna.load_dataset(options.data, split="validation").to_list()
    groups = random.Random(0).sample(group_indices_by_key(row["context"] for row in all_rows), options.passages)
    rows = [all_rows[index] for indices in groups for index in indices]

    # A model object keeps its stock layers, so the baselines run it as transformers loaded it.
    config = transformers.AutoConfig.from_pretrained(options.model)
    auto_class = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    # An explicit normalization omits the default model's temperature.
    pipe = karna.pipeline(options.model, head_settings={"length_normalization": "tokens"}, bf16=False)
    stock_pipe = karna.pipeline(auto_class.from_pretrained(options.model, dtype=pipe.model.dtype).to(pipe.device))
    logits, speed = measure_scorer("karna", lambda rows: [answer.logits for answer in pipe(rows)], rows)
    for name in options.baselines:
        scores, baseline_speed = measure_scorer(name, baselines[name](stock_pipe, options.batch_size), rows)
        print(f"karna is {speed / baseline_speed:.2f} times as fast")
        if name == "lm-eval":  # it returns sums, which karna divides by their token counts
            features = pipe.scorer.processor.encode(rows)
            lengths = [row["answer_lengths"][index] for row in features for index in row["canonical_indices"]]
            difference = np.abs(np.concatenate(logits) * lengths - np.concatenate(scores)).max()
            print(f"largest difference in log-likelihood: {difference:.1e}")


if __name__ == "__main__":
    main()
