"""Changes of variables between a table's cells and the latent values that a model is fitted to."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from covary.data.labelled import locate_once
from covary.data.rows import Block, Mapped, Rows
from covary.errors import CovaryError, option


class Margin(Protocol):
    """An increasing map from one column's cells to latent values. NaN stays NaN."""

    def to_latent(self, cells: np.ndarray, name: Hashable) -> np.ndarray:
        """The latent values. A cell that the column cannot hold is refused by ``name``."""

    def to_latent_bounds(self, bounds: np.ndarray) -> np.ndarray:
        """The latent values of the ends of a range, which may lie outside the column's."""

    def to_cells(self, latent: np.ndarray) -> np.ndarray:
        """The inverse of ``to_latent``."""

    def log_slope(self, latent: np.ndarray) -> np.ndarray:
        """The log of the derivative of ``to_cells``."""


@dataclass(frozen=True)
class LogMargin:
    """The margin of a positive, skewed column."""

    def to_latent(self, cells: np.ndarray, name: Hashable) -> np.ndarray:
        if (least := np.fmin.reduce(cells, axis=None, initial=np.inf)) <= 0:
            raise CovaryError(
                f"Column {name!r} holds {least:g}, but on the log scale it must be above zero. "
                f"Take it out of {option('log')}."
            )
        return np.log(cells)  # type: ignore[no-any-return]

    @np.errstate(divide="ignore")
    def to_latent_bounds(self, bounds: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(bounds, 0))  # type: ignore[no-any-return]

    @np.errstate(over="ignore")
    def to_cells(self, latent: np.ndarray) -> np.ndarray:
        return np.exp(latent)  # type: ignore[no-any-return]

    def log_slope(self, latent: np.ndarray) -> np.ndarray:
        return latent


@dataclass(frozen=True)
class Margins:
    """The margins of a table's columns, by position. A column without one is its own latent value.

    >>> margins = Margins(("a", "b"), {1: LogMargin()})
    >>> print(margins.to_latent(np.array([[5.0, 1.0]])))
    [[5. 0.]]
    """

    names: tuple[Hashable, ...]
    of: Mapping[int, Margin] = field(default_factory=dict)

    @classmethod
    def with_logs(cls, names: tuple[Hashable, ...], log: Any) -> "Margins":
        """With the columns that ``log`` names on the log scale."""
        return cls(
            names, dict.fromkeys(locate_once(names, () if log is None else log), LogMargin())
        )

    @property
    def log(self) -> tuple[Hashable, ...]:
        """The columns on the log scale."""
        return tuple(self.names[i] for i in sorted(self.of) if isinstance(self.of[i], LogMargin))

    def take(self, positions: list[int]) -> "Margins":
        """The margins of some of the columns."""
        kept = {new: self.of[old] for new, old in enumerate(positions) if old in self.of}
        return Margins(tuple(self.names[i] for i in positions), kept)

    def to_latent(self, rows: np.ndarray) -> np.ndarray:
        """Cells of shape ``(..., d)`` as latent values."""
        rows = np.array(rows) if self.of else rows
        for i, margin in self.of.items():
            rows[..., i] = margin.to_latent(rows[..., i], self.names[i])
        return rows

    def latent_block(self, block: Block) -> Block:
        """The rows of a block that have any weight, as latent values."""
        block = block.weighed()
        return block._replace(values=self.to_latent(block.values)) if self.of else block

    def latent_rows(self, rows: Rows) -> Rows:
        return Mapped(rows, self.latent_block)

    def to_latent_bounds(self, bounds: np.ndarray) -> np.ndarray:
        """The ends of ranges, of shape ``(..., d)``, as latent values."""
        bounds = np.array(bounds)
        for i, margin in self.of.items():
            bounds[..., i] = margin.to_latent_bounds(bounds[..., i])
        return bounds

    def to_cells(self, latent: np.ndarray, column: np.ndarray | None = None) -> np.ndarray:
        """Latent values as cells: rows ``(..., d)``, or single cells of these columns."""
        cells = np.array(latent) if self.of else latent
        for i, margin in self.of.items():
            where = (..., i) if column is None else np.flatnonzero(column == i)
            cells[where] = margin.to_cells(latent[where])
        return cells

    def log_slopes(self, latent: np.ndarray) -> np.ndarray:
        """For latent rows ``(..., d)``, the log of each cell's derivative."""
        slopes = np.zeros(latent.shape)
        for i, margin in self.of.items():
            slopes[..., i] = margin.log_slope(latent[..., i])
        return slopes
