"""Markdown in which a user's text stays text."""

import re
from collections.abc import Iterable, Sequence

_SPECIAL_CHARACTER = re.compile(r"[\\|<>*_`\[\]$&~]")


def escape_markdown(value: object) -> str:
    """Return `value` as one line that contains no markup."""
    return _SPECIAL_CHARACTER.sub(r"\\\g<0>", " ".join(str(value).split()))


def format_markdown_table(cell_rows: Iterable[Sequence[object]]) -> str:
    """Return a pipe table whose header is the first of `cell_rows`."""
    header, *rows = (list(map(escape_markdown, cells)) for cells in cell_rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])
