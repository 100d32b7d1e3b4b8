"""MCTest's TSV: per line an id, properties, a story, and four questions with four choices each."""

import re
from collections.abc import Iterator
from pathlib import Path

from karna.errors import KarnaError
from karna.tables.table import Record
from karna.utils.delimited import read_grid
from karna.utils.iteration import iter_chunks

LABEL_SUFFIX = ".ans"
_QUESTION_COUNT, _CELLS_PER_QUESTION = 4, 5
_FIRST_LINE_PATTERN = re.compile(rb"(?:[^\t\n]*\t){3}(?:(?:one|multiple):(?:[^\t\n]*\t){5}){3}(?:one|multiple):")


def is_mctest(content: bytes) -> bool:
    """Return whether a file begins with a story in MCTest's layout."""
    return _FIRST_LINE_PATTERN.match(content) is not None


def read_mctest_records(content: bytes, path: Path, split: str, with_labels: bool) -> Iterator[Record]:
    """Yield a record in karna's columns for each question. The labels are in a second file, `NAME.ans`."""
    for row_number, raw_cells in read_grid(content, path, lambda _: False):
        location = f"{path}, row {row_number}"
        cells = [re.sub(r"(\\newline|\\tab)+", " ", cell).strip() for cell in raw_cells if cell]
        if len(cells) != 3 + _QUESTION_COUNT * _CELLS_PER_QUESTION:
            raise KarnaError(f"{location}: {len(cells)} cells, but a story of MCTest has 23. Copy the file again.")
        for index, (typed_question, *choices) in enumerate(iter_chunks(cells[3:], _CELLS_PER_QUESTION)):
            question_type, _, question = typed_question.partition(":")
            texts = {"context": cells[2], "question": question.strip(), "choices": choices}
            yield Record(location, {"id": f"{cells[0]}/{index}", **texts, "question_type": question_type})
