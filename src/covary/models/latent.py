"""What a fitted model must answer about rows of latent values.

``answers/`` adds the margins and the table. Each method that takes ``rows`` looks at the table as
a whole, once, and returns a picklable function of one block.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from covary.data.rows import Block, Rows


class Fills(NamedTuple):
    """Values for the holes of a block."""

    row: np.ndarray
    column: np.ndarray
    values: list[np.ndarray]  # an estimate or a draw, then the ends of an interval if asked for
    contradicted: Sequence[int] = ()  # columns left unused, since they broke an exact relation
    # For each row, the squared distance of its seen cells and the degrees of freedom of that:
    distance: np.ndarray | None = None
    cells: np.ndarray | None = None


class RowScores(NamedTuple):
    """How far each row of a block is from the model, and which cell is most to blame."""

    distance: np.ndarray  # squared; infinite if the row breaks an exact relation
    cells: np.ndarray  # the degrees of freedom of the distance
    column: np.ndarray  # -1 in an empty row
    expected: np.ndarray  # in that column, given the row's other cells


class Signature(NamedTuple):
    """Sums over rows, by which a model knows the table that it was fitted to, keeping no row."""

    rows: float = 0
    cells: float = 0
    distance: float = 0
    capped: float = 0  # the same, without the outliers' share

    @classmethod
    def of(cls, distance: np.ndarray, cells: np.ndarray, rows: int) -> "Signature":
        capped = np.minimum(distance, 10 * cells)
        return cls(int(rows), float(cells.sum()), float(distance.sum()), float(capped.sum()))

    def __add__(self, other: "Signature") -> "Signature":  # type: ignore[override]
        return Signature(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class LatentModel(Protocol):
    """A distribution that was fitted to latent values, with the error of that fit."""

    def filler(self, rows: Rows, level: float | None) -> Callable[[Block], Fills]:
        """Fills holes with estimates, and with intervals if there is a ``level``."""

    def samplers(self, rows: Rows, seeds: Sequence[int]) -> Iterator[Callable[[Block, int], Fills]]:
        """For each seed, fills holes at random. It takes a block and its first row's number."""

    def scorer(self, rows: Rows) -> Callable[[Block], RowScores]:
        """Measures how far rows are from the model."""

    def p_value(self, distance: np.ndarray, cells: np.ndarray, fitted: bool) -> np.ndarray:
        """The chance of a larger distance, for the rows that were ``fitted`` or for new ones."""

    def recognises(self, signature: Signature) -> bool:
        """Whether this is the signature of the rows that the model was fitted to."""
