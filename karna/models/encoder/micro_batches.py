"""Collate encoded questions into micro-batches with a bounded number of tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, NotRequired, TypedDict

import numpy as np
import torch

from karna.models.encoder.architecture import PositionEncoding
from karna.models.encoder.encoder_settings import EncoderSettings
from karna.models.encoder.reference import ReferenceInputs, collate_reference
from karna.models.encoder.tokenization import PairTemplate, TokenSequence
from karna.models.encoder.unpadded import UnpaddedInputs, collate_unpadded
from karna.models.packing import PrefixGroup, Segment
from karna.utils.iteration import group_indices_by_key, iter_chunks

Implementation = Literal["padded", "reference", "unpadded"]
_SPLIT_FACTOR = 4
_NO_TOKENS = np.zeros(0, np.int32)


class EncoderFeatures(TypedDict):
    """One encoded question. A choice's logit is a weighted mean over the windows and the parts of `suffixes`."""

    windows: list[np.ndarray]
    window_weights: np.ndarray
    suffixes: list[list[TokenSequence]]
    """Per part and choice: the question, answer and phrases. Only a very long answer has several parts."""
    canonical_indices: list[int]
    """Per choice, the first choice with the same tokens, whose logit it takes so that the two tie exactly."""
    evidence: list[list[str]]
    applied_settings: list[str]
    truncated: NotRequired[bool]


class MicroBatch(TypedDict):
    """The inputs of one call of the model, and how its logits add to the batch's."""

    model_inputs: dict[str, torch.Tensor]
    logit_indices: torch.Tensor
    logit_weights: torch.Tensor
    reference_inputs: NotRequired[ReferenceInputs]
    unpadded_inputs: NotRequired[UnpaddedInputs]


def get_encoded_ids(micro_batch: MicroBatch) -> torch.Tensor:
    """Return the token ids that the encoder reads."""
    if "unpadded_inputs" in micro_batch:
        return micro_batch["unpadded_inputs"]["input_ids"]
    if "reference_inputs" in micro_batch:
        return micro_batch["reference_inputs"]["rows"]["input_ids"]
    return micro_batch["model_inputs"]["input_ids"]


class _View(NamedTuple):
    """One window with consecutive choices of a question: one row of the model's logits."""

    window: np.ndarray
    suffixes: list[TokenSequence]
    first_logit_index: int
    weight: float


@dataclass(frozen=True)
class MicroBatchCollator:
    """Builds the micro-batches of one layout and implementation."""

    settings: EncoderSettings
    template: PairTemplate
    positions: PositionEncoding
    implementation: Implementation
    max_length: int
    max_token_count: int
    pad_token_id: int
    pads_left: bool

    def __call__(self, features: Sequence[EncoderFeatures], max_choice_count: int) -> list[MicroBatch]:
        view_runs = self._plan_views(features, max_choice_count, self.max_token_count)
        if len(view_runs) > 1:  # training recomputes micro-batches of any size, so small ones only save memory
            view_runs = self._plan_views(features, max_choice_count, self.max_token_count // _SPLIT_FACTOR)
        return [self._collate_views(views) for views in view_runs]

    def _plan_views(
        self, features: Sequence[EncoderFeatures], max_choice_count: int, max_token_count: int
    ) -> list[list[_View]]:
        views = list(self._iter_views(features, max_choice_count, max_token_count))
        if self._is_shared:
            window_groups = group_indices_by_key(view.window.tobytes() for view in views)
            views = [views[index] for indices in window_groups for index in indices]
        return list(self._split_views(views, max_token_count))

    @property
    def _is_shared(self) -> bool:
        return self.settings.layout == "shared"

    def _iter_views(
        self, features: Sequence[EncoderFeatures], max_choice_count: int, max_token_count: int
    ) -> Iterator[_View]:
        for question_index, question in enumerate(features):
            part_weights = question["window_weights"] / len(question["suffixes"])
            for suffixes in question["suffixes"]:
                sequence_length = max(len(suffix.input_ids) for suffix in suffixes)
                sequence_length += 0 if self._is_shared else len(question["windows"][0])
                logit_index = question_index * max_choice_count
                for chunk in iter_chunks(suffixes, max(max_token_count // sequence_length, 1)):
                    for window, weight in zip(question["windows"], part_weights):
                        yield _View(window, chunk, logit_index, weight)
                    logit_index += len(chunk)

    def _split_views(self, views: Sequence[_View], max_token_count: int) -> Iterator[list[_View]]:
        """Yield runs of views within `max_token_count`, both as they are and padded to `[views, choices, tokens]`."""
        run: list[_View] = []
        token_count = choice_count = padded_length = 0
        for view in views:
            lengths = [
                len(suffix.input_ids) + (0 if self._is_shared else len(view.window)) for suffix in view.suffixes
            ]
            is_new_prefix = self._is_shared and not (run and np.array_equal(run[-1].window, view.window))
            view_length = 1 if self.implementation == "unpadded" else max(lengths)
            token_count += sum(lengths) + is_new_prefix * len(view.window)
            choice_count, padded_length = max(choice_count, len(lengths)), max(padded_length, view_length)
            if run and max(token_count, (len(run) + 1) * choice_count * padded_length) > max_token_count:
                yield run
                run = []
                token_count = sum(lengths) + self._is_shared * len(view.window)
                choice_count, padded_length = len(lengths), view_length
            run.append(view)
        yield run

    def _collate_views(self, views: Sequence[_View]) -> MicroBatch:
        sequences = [
            suffix if self._is_shared else self.template.insert_passage(suffix, view.window)
            for view in views
            for suffix in view.suffixes
        ]
        choice_counts = np.array([len(view.suffixes) for view in views])
        is_choice = np.arange(choice_counts.max()) < choice_counts[:, None]
        choice_indices = np.arange(choice_counts.max()) * is_choice  # a padded choice repeats the first
        sequence_indices = (choice_counts.cumsum() - choice_counts)[:, None] + choice_indices
        micro_batch = MicroBatch(
            model_inputs=self._pad_sequences(sequences, sequence_indices),
            logit_indices=torch.tensor([[view.first_logit_index] for view in views])
            + torch.from_numpy(choice_indices),
            logit_weights=torch.tensor([[view.weight] for view in views]) * torch.from_numpy(is_choice),
        )
        if self.implementation == "unpadded":
            groups = self._group_shared(views) if self._is_shared else list(map(self._group_joint, sequences))
            micro_batch["unpadded_inputs"] = collate_unpadded(groups, sequence_indices.flatten())
        elif self.implementation == "reference":
            suffix_mask = micro_batch["model_inputs"]["attention_mask"].flatten(0, 1)
            micro_batch["reference_inputs"] = collate_reference(
                self._group_shared(views),
                sequence_indices.flatten(),
                suffix_mask,
                2 * self.max_length,
                self.pad_token_id,
            )
        return micro_batch

    def _pad_sequences(self, sequences: Sequence[TokenSequence], indices: np.ndarray) -> dict[str, torch.Tensor]:
        """Return the stock classes' inputs, with shape `[*indices.shape, tokens]`."""
        if self.implementation == "unpadded":  # the classifier reads only `[CLS]`
            return {"input_ids": torch.full((*indices.shape, 1), self.template.start_ids[0])}
        lengths = np.array([len(sequence.input_ids) for sequence in sequences])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        if self.pads_left and not self._is_shared:
            is_token = is_token[:, ::-1]
        input_ids = np.full(is_token.shape, self.pad_token_id, np.int64)
        token_type_ids = np.zeros_like(input_ids)
        input_ids[is_token], token_type_ids[is_token] = map(np.concatenate, zip(*sequences))
        arrays = {"input_ids": input_ids, "attention_mask": is_token.astype(np.int64)}
        if token_type_ids.any():
            arrays["token_type_ids"] = token_type_ids
        return {name: torch.from_numpy(array[indices]) for name, array in arrays.items()}

    def _group_joint(self, sequence: TokenSequence) -> PrefixGroup:
        position_ids = np.arange(len(sequence.input_ids)) + self.positions.offset
        return PrefixGroup(Segment(_NO_TOKENS, _NO_TOKENS, _NO_TOKENS), [Segment(*sequence, position_ids)])

    def _group_shared(self, views: Sequence[_View]) -> list[PrefixGroup]:
        """Return a group for each run of views with the same window."""
        groups = []
        for indices in group_indices_by_key(view.window.tobytes() for view in views):
            prefix_ids = views[indices[0]].window
            first_position = self.positions.offset + 1
            if self.settings.frame_passage and len(prefix_ids):
                prefix_ids = np.concatenate([self.template.start_ids, prefix_ids, self.template.end_ids])
                first_position -= 1
            group = PrefixGroup(
                Segment(prefix_ids, np.zeros_like(prefix_ids), np.arange(len(prefix_ids)) + first_position)
            )
            for suffix in (suffix for index in indices for suffix in views[index].suffixes):
                position_ids = np.arange(len(suffix.input_ids)) + (first_position + len(prefix_ids) - 1)
                if self.positions.is_absolute:  # pretraining always has `[CLS]` at the first position
                    position_ids[0] = self.positions.offset
                group.suffixes.append(Segment(*suffix, position_ids))
            groups.append(group)
        return groups
