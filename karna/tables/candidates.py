"""The state of a column mapping while it is being inferred: assigned columns, unused columns and conflicts."""

import json
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence

from karna.errors import KarnaError, validate_names
from karna.schema import COLUMNS
from karna.tables import names
from karna.tables.cells import is_blank, parse_container
from karna.tables.choices import Choices
from karna.tables.profiles import ColumnProfile, is_prose, join_texts, list_texts
from karna.tables.table import Record, Table

ColumnMapping = Mapping[str, str | Sequence[str] | None]
FILL_DOWN = "fill_down"


class CandidateMapping:
    """A mapping from roles, such as "context", to the columns that hold them.

    Inference does not stop at the first conflict. It records the conflict and its best guess, so that one error can
    print a complete `columns=`.

    Args:
        records: The table's records.
        columns: The table's column names.
        overrides: The user's `columns=`. Those roles are never inferred.
        table: The table, for its name and its `ClassLabel` columns.
    """

    def __init__(self, records: Sequence[Record], columns: list[str], overrides: ColumnMapping, table: Table) -> None:
        validate_names(overrides, (*COLUMNS, FILL_DOWN), "key in `columns`")
        self.records, self.columns, self.overrides, self.source = records, columns, overrides, table.source
        self.class_names = table.class_names
        self.choices: list[Choices] = []  # of each record, once they have been read
        self.roles = {role: list(map(self._find_column, list_names(value))) for role, value in overrides.items()}
        self.conflicts: list[str] = []
        self._profiles: dict[str, ColumnProfile] = {}

    def get_columns(self, *roles: str) -> list[str]:
        """Return the columns that are assigned to `roles`."""
        return [name for role in roles for name in self.roles.get(role, [])]

    def list_unused_columns(self) -> list[str]:
        """Return the columns that have no role."""
        used_columns = set(self.get_columns(*COLUMNS))
        return [name for name in self.columns if name not in used_columns]

    def list_unexplained_columns(self) -> list[str]:
        """Return the unused columns that have cells, and whose names do not rule them out as inputs."""
        return [
            name
            for name in self.list_unused_columns()
            if not names.is_answer_revealing(name)
            and names.get_standard_role(name) != "label"
            and not names.suggests_correctness(name)
            and self.get_profile(name).cells
        ]

    def get_profile(self, column: str) -> ColumnProfile:
        """Return the profile of `column`, which is computed once."""
        if column not in self._profiles:
            self._profiles[column] = ColumnProfile.from_records(self.records, column)
        return self._profiles[column]

    def list_profiles(self, role: str) -> list[ColumnProfile]:
        """Return the profile of each column of `role`."""
        return list(map(self.get_profile, self.get_columns(role)))

    def report_conflict(self, role: str, best_guess: Iterable[str], description: str) -> None:
        """Record why the mapping cannot be accepted, and the columns that the error proposes for `role`."""
        self.roles[role] = list(best_guess)
        self.conflicts.append(description)

    def report_unused_column(self, column: str, role: str) -> None:
        """Record that the cells of `column` fit `role`, although its name does not say so."""
        noun = "passage" if role == "context" else role
        fallback = json.dumps(self.get_columns(role), ensure_ascii=False)
        self.report_conflict(
            role, [column], f'Column {column!r} looks like the {noun}. If it is not, set "{role}" to {fallback}.'
        )

    def select_complementary(self, columns: Sequence[str]) -> list[str]:
        """Return the first column, and those that are filled only in other rows: one field under several names."""
        selected_columns = list(columns[:1])
        for column in columns[1:]:
            if self.get_profile(column).cells and self._is_complementary(column, selected_columns):
                selected_columns.append(column)
        return selected_columns

    def report_complementary_columns(self, role: str, is_candidate: Callable[[str], bool]) -> None:
        """Record each unknown column that is filled only where `role` is blank, as a misspelled key is."""
        assigned_columns = self.get_columns(role)
        if role in self.overrides or not any(self.get_profile(name).cells for name in assigned_columns):
            return
        for column in self.list_unexplained_columns():
            if (
                not names.is_metadata(column)
                and self._is_complementary(column, assigned_columns)
                and is_candidate(column)
            ):
                description = f"Column {column!r} is filled only in rows that have no {assigned_columns[0]!r}."
                self.report_conflict(role, [*self.get_columns(role), column], description)

    def is_redundant(self, column: str, counts_excerpts: bool = True) -> bool:
        """Return whether most cells of `column` repeat the assigned columns or, optionally, are part of them."""
        profile = self.get_profile(column)
        used_columns = self.get_columns("context", "question", "choices")
        redundant_count = 0
        for index, text in zip(profile.indices, profile.texts):
            used_texts = list_texts([parse_container(self.records[index].cells.get(name)) for name in used_columns])
            remainder = join_texts(self.records[index].cells[column])
            for used_text in filter(None, used_texts):
                remainder = remainder.replace(used_text, "", 1)
            is_concatenation = 2 * len(remainder) < len(text) and not is_prose(remainder.strip())
            redundant_count += (
                is_concatenation
                or self._contains_inputs(index, column)
                or (counts_excerpts and text in " ".join(used_texts))
            )
        return 2 * redundant_count > len(profile.texts)

    def raise_for_conflicts(self) -> None:
        """Raise a `KarnaError` that prints a `columns=` for the best guess, if there is any conflict."""
        if not self.conflicts:
            return
        proposal = {
            role: columns[0] if len(columns) == 1 else columns
            for role in (*COLUMNS, FILL_DOWN)
            if (columns := self.get_columns(role)) or role in self.overrides
        }
        mapping_text = json.dumps(proposal, ensure_ascii=False)
        raise KarnaError(
            f"{self.source}: {' '.join(self.conflicts)} The columns are {self.columns!r:.600}. Check this mapping, "
            f"and pass it to karna.load_dataset: columns={mapping_text} "
            f"(on the command line: --columns {shlex.quote(mapping_text)})."
        )

    def _contains_inputs(self, record_index: int, column: str) -> bool:
        """Return whether a cell contains its row's passage and question, as a formatted prompt does."""
        cells = self.records[record_index].cells
        inputs = [join_texts(list(map(cells.get, self.get_columns(role)))) for role in ("context", "question")]
        return all(text and text in join_texts(cells[column]) for text in inputs)

    def _is_complementary(self, column: str, other_columns: Sequence[str]) -> bool:
        filled_records = (record for record in self.records if not is_blank(record.cells.get(column)))
        return all(is_blank(record.cells.get(name)) for record in filled_records for name in other_columns)

    def _find_column(self, requested_name: str) -> str:
        if requested_name in self.columns:
            return requested_name
        compact_name = "".join(names.split_words(requested_name))
        matches = [name for name in self.columns if "".join(names.split_words(name)) == compact_name]
        if not matches:
            validate_names([requested_name], self.columns, f"column of {self.source}")
        return matches[0]


def list_names(value: str | Sequence[str] | None) -> list[str]:
    """Return one value of a `ColumnMapping` as a list of column names."""
    if isinstance(value, list | tuple):
        return list(map(str, value))
    return [] if value is None else [str(value)]
