"""The reference implementation of `shared`: packed rows and a 4-D mask through the architecture's own `forward`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
import torch
from torch.nn.functional import pad
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from karna.errors import KarnaError
from karna.models.packing import PackedRows, PrefixGroup, build_attention_mask, convert_to_additive_mask, pack_rows


class ReferenceInputs(TypedDict):
    """Packed rows, and for each token of the model's padded suffixes its index in the flattened rows."""

    rows: PackedRows
    token_indices: torch.Tensor


def collate_reference(
    groups: Sequence[PrefixGroup],
    suffix_indices: np.ndarray,
    suffix_mask: torch.Tensor,
    max_row_length: int,
    pad_token_id: int,
) -> ReferenceInputs:
    """Pack `groups` into rows.

    Args:
        groups: The prefixes with their suffixes.
        suffix_indices: For each sequence that the model scores, its suffix, numbered across all groups.
        suffix_mask: The attention mask of those sequences, with shape `[sequences, tokens]`.
        max_row_length: The most tokens in a row.
        pad_token_id: Fills the end of a row.
    """
    rows, suffix_starts = pack_rows(groups, max_row_length, pad_token_id)
    token_indices = torch.from_numpy(suffix_starts[suffix_indices])[:, None] + torch.arange(suffix_mask.shape[1])
    out_of_range_index = rows["input_ids"].numel()
    return ReferenceInputs(rows=rows, token_indices=token_indices.masked_fill(suffix_mask == 0, out_of_range_index))


def encode_reference(
    encoder: PreTrainedModel,
    forward: Callable[..., Any],
    inputs: ReferenceInputs,
    input_ids: torch.Tensor | None = None,
    **options: Any,
) -> BaseModelOutput:
    """Encode the suffixes `input_ids` after their prefixes, with `forward`, the encoder's own.

    Returns:
        Hidden states that are aligned with `input_ids`. Any attentions are those of the packed rows.
    """
    if input_ids is None:
        raise KarnaError("The `shared` layout needs input_ids, but the model passed inputs_embeds. Use layout joint.")
    rows, token_indices = inputs["rows"], inputs["token_indices"]
    # A subclass may have changed the ids. Padding tokens go to one extra index, which is then dropped.
    packed_ids = pad(rows["input_ids"].flatten(), (0, 1)).scatter(0, token_indices.flatten(), input_ids.flatten())
    options |= {"position_ids": rows["position_ids"], "attention_mask": _build_additive_mask(encoder, rows)}
    if options.get("token_type_ids") is not None:
        options["token_type_ids"] = rows["token_type_ids"]
    output = forward(input_ids=packed_ids[:-1].view_as(rows["input_ids"]), **options | {"return_dict": True})

    def unpack_states(states: torch.Tensor) -> torch.Tensor:
        flat_states = pad(states.flatten(0, 1), (0, 0, 0, 1))
        return flat_states.index_select(0, token_indices.flatten()).unflatten(0, token_indices.shape)

    return replace(
        output,
        last_hidden_state=unpack_states(output.last_hidden_state),
        hidden_states=output.hidden_states and tuple(map(unpack_states, output.hidden_states)),
    )


def _build_additive_mask(encoder: PreTrainedModel, rows: PackedRows) -> torch.Tensor | dict[str, torch.Tensor]:
    """Return the additive mask of `rows`, in the dtype of the queries."""
    device_type = rows["input_ids"].device.type
    is_autocast = torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)
    dtype = torch.get_autocast_dtype(device_type) if is_autocast else encoder.dtype
    mask = convert_to_additive_mask(build_attention_mask(rows), dtype)
    if "sliding_attention" not in getattr(encoder.config, "layer_types", ()):
        return mask
    distances = (rows["position_ids"][:, None, :, None] - rows["position_ids"][:, None, None, :]).abs()
    sliding_mask = mask.masked_fill(distances > encoder.config.sliding_window, -torch.inf)
    return {"full_attention": mask, "sliding_attention": sliding_mask}
