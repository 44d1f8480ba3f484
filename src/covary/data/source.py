"""Where rows come from. A fit sees only a ``Source``, so it is the same in memory and out of it."""

import operator
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from covary.algebra import arrays, backend
from covary.data import frames
from covary.data.labelled import is_series
from covary.errors import CovaryError
from covary.kernels.blas import map_blocks
from covary.names import Names, is_label, locate

Total = TypeVar("Total")


class Block(NamedTuple):
    """Some rows. Their memory may be the caller's, so it is not written to."""

    values: np.ndarray  # (n, d), with NaN for a hole
    weights: np.ndarray | None = None  # (n,)

    def take(self, rows: np.ndarray | slice) -> "Block":
        return Block(self.values[rows], None if self.weights is None else self.weights[rows])

    def total(self, terms: np.ndarray) -> float:
        """The weighted sum of a number for each row."""
        return float(terms.sum() if self.weights is None else (terms * self.weights).sum())

    def weighed(self) -> "Block":
        """The rows that have any weight, after a check of the weights."""
        if self.weights is None or ((self.weights > 0) & (self.weights < np.inf)).all():
            return self
        if (bad := ~((self.weights >= 0) & (self.weights < np.inf))).any():
            value = self.weights[bad][0]
            raise BadWeight("missing" if np.isnan(value) else f"{value:g}")
        return self.take(self.weights > 0)


def sample_rows(total: int, count: int) -> np.ndarray:
    """The rows that a sample takes, in order: the same wherever the table is held."""
    if total <= count:
        return np.arange(total)
    return np.sort(np.random.default_rng(0).choice(total, count, replace=False, shuffle=False))


def join_blocks(blocks: Sequence[Block]) -> Block:
    values, weights = zip(*blocks, strict=True)
    return Block(np.concatenate(values), None if weights[0] is None else np.concatenate(weights))


class BadWeight(CovaryError):
    """Its argument is the weight. Whoever knows where the weights came from words the refusal."""


@contextmanager
def naming_weights(weights: Any) -> Iterator[None]:
    try:
        yield
    except BadWeight as found:
        name = weights if is_label(weights) else getattr(weights, "name", None)
        where = "" if name in (None, "") else f" in column {name!r}"
        raise CovaryError(
            f"A weight{where} is {found}, but weights must be finite and not negative. "
            "Give a row that should not count the weight 0."
        ) from None


def refuse_infinite(rows: np.ndarray, names: Names) -> None:
    if (infinite := np.isinf(rows)).any():
        raise CovaryError(
            f"Column {names[int(infinite.any(axis=0).argmax())]!r} holds an infinite value. "
            "Correct it, or make it missing (NaN) if it was not observed."
        )


def take_logs(names: Names, positions: list[int], block: Block) -> Block:
    """The block with the columns at these positions on the log scale."""
    if not positions:
        return block
    rows = np.array(block.values)
    for position in positions:
        if (least := np.fmin.reduce(rows[:, position], initial=np.inf)) <= 0:
            raise CovaryError(
                f"Column {names[position]!r} holds {least:g}, but on the log scale it must be "
                "above zero. Take it out of log= (--log), or make such cells missing."
            )
        rows[:, position] = np.log(rows[:, position])
    return Block(rows, block.weights)


@runtime_checkable
class Source(Protocol):
    """Rows that can be passed over many times."""

    @property
    def names(self) -> tuple[Hashable, ...]: ...

    @property
    def notes(self) -> tuple[str, ...]:
        """What was skipped or assumed in reading."""

    @property
    def size(self) -> int:
        """Roughly how many numbers there are, which decides whether kernels are worth loading."""

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        """The sum of ``work`` over one block or more, in a fixed order. ``work`` is picklable."""

    def sample(self, count: int) -> Block:
        """The same random rows every time: all of them, if there are no more than ``count``."""


def is_lazy(table: Any) -> bool:
    """Whether this is a path, a Polars LazyFrame or a Dask collection."""
    if isinstance(table, str | os.PathLike):
        return True
    return hasattr(type(table), "__dask_graph__") or hasattr(type(table), "sink_parquet")


def as_table(table: Any) -> Any:
    """A frame as it is, named columns or records as a Polars frame, and the rest as a matrix."""
    if frames.is_frame(table):
        return table
    if isinstance(table, Mapping) or _are_records(table):
        return frames.from_cells(table)
    if backend.library(table) not in (None, "numpy"):
        table = backend.to_numpy(table)
    if type(table) is not np.ndarray or table.dtype.kind not in "biuf":
        table = arrays.as_floats(table, "The table")
    if table.ndim != 2:
        raise CovaryError(
            f"The table has shape {table.shape}, but (rows, columns) is needed. "
            "For one column use x[:, None], and for one row x[None]."
        )
    return table


def _are_records(table: Any) -> bool:
    if isinstance(table, np.ndarray):
        return table.dtype.names is not None and table.ndim == 1
    return isinstance(table, list) and bool(table) and all(isinstance(row, dict) for row in table)


class InMemory:
    """A matrix or a frame. ``weights`` is a number for each row, or the name of a column."""

    def __init__(
        self, table: Any, names: Names, weights: Any = None, notes: Iterable[str] = ()
    ) -> None:
        self.names, self.notes = tuple(names), tuple(notes)
        self._columns = frames.Columns(table, names)
        self._weights = None if weights is None else _weight_column(table, weights)
        self.size = self._columns.size

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        count, step = self._columns.count, self._columns.step
        if count <= step:
            return work(self._block(0, count))

        def run(start: int, stop: int) -> Any:
            blocks = (self._block(at, min(at + step, stop)) for at in range(start, stop, step))
            return reduce(operator.add, map(work, blocks))

        # Each run leaves d x d sums, so there are few runs however many rows there are.
        runs = min(2 * -(-count // (2 * step)), max(2**19 // len(self.names) ** 2, 2), 64)
        return reduce(operator.add, map_blocks(run, count, -(-count // runs)))  # type: ignore[no-any-return]

    def sample(self, count: int) -> Block:
        total, step = self._columns.count, self._columns.step
        if total <= count:
            return self._block(0, total)
        rows = sample_rows(total, count)
        runs = np.split(rows, np.flatnonzero(np.diff(rows // step)) + 1)
        return join_blocks([self._block(run[0], run[-1] + 1).take(run - run[0]) for run in runs])

    def _block(self, start: int, stop: int) -> Block:
        weights = None if self._weights is None else self._weights.read(start, stop)[:, 0]
        return Block(self._columns.read(start, stop), weights)


def is_source(table: Any) -> bool:
    # Checking a protocol is slow, and a frame may have a column of any name.
    return hasattr(type(table), "reduce") and isinstance(table, Source)


def rows_of(table: Any, names: Names, weights: Any = None) -> Source:
    """These columns of any kind of table."""
    if is_lazy(table):
        from covary.data.streaming import open_source

        return open_source(table, names, weights)
    if is_source(table):
        return table  # type: ignore[no-any-return]
    return InMemory(table := as_table(table), frames.match(table, names), weights)


def _weight_column(table: Any, weights: Any) -> frames.Columns:
    if is_label(weights):
        labels = frames.column_names(table)
        return frames.Columns(table, [labels[locate(labels, weights, "column")[0]]])
    if is_series(weights) and hasattr(table, "iloc") and not weights.index.equals(table.index):
        if not weights.index.is_unique or not table.index.isin(weights.index).all():
            raise CovaryError(
                "The index of weights does not match the table's. To go by position, pass "
                "weights.to_numpy()."
            )
        weights = weights.reindex(table.index)
    weights = arrays.as_floats(np.asarray(weights), "weights")
    if weights.shape != (len(table),):
        raise CovaryError(
            f"weights has shape {weights.shape}, but ({len(table)},) is needed: one for each row."
        )
    return frames.Columns(weights[:, None], range(1))


@dataclass(frozen=True)
class Mapped:
    """The rows of another source after a picklable ``change`` to each block."""

    source: Source
    change: Callable[[Block], Block]

    @property
    def names(self) -> tuple[Hashable, ...]:
        return self.source.names

    @property
    def notes(self) -> tuple[str, ...]:
        return self.source.notes

    @property
    def size(self) -> int:
        return self.source.size

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        return self.source.reduce(partial(_after, self.change, work))

    def sample(self, count: int) -> Block:
        return self.change(self.source.sample(count))


def _after(change: Callable[[Block], Block], work: Callable[[Block], Total], block: Block) -> Total:
    return work(change(block))
