"""What the columns of a table hold."""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Column:
    """A column of numbers, or of categories if it has ``levels``."""

    name: Hashable
    levels: tuple[Any, ...] | None = None  # strings, numbers or booleans, as the table has them
    ordered: bool = False  # whether the order of the levels means something
    unit: str = ""  # that its cells were written with, as in "70 kg"

    @property
    def is_category(self) -> bool:
        return self.levels is not None

    def code(self, value: Any) -> int | None:
        """The index of the level that ``value`` stands for, whichever type a table stores it in.

        >>> Column("arm", levels=(1, 2)).code("2"), Column("ok", (False, True)).code("TRUE")
        (1, 1)
        """
        label = as_label(value)
        if (code := self._codes.get(label)) is not None:
            return code
        if is_word(label):
            return self._codes_by_word.get(folded(label))
        # The texts 7 and 007 are two labels, but the number 7 may be either.
        code = self._codes_by_number.get(_as_number(label))
        both_text = code is not None and isinstance(value, str) and self._is_text(code)
        return None if both_text else code

    def _is_text(self, code: int) -> bool:
        return isinstance((self.levels or ())[code], str)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {as_label(level): code for code, level in enumerate(self.levels or ())}

    @cached_property
    def _codes_by_word(self) -> dict[str, int]:
        return {folded(label): code for label, code in self._codes.items() if is_word(label)}

    @cached_property
    def _codes_by_number(self) -> dict[float | str, int]:
        return {_as_number(label): code for label, code in self._codes.items()}


@dataclass(frozen=True)
class Schema:
    """The columns that were read from a table, which is enough to read another in the same way."""

    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()  # what was skipped or assumed
    bounds: bool = False  # whether a cell such as "<0.5" is read as a range, or else refused

    @classmethod
    def of_numbers(cls, names: Iterable[Hashable]) -> "Schema":
        return cls(tuple(map(Column, names)))

    @cached_property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def numbers(self) -> list[int]:
        """The positions of the columns that are not categories."""
        return [i for i, column in enumerate(self.columns) if not column.is_category]


def merged(schemas: Sequence[Schema]) -> Schema:
    """One that has every column and every level of these."""
    columns: dict[Hashable, Column] = {}
    for column in (column for schema in schemas for column in schema.columns):
        known = columns.setdefault(column.name, column)
        if new := [level for level in column.levels or () if known.code(level) is None]:
            columns[column.name] = replace(known, levels=(*(known.levels or ()), *new))
    return Schema(tuple(columns.values()), bounds=any(schema.bounds for schema in schemas))


def as_label(value: Any) -> str:
    """A cell as text to compare: without padding, and in one form of accents and of truth."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = unicodedata.normalize("NFC", str(value).strip())
    return text.lower() if text.lower() in ("true", "false") else text


def folded(label: str) -> str:
    """Without the slips of typing: letter case, full-width letters, and a last full stop."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def is_word(label: str) -> bool:
    """Whether its letter case means nothing, as it does in a grade or a genotype like AaBb."""
    plain = label.islower() or label.isupper() or label[1:].islower()
    return plain and sum(map(str.isalpha, label)) > 2 and label not in ("true", "false")


def _as_number(label: str) -> float | str:
    try:
        return float({"true": "1", "false": "0"}.get(label, label))
    except ValueError:
        return label
