"""Suppression of what transformers prints while it loads or saves weights."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from transformers.utils.logging import set_tqdm_hook

# The second message is about Flan-T5's config, which a user cannot change. Its weights load correctly.
_HIDDEN_PATTERN = re.compile("LOAD REPORT|so we will NOT tie them")


@contextmanager
def hide_loading_reports() -> Iterator[None]:
    """Hide the table of missing weights, which the caller must check itself, and the bars other than downloads'."""
    logger = logging.getLogger("transformers.modeling_utils")

    def is_shown(record: logging.LogRecord) -> bool:
        return not _HIDDEN_PATTERN.search(str(record.msg)) or logger.isEnabledFor(logging.INFO)

    logger.addFilter(is_shown)
    previous_hook = set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous_hook)
        logger.removeFilter(is_shown)
