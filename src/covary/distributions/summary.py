"""Estimates with intervals, as a table that prints well."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from covary.distributions import notebook
from covary.errors import CovaryError
from covary.names import locate


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A row for each variable. Columns are attributes, and ``summary["sd"]`` works too.

    Iterating gives the rows as dicts, so ``DataFrame(list(summary))`` is a frame.

    >>> from covary import Gaussian
    >>> print(Gaussian([0, 10], sd=1).summary().high.round(2))
    [ 1.96 11.96]
    """

    variable: tuple[Hashable, ...]
    estimate: np.ndarray  # (..., d), like the next three
    sd: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float
    notes: tuple[str, ...] = ()

    FIELDS: ClassVar = ("variable", "estimate", "sd", "low", "high")

    def __getitem__(self, field: str) -> Any:
        return getattr(self, self.FIELDS[locate(self.FIELDS, field, "column")[0]])

    def __len__(self) -> int:
        return self.estimate.size

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for index in np.ndindex(self.estimate.shape):
            batch = {"batch": index[0] if len(index) == 2 else index[:-1]} if index[:-1] else {}
            numbers = {field: float(getattr(self, field)[index]) for field in self.FIELDS[1:]}
            yield {**batch, "variable": self.variable[index[-1]], **numbers}

    def cells(self, most: int = 200) -> list[list[str]]:
        """The header and the first rows as text, with the digits that each sd justifies."""
        labels = ["batch", "variable"] if self.estimate.ndim > 1 else ["variable"]
        percent = f"{100 * self.level:g}%"
        rows = [[*labels, "estimate", "sd", f"{percent} low", f"{percent} high"]]
        for _, row in zip(range(most), self, strict=False):
            numbers = rounded([row[field] for field in self.FIELDS[1:]], row["sd"])
            rows.append([*(str(row[label]) for label in labels), *numbers])
        return rows if len(self) <= most else [*rows, ["..."] * len(rows[0])]

    def __repr__(self) -> str:
        return "\n".join([text_table(self.cells()), *self.notes])

    def _repr_html_(self) -> str:
        return notebook.table(self.cells(), notes=self.notes)


def rounded(numbers: Iterable[float], sd: float) -> list[str]:
    """The numbers, to the third significant digit of ``sd``."""
    if not 0 < sd < np.inf:
        return ["?" if np.isnan(number) else f"{number:.10g}" for number in numbers]
    place = int(np.floor(np.log10(sd * 1.0005))) - 2
    if -9 <= place <= 6:
        return [f"{number:z.{max(-place, 0)}f}" for number in numbers]
    digits = (np.floor(np.log10(max(abs(number), sd) * 1.0005)) - place for number in numbers)
    return [f"{n:.{int(min(count, 15))}e}" for n, count in zip(numbers, digits, strict=True)]


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """Cells in columns: the first aligned left, and the others right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def check_level(level: float, what: str = "level") -> float:
    """Refuse a probability that is not strictly between 0 and 1."""
    if not (isinstance(level, float | int | np.number) and 0 < level < 1):
        raise CovaryError(f"{what} is {level!r}, but must be between 0 and 1, such as 0.95.")
    return float(level)
