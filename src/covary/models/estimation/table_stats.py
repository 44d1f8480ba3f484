"""The first pass over a table: its counts and sums, and whether it can be fitted."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from covary import kernels
from covary.algebra import arrays
from covary.data.rows import Block, Rows, refuse_infinite
from covary.errors import CovaryError
from covary.models.estimation import moments
from covary.models.estimation.moments import Sums
from covary.names import listing


@dataclass(frozen=True)
class TableStats:
    """Counts are sums of weights, over the rows that have a cell."""

    sums: Sums  # joint, unless some row has a hole
    n: float
    complete: float  # rows with no hole
    pairs: np.ndarray | float  # (d, d): rows that have both columns; if no holes, just n
    rows: float  # counted without their weights
    empty: int = 0  # rows left out for having no cell
    squared_weights: float = 0
    whole_weights: bool = True

    def __add__(self, other: "TableStats") -> "TableStats":
        return TableStats(
            self.sums + other.sums,
            self.n + other.n,
            self.complete + other.complete,
            self.pairs + other.pairs,
            self.rows + other.rows,
            self.empty + other.empty,
            self.squared_weights + other.squared_weights,
            self.whole_weights and other.whole_weights,
        )

    @property
    def has_holes(self) -> bool:
        return self.sums.scatter.ndim == 1

    @property
    def fewest_shared(self) -> float:
        """The least number of rows that have both of two columns, if any row does."""
        return float(np.min(self.pairs, where=np.greater(self.pairs, 0), initial=self.n))

    @property
    def varying(self) -> int:
        """The number of columns that are not constant."""
        return int(np.count_nonzero(self.variances))

    @cached_property
    def counts(self) -> np.ndarray:
        return self.sums.by_column().n  # type: ignore[no-any-return]

    @cached_property
    def variances(self) -> np.ndarray:
        """Of each column's seen cells, by maximum likelihood."""
        return np.maximum(self.sums.by_column().scatter, 0) / arrays.nonzero(self.counts)  # type: ignore[no-any-return]


def summarize(source: Rows, joint: bool = True) -> TableStats:
    """Unless ``joint``, nothing is found about pairs of columns, of which there may be too many."""
    with np.errstate(all="ignore"):  # overflow is refused by `refuse_unfittable`
        return source.reduce(
            partial(summarize_block, source.names, source.size >= kernels.LARGE, joint)
        )


@np.errstate(all="ignore")
def summarize_block(
    names: tuple[Hashable, ...], compiled: bool, joint: bool, block: Block
) -> TableStats:
    """The statistics of one block."""
    if joint and (sums := moments.joint(block, compiled)) is not None:
        return _counted(sums, block)
    refuse_infinite(block.values, names)
    columns, weights = np.ascontiguousarray(block.values.T), block.weights
    seen = columns == columns
    if not (has_cell := seen.any(axis=0)).all():
        stats = summarize_block(names, compiled, joint, block.take(has_cell))
        return replace(stats, empty=int((~has_cell).sum()))
    mask = seen.astype(np.float64)
    pairs = mask @ (mask if weights is None else mask * weights).T if joint else 0
    stats = _counted(moments.of_columns(columns, mask, weights), block)
    return replace(stats, complete=block.total(seen.all(axis=0)), pairs=pairs)


def _counted(sums: Sums, block: Block) -> TableStats:
    """The statistics of a block that has no holes."""
    rows, weights = len(block.values), block.weights
    if weights is None:
        return TableStats(sums, float(rows), rows, rows, rows, 0, rows)
    n = float(weights.sum())
    return TableStats(sums, n, n, n, rows, 0, float(weights @ weights), not (weights % 1).any())


def refuse_unfittable(stats: TableStats, names: tuple[Hashable, ...], ddof: float) -> None:
    """Refuse a table that no amount of shrinkage would let be fitted."""
    if not stats.n:
        raise CovaryError("The table has no rows with numbers in them, so there is nothing to fit.")
    if stats.n <= max(ddof, 1):
        raise CovaryError(
            f"The table has {stats.n:g} row{'s' * (stats.n != 1)}, but a covariance with "
            f"ddof={ddof:g} needs more than {max(ddof, 1):g}. Add rows."
        )
    spread = stats.sums.by_column()
    representable = np.isfinite(spread.scatter) & (
        (stats.variances > 1e-280) | ((spread.mean == spread.lowest) & (spread.offset == 0))
    )
    if (stats.counts <= 1).any():
        raise SparseColumns(names, stats.counts)
    if len(faulty := [names[i] for i in np.flatnonzero(~representable)]):
        also = f" The same goes for {listing(faulty[1:])}." if faulty[1:] else ""
        raise CovaryError(
            f"Column {faulty[0]!r} is too large or too small for its square to be a float. "
            f"Rescale it.{also}"
        )


class SparseColumns(CovaryError):
    """Some columns are empty or were seen once. The caller may skip them, with ``note``."""

    def __init__(self, names: tuple[Hashable, ...], counts: np.ndarray) -> None:
        self.kept = np.flatnonzero(counts > 1).tolist()
        sparse = listing(names[i] for i in np.flatnonzero(counts <= 1))
        self.note = f"Skipped as empty, or seen in only one row: {sparse}."
        super().__init__(f"No spread can be fitted to {sparse}: a column needs two numbers.")


def pairs_never_observed(stats: TableStats, names: tuple[Hashable, ...]) -> str | None:
    """Words for the pairs of columns that no row has together, if there are any."""
    if not stats.has_holes or not len(found := np.argwhere(np.triu(np.equal(stats.pairs, 0)))):
        return None
    first, second = (names[i] for i in found[0])
    others = f" (nor are {len(found) - 1} other pairs)" if len(found) > 1 else ""
    return f"Columns {first!r} and {second!r} are never seen in the same row{others}"
