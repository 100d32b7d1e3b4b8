"""Split names, slices such as `train[:200]`, and the held-out split."""

import random
import re
from collections.abc import Collection, Sequence
from itertools import chain

from karna.errors import KarnaError, validate_names
from karna.schema import Row, get_passage_key
from karna.utils.iteration import group_indices_by_key

SPLITS_BY_WORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    "test": "test",
    "trial": "trial",
}
_SLICE_PATTERN = re.compile(r"\[(-?\d+%?)?:(-?\d+%?)?\]")


def find_split_word(file_name: str) -> str | None:
    """Return the split that the last split word in `file_name` names, if any."""
    words = [word for word in re.findall("[a-z]+", file_name.lower()) if word in SPLITS_BY_WORD]
    return SPLITS_BY_WORD[words[-1]] if words else None


def get_split_name(split: str | None) -> str:
    """Return `split` without its slice."""
    return str(split or "").partition("[")[0].strip()


def resolve_split_name(split: str | None, split_names: Collection[str]) -> str:
    """Return the one of `split_names` that `split` selects. The default is the only split, else `validation`."""
    name = get_split_name(split) or (next(iter(split_names)) if len(split_names) == 1 else "validation")
    validate_names([name], split_names, "split")
    return name


def slice_rows(rows: list[Row], split: str | None) -> list[Row]:
    """Apply the slice in `split`, if any, whose bounds are row counts or percentages as in `datasets`."""
    _, bracket, bounds = str(split or "").replace(" ", "").partition("[")
    if not bracket:
        return rows
    if not (match := _SLICE_PATTERN.fullmatch(bracket + bounds)):
        raise KarnaError(f"split={split!r} has an invalid slice. Write it as 'train[:200]' or 'train[10%:20%]'.")
    start, stop = (_convert_bound(bound, len(rows)) for bound in match.groups())
    if not (selected_rows := rows[start:stop]):
        raise KarnaError(f"split={split!r} selects none of the {len(rows)} questions. Widen the slice.")
    return selected_rows


def split_by_passage(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Return the training rows and a held-out tenth of the passages, so that no passage is on both sides."""
    keys = list(map(get_passage_key, rows))
    distinct_keys = list(dict.fromkeys(keys))
    held_out_count = min(max(round(len(distinct_keys) / 10), 1), len(distinct_keys) - 1)
    held_out_keys = set(random.Random(0).sample(distinct_keys, held_out_count))
    train_rows = [row for row, key in zip(rows, keys) if key not in held_out_keys]
    held_out_rows = [row for row, key in zip(rows, keys) if key in held_out_keys]
    return train_rows, held_out_rows


def sample_passages(rows: Sequence[Row], size: int, seed: int) -> list[Row]:
    """Sample `size` questions, passage by passage. For one seed, a smaller sample is a subset of a larger one."""
    groups = group_indices_by_key(map(get_passage_key, rows))
    random.Random(seed).shuffle(groups)
    sampled_indices = list(chain.from_iterable(groups))[:size]
    return [rows[index] for index in sorted(sampled_indices)]


def _convert_bound(bound: str | None, row_count: int) -> int | None:
    if bound is None:
        return None
    return round(int(bound[:-1]) * row_count / 100) if bound.endswith("%") else int(bound)
