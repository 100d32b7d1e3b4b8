"""Collate encoded questions into micro-batches with a bounded number of tokens."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from karna.models.cpu_kernels import count_padding_tokens
from karna.models.language_model.prefix_tree import build_prefix_tree, count_common_tokens
from karna.models.language_model.t5 import T5Blocks, collate_blocks
from karna.utils.iteration import group_indices_by_key, iter_chunks

# A packed row ends beyond this length plus twice the prefix that the next row would repeat. Its attention is dense.
_ROW_LENGTH = 512
_MAX_DECODER_TREE_LENGTH = 512


class Prompt(NamedTuple):
    """The tokens before an answer, with one window of the passage."""

    input_ids: np.ndarray
    prefix_length: int
    """In `shared`, the number of leading tokens that an encoder reads without the others."""
    weight: float


class Answer(NamedTuple):
    """The tokens to score after a prompt, the index of the logit that they add to, and the factor for it."""

    prompt: Prompt
    target_ids: np.ndarray
    logit_index: int
    weight: float


class MicroBatch(TypedDict):
    """The inputs of one call of the model, and for each scored token how it adds to the batch's logits."""

    model_inputs: dict[str, torch.Tensor]
    state_indices: torch.Tensor
    """The flattened positions whose vocabulary logits are computed."""
    target_state_indices: torch.Tensor
    target_ids: torch.Tensor
    logit_indices: torch.Tensor
    logit_weights: torch.Tensor
    subtree_ends: NotRequired[torch.Tensor]
    prompt_indices: NotRequired[torch.Tensor]
    prompt_lengths: NotRequired[torch.Tensor]
    prefix_lengths: NotRequired[torch.Tensor]
    t5_blocks: NotRequired[T5Blocks]


def collate_causal(answers: Sequence[Answer], is_packed: bool, max_token_count: int) -> Iterator[MicroBatch]:
    """Yield rows that are prefix trees of several answers if `is_packed`, and else one answer each."""
    answers = sorted(answers, key=lambda answer: _get_causal_ids(answer).tobytes())
    rows: list[list[Answer]] = []
    row_lengths: list[int] = []
    previous_ids = np.zeros(0, np.int64)
    for answer in answers:
        input_ids = _get_causal_ids(answer)
        common_length = count_common_tokens(previous_ids, input_ids)
        if not (is_packed and rows) or row_lengths[-1] > _ROW_LENGTH + 3 * common_length - len(input_ids):
            rows.append([])
            row_lengths.append(common_length)
        rows[-1].append(answer)
        row_lengths[-1] += len(input_ids) - common_length
        previous_ids = input_ids
    order = sorted(range(len(rows)), key=row_lengths.__getitem__, reverse=True)
    while order:
        row_count = max(max_token_count // row_lengths[order[0]], 1)
        yield _collate_causal_rows([rows[index] for index in order[:row_count]], is_packed)
        order = order[row_count:]


def _get_causal_ids(answer: Answer) -> np.ndarray:
    return np.concatenate([answer.prompt.input_ids, answer.target_ids[:-1]])


def _collate_causal_rows(rows: Sequence[Sequence[Answer]], is_packed: bool) -> MicroBatch:
    trees = [build_prefix_tree(list(map(_get_causal_ids, row))) for row in rows]
    input_ids = _pad_arrays([tree.input_ids for tree in trees])
    paths = [path + index * input_ids.shape[1] for index, tree in enumerate(trees) for path in tree.paths]
    # Under causal attention, padding at the end of a row needs no mask.
    micro_batch = _collate_targets({"input_ids": input_ids}, [answer for row in rows for answer in row], paths)
    if is_packed:
        micro_batch["model_inputs"]["position_ids"] = _pad_arrays([tree.position_ids for tree in trees])
        micro_batch["subtree_ends"] = _pad_arrays([tree.subtree_ends for tree in trees])
    return micro_batch


def collate_text_to_text(
    answers: Sequence[Answer], start_id: int, uses_t5_blocks: bool, max_token_count: int
) -> Iterator[MicroBatch]:
    """Yield micro-batches in which each prompt is encoded once for all its answers."""
    groups: list[list[Answer]] = []
    for indices in group_indices_by_key(answer.prompt.input_ids.tobytes() for answer in answers):
        chunk_size = max(_MAX_DECODER_TREE_LENGTH // max(len(answers[index].target_ids) for index in indices), 1)
        groups += iter_chunks((answers[index] for index in indices), chunk_size)
    groups.sort(key=lambda group: group[0].prompt.input_ids.tobytes())
    collate = _collate_t5 if uses_t5_blocks else _collate_padded
    run: list[list[Answer]] = []
    token_count = 0
    for group in groups:
        prompt = group[0].prompt
        common_length = count_common_tokens(run[-1][0].prompt.input_ids, prompt.input_ids) if run else 0
        is_prefix_shared = uses_t5_blocks and 0 < prompt.prefix_length <= common_length
        group_length = len(prompt.input_ids) + sum(len(answer.target_ids) for answer in group)
        if run and token_count + group_length > max_token_count * (2 if is_prefix_shared else 1):
            yield collate(run, start_id)
            run, token_count, is_prefix_shared = [], 0, False
        run.append(group)
        token_count += group_length - is_prefix_shared * prompt.prefix_length
    yield collate(run, start_id)


def _collate_padded(groups: Sequence[Sequence[Answer]], start_id: int) -> MicroBatch:
    answers = [answer for group in groups for answer in group]
    prompts = [group[0].prompt for group in groups]
    decoder_ids = _pad_arrays([np.append(start_id, answer.target_ids[:-1]) for answer in answers])
    paths = [np.arange(len(answer.target_ids)) + index * decoder_ids.shape[1] for index, answer in enumerate(answers)]
    model_inputs = {"input_ids": _pad_arrays([prompt.input_ids for prompt in prompts])}
    micro_batch = _collate_targets(model_inputs | {"decoder_input_ids": decoder_ids}, answers, paths)
    micro_batch["prompt_indices"] = torch.arange(len(groups)).repeat_interleave(torch.tensor(list(map(len, groups))))
    micro_batch["prompt_lengths"] = torch.tensor([len(prompt.input_ids) for prompt in prompts])
    if any(prompt.prefix_length for prompt in prompts):
        micro_batch["prefix_lengths"] = torch.tensor([prompt.prefix_length for prompt in prompts])
    return micro_batch


def _collate_t5(groups: Sequence[Sequence[Answer]], start_id: int) -> MicroBatch:
    trees = [build_prefix_tree([np.append(start_id, answer.target_ids[:-1]) for answer in group]) for group in groups]
    prompts = [np.split(group[0].prompt.input_ids, [group[0].prompt.prefix_length]) for group in groups]
    model_inputs, blocks = collate_blocks(prompts, trees)
    tree_starts = np.cumsum([0, *(len(tree.input_ids) for tree in trees)])
    paths = [path + start for tree, start in zip(trees, tree_starts) for path in tree.paths]
    micro_batch = _collate_targets(model_inputs, [answer for group in groups for answer in group], paths)
    micro_batch["t5_blocks"] = blocks
    return micro_batch


def _collate_targets(
    model_inputs: dict[str, torch.Tensor], answers: Sequence[Answer], paths: Sequence[np.ndarray]
) -> MicroBatch:
    """Each path holds flattened positions, and ends with those that predict its answer's tokens."""
    lengths = [len(answer.target_ids) for answer in answers]
    positions = np.concatenate([path[-length:] for path, length in zip(paths, lengths)])
    state_indices, target_state_indices = np.unique(positions, return_inverse=True)
    return MicroBatch(
        model_inputs=model_inputs,
        state_indices=torch.from_numpy(state_indices),
        target_state_indices=torch.from_numpy(target_state_indices),
        target_ids=torch.from_numpy(np.concatenate([answer.target_ids for answer in answers], dtype=np.int64)),
        logit_indices=torch.from_numpy(np.repeat([answer.logit_index for answer in answers], lengths)),
        logit_weights=torch.from_numpy(np.repeat([answer.weight for answer in answers], lengths)).float(),
    )


def _pad_arrays(arrays: Sequence[np.ndarray]) -> torch.Tensor:
    rows = pad_sequence([torch.tensor(array, dtype=torch.int64) for array in arrays], batch_first=True)
    return pad(rows, (0, count_padding_tokens(rows.shape[1])))
