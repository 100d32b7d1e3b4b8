"""Read the stories that narrative rules are mined from."""

import re
from pathlib import Path

from karna.errors import KarnaError
from karna.rules.elements import Sentences
from karna.utils.delimited import normalize_column_name, normalize_whitespace, read_delimited
from karna.utils.files import read_bytes

MAX_STORY_LENGTH = 20_000
_SENTENCE_COLUMN_PATTERN = re.compile(r"sentence(\d+)")
_MARKDOWN_FENCE_PATTERN = re.compile(r"(`{3,}|~{3,}) *\w*")


def read_stories(path: Path) -> list[Sentences]:
    """Read a table with one story per row.

    Args:
        path: A CSV or TSV file with the columns `sentence1`, `sentence2` and so on. Other columns are ignored.

    Returns:
        The nonempty sentences of each story. A row without sentences, or with only a Markdown fence, is skipped.

    Raises:
        KarnaError: If the sentence columns are missing, a row is malformed, or no story has two sentences.
    """
    rows = read_delimited(read_bytes(path), path, lambda name: bool(_SENTENCE_COLUMN_PATTERN.fullmatch(name)))
    _, header = next(rows, (0, []))
    column_indices = _find_sentence_columns(header, path)
    stories = []
    for row_number, cells in rows:
        if any(cells[len(header) :]):
            raise KarnaError(
                f"{path}, row {row_number}: {len(cells)} cells, but the header has {len(header)}. "
                "Put quotes around a sentence that contains the delimiter."
            )
        sentences = [cells[index] for index in column_indices if index < len(cells)]
        story = tuple(normalize_whitespace(sentence) for sentence in sentences if sentence)
        if (story_length := sum(map(len, story))) > MAX_STORY_LENGTH:
            raise KarnaError(
                f"{path}, row {row_number}: the story has {story_length:,} characters, and the limit is "
                f"{MAX_STORY_LENGTH:,}. Split it into several rows."
            )
        if story and not _MARKDOWN_FENCE_PATTERN.fullmatch("".join(story)):
            stories.append(story)
    if not any(len(story) > 1 for story in stories):
        raise KarnaError(f"{path}: no story has two or more sentences. Check that it is the right file.")
    return stories


def _find_sentence_columns(header: list[str], path: Path) -> list[int]:
    """Return the indices of the sentence columns, in the order of their numbers."""
    indices_by_number: dict[int, int] = {}
    for index, column_name in enumerate(header):
        if match := _SENTENCE_COLUMN_PATTERN.fullmatch(normalize_column_name(column_name)):
            if (number := int(match[1])) in indices_by_number:
                raise KarnaError(f"{path}: two columns are named sentence{number}. Rename or remove one.")
            indices_by_number[number] = index
    if len(indices_by_number) < 2:
        raise KarnaError(f"{path}: its columns are {header}. Name the sentences sentence1, sentence2 and so on.")
    return [indices_by_number[number] for number in sorted(indices_by_number)]
