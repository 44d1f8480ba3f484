"""What a column holds, counted a batch at a time, so that it is judged on all of its cells."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from covary.data.libraries.base import SHORT, OpenColumn, Storage
from covary.data.notation import Notation, Parsed

MOST_LEVELS = 10_000  # of a column that is asked for as a category
FEW_LEVELS = 20  # of a category whose labels are mostly numbers
_LOOK = 200  # cells that show whether a batch is all words


@dataclass
class Finding:
    """Some cells of one kind: how many, and the first of them."""

    count: int = 0
    place: int = 0  # its line or row
    cell: Any = None

    def add(self, rows: np.ndarray, cells: OpenColumn, places: Any) -> None:
        if len(rows):
            [cell] = cells.part(first := int(rows[0]), first + 1).first(1)
            self.merge(Finding(len(rows), int(places[first]), cell))

    def merge(self, later: "Finding", offset: int = 0) -> None:
        if not self.count:
            self.place, self.cell = later.place + offset, later.cell
        self.count += later.count


@dataclass
class Profile:
    """The counts for one column."""

    name: Hashable
    header: str | None  # the name as it was written, or None if the table has no header
    storage: Storage
    notation: Notation
    order: list[Any] | None = None  # the levels of an ordered categorical
    is_category: bool = False  # whether that is settled, whatever the cells are
    wants_labels: bool = False  # whether it may become one
    head_size: int = 1000
    count: int = 0
    numbers: int = 0
    words: int = 0  # the odd cells that do not resemble a number
    odd: Finding = field(default_factory=Finding)
    limits: Finding = field(default_factory=Finding)
    largest: float = 0  # in magnitude, of integers
    head: np.ndarray = field(default_factory=lambda: np.empty(0))  # the first numbers
    labels: Counter[Any] | None = field(default_factory=Counter)  # None once they are too many

    @property
    def mostly_numbers(self) -> bool:
        """Whether it is meant as numbers. Limits alone, as in <=20, 20-50, >50, are labels."""
        near = self.numbers + self.odd.count - self.words
        return near > 0 and near + self.limits.count >= self.words

    def add(self, cells: OpenColumn, places: Any = None) -> Parsed | None:
        """Count a batch in, and give its numbers if it has any. ``places`` are the rows' lines."""
        places = range(self.count, self.count + len(cells)) if places is None else places
        self.count += len(cells)
        has_labels = self.storage in ("text", "category", "boolean")
        if self.is_category or (has_labels and self._add_words(cells, places)):
            self._add_labels(cells, MOST_LEVELS if self.wants_labels else 0)
            return None
        parsed = self.notation.parse(cells)
        self.numbers += int(np.count_nonzero(np.isfinite(parsed.values)))
        self.words += parsed.words
        self.odd.add(parsed.odd, cells, places)
        if parsed.bounds:
            self.limits.add(np.flatnonzero(np.isfinite(parsed.bounds).any(0)), cells, places)
        if not len(self.head):
            self.head = parsed.values[: self.head_size].copy()
        if self.storage == "integer":
            self.largest = np.fmax.reduce(abs(parsed.values), initial=self.largest)
        if has_labels:
            numeric = self.mostly_numbers and self.storage == "text"
            few = numeric and not self.notation.identifier
            self._add_labels(cells, 2 * FEW_LEVELS if few else MOST_LEVELS)  # some spell "missing"
        return parsed

    def merge(self, later: "Profile") -> None:
        """Count in the rows that follow, which were profiled elsewhere."""
        self.odd.merge(later.odd, self.count)
        self.limits.merge(later.limits, self.count)
        self.head = self.head if len(self.head) else later.head
        self.count, self.largest = self.count + later.count, max(self.largest, later.largest)
        self.numbers, self.words = self.numbers + later.numbers, self.words + later.words
        self.order = self.order and list(dict.fromkeys([*self.order, *(later.order or ())]))
        both = self.labels is not None and later.labels is not None
        self.labels = self.labels + later.labels if both else None  # type: ignore[operator]

    def _add_words(self, cells: OpenColumn, places: Any) -> bool:
        """A batch in which a sample shows only words is not worth reading cell by cell."""
        if self.numbers or self.storage == "boolean":
            return False
        top = (cell for cell in cells.first(3) if isinstance(cell, str))
        if not any(map(self.notation.is_word, top)):
            return False
        rows = np.arange(0, len(cells), len(cells) // _LOOK + 1)
        codes, distinct = (cells if len(cells) < SHORT else cells.take(rows)).coded
        codes = codes[rows] if len(cells) < SHORT else codes
        words = np.zeros(len(distinct) + 1, bool)
        for code in set(codes.tolist()) - {-1}:
            words[code] = self.notation.is_word(distinct[code])
        if np.count_nonzero(words := words[codes]) <= 0.9 * np.count_nonzero(codes >= 0):
            return False
        present, first = len(cells) - int(np.count_nonzero(cells.nulls())), words.argmax()
        self.odd.merge(Finding(present, int(places[rows[first]]), distinct[codes[first]]))
        self.words += present
        return True

    def _add_labels(self, cells: OpenColumn, most: int) -> None:
        # The top of a long first batch mostly shows, at less cost, that there are too many.
        is_long = self.count == len(cells) > 2 * most and self.storage != "category"
        if not most or (is_long and len(set(map(str, cells.first(2 * most)))) > most):
            self.labels = None
        if self.labels is None:
            return
        codes, distinct = cells.coded
        counts = np.bincount(codes + np.intp(1), minlength=len(distinct) + 1).tolist()
        self.labels += Counter(dict(zip([None, *distinct], counts, strict=True)))
        if len(self.labels) > most:
            self.labels = None
