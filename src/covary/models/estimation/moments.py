"""Means and covariances that are found a block at a time and merged."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from covary import kernels
from covary.algebra import arrays
from covary.data.opening import open_rows
from covary.data.rows import Block, naming_weights
from covary.errors import CovaryError
from covary.names import align

_WIDEST = 700  # columns, beyond which BLAS is quicker than the kernel


@dataclass(frozen=True)
class Sums:
    """The moments of some rows: of all columns jointly, or if ``scatter`` is a vector, of each.

    The mean is held in two parts, since one number cannot hold a timestamp to 1e-8 of a small sd.
    """

    n: Any  # the total weight, or that of each column
    origin: np.ndarray
    offset: np.ndarray
    scatter: np.ndarray  # the sum of products about the mean
    lowest: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.offset  # type: ignore[no-any-return]

    def __add__(self, other: "Sums") -> "Sums":
        if self.scatter.ndim != other.scatter.ndim:
            return self.by_column() + other.by_column()
        n, origin = self.n + other.n, np.where(self.n > 0, self.origin, other.origin)
        share = other.n / np.where(n > 0, n, 1)
        gap = (other.origin - origin) + (other.offset - self.offset)
        scatter = (gap[:, None] if self.scatter.ndim == 2 else gap) * gap
        scatter *= self.n * share
        scatter += self.scatter
        scatter += other.scatter
        lowest = np.minimum(self.lowest, other.lowest)
        return Sums(n, origin, self.offset + share * gap, scatter, lowest)

    def by_column(self) -> "Sums":
        """The moments of each column on its own."""
        if self.scatter.ndim == 1:
            return self
        n = np.full(len(self.origin), self.n)
        return Sums(n, self.origin, self.offset, self.scatter.diagonal(), self.lowest)


@np.errstate(all="ignore")
def joint(block: Block, compiled: bool) -> Sums | None:
    """The moments of a block, or None if a cell is not finite."""
    rows, weights, _ = block
    if not len(rows):
        zeros = np.zeros(rows.shape[1])
        return Sums(0.0, zeros, zeros, np.diag(zeros), zeros + np.inf)
    # Near the mean, so that little cancels, and exactly on a constant, so that it stays one.
    few = block.take(slice(None, None, len(rows) // 32 + 1)) if weights is None else block
    first = rows[0 if weights is None else weights.argmax()]
    shares = np.ones(len(few.values)) if weights is None else weights
    origin = first + (shares / shares.sum()) @ (few.values - first)
    if compiled and len(origin) <= _WIDEST:
        from covary.kernels import moments

        total, products, lowest = moments.accumulate(rows, origin, weights)
    else:
        columns = np.array(rows.T, order="C")  # NumPy is slow along a short last axis
        lowest = columns.min(axis=1)
        columns -= origin[:, None]
        total = columns.sum(axis=1) if weights is None else columns @ weights
        if weights is not None:
            columns *= np.sqrt(weights)
        products = columns @ columns.T
    if not np.isfinite(total).all():
        return None
    n = float(len(rows) if weights is None else weights.sum())
    offset = total / n
    products -= offset[:, None] * offset * n
    return Sums(n, origin, offset, products, lowest)


@np.errstate(all="ignore")
def of_columns(columns: np.ndarray, seen: np.ndarray, weights: np.ndarray | None) -> Sums:
    """The moments of each of the ``columns`` ``(d, n)``, over its seen cells."""
    shares = np.ones(columns.shape[1]) if weights is None else weights
    n, lowest = seen @ shares, np.fmin.reduce(columns, axis=1, initial=np.inf)
    origin = np.where(n > 0, lowest, 0)
    offsets = np.fmax(columns - origin[:, None], 0)  # a hole becomes zero
    offset = offsets @ shares / arrays.nonzero(n)
    offsets -= offset[:, None]
    offsets *= seen
    return Sums(n, origin, offset, np.square(offsets, out=offsets) @ shares, lowest)


class Moments:
    """The mean and covariance of complete rows. Adding two gives those of all their rows.

    ``weights`` count rows, as in ``numpy.cov(fweights=)``. ``covary.fit`` takes a ``Moments``.

    >>> total = Moments([[1, 2], [3, 6]]) + Moments([[5, 7]])
    >>> print(total.n, total.mean, total.cov()[0])
    3.0 [3. 5.] [4. 5.]
    """

    names: tuple[Hashable, ...]
    notes: tuple[str, ...]
    sums: Sums

    def __init__(self, table: Any, columns: Any = None, *, weights: Any = None) -> None:
        source = open_rows(table, columns, weights)
        self.names, self.notes = source.names, source.schema.notes
        with naming_weights(weights):
            self.sums = source.reduce(partial(_complete, self.names, source.size >= kernels.LARGE))

    @property
    def n(self) -> float:
        """The number of rows, or the sum of their weights."""
        return float(self.sums.n)

    @property
    def mean(self) -> np.ndarray:
        """The mean of each column."""
        self._require_more_than(0)
        return self.sums.mean

    def cov(self, ddof: float = 1) -> np.ndarray:
        """The covariance, with divisor ``n - ddof``.

        >>> print(Moments([[1, 2], [3, 6]]).cov())
        [[2. 4.]
         [4. 8.]]
        """
        self._require_more_than(ddof)
        return np.asarray(self.sums.scatter / (self.n - ddof))

    def __add__(self, other: "Moments | int") -> "Moments":
        if not isinstance(other, Moments):
            return self if other == 0 else NotImplemented  # `sum` starts from zero
        sums = other.sums
        if (order := align(self.names, other.names, "The batch")) is not None:
            scatter = sums.scatter[np.ix_(order, order)]
            sums = Sums(sums.n, sums.origin[order], sums.offset[order], scatter, sums.lowest[order])
        merged = object.__new__(Moments)
        merged.names, merged.sums = self.names, self.sums + sums
        merged.notes = tuple(dict.fromkeys(self.notes + other.notes))
        return merged

    __radd__ = __add__

    def __repr__(self) -> str:
        return "\n".join(
            [f"Moments of {len(self.names)} columns over {self.n:g} rows", *self.notes]
        )

    def _require_more_than(self, count: float) -> None:
        if self.n <= count:
            raise CovaryError(
                f"There are {self.n:g} rows, but over {count:g} are needed. Add more."
            )


def _complete(names: tuple[Hashable, ...], compiled: bool, block: Block) -> Sums:
    block = block.weighed()
    if (sums := joint(block, compiled)) is None:
        name = names[np.isfinite(block.values).all(axis=0).argmin()]
        raise CovaryError(
            f"Column {name!r} has a missing or infinite cell, but Moments takes complete rows. "
            "covary.fit takes rows with holes."
        )
    return sums
