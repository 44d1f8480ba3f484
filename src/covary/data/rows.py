"""The rows of any table, a block at a time. A model sees only these, and knows no kind of table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from covary.algebra.arrays import DOUBLE
from covary.data.schema import Schema
from covary.errors import CovaryError
from covary.names import Names, is_label

Total = TypeVar("Total")
SINGLE = float(np.finfo(np.float32).eps)
_NO_CELLS = np.empty(0, np.intp)


class Block(NamedTuple):
    """Some rows. Their memory may be the caller's, so it is not written to."""

    values: np.ndarray  # (n, d) float64: NaN for a hole, and in a category the index of the level
    weights: np.ndarray | None = None  # (n,)
    # The (n, d) low and high ends of the holes that lie in a known range; elsewhere -inf and inf.
    bounds: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def row_weights(self) -> np.ndarray:
        """The weights, which are ones if none were given."""
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @property
    def bounded(self) -> np.ndarray:
        """Which cells are holes that lie in a known range."""
        has_end = self.bounds is not None and np.isfinite(self.bounds).any(axis=0)
        return np.asarray(has_end & np.isnan(self.values))

    @property
    def unbounded(self) -> np.ndarray:
        """Which cells are holes with no known range."""
        return np.asarray(np.isnan(self.values) & ~self.bounded)

    def take(self, rows: np.ndarray | slice) -> "Block":
        weights = None if self.weights is None else self.weights[rows]
        bounds = self.bounds and (self.bounds[0][rows], self.bounds[1][rows])
        return Block(self.values[rows], weights, bounds)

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


class Labels(NamedTuple):
    """A column of labels. In a patch they name the columns of the block."""

    codes: np.ndarray  # (n,) indices into the levels, and -1 for none
    levels: Sequence[Hashable]  # the same in every block


class Patch(NamedTuple):
    """What ``Rows.map`` writes into one block: values for some of its holes, and new columns."""

    row: np.ndarray = _NO_CELLS
    column: np.ndarray = _NO_CELLS
    value: np.ndarray | None = None  # in a category, the index of a level; None if none is filled
    # Other values for the same cells. Each entry adds a copy of the columns, named <column>_<key>.
    beside: Mapping[str, np.ndarray] = {}
    added: Mapping[str, np.ndarray | Labels] = {}  # (n,) numbers or booleans
    whole: Collection[int] = ()  # the columns whose fills are whole, so that integers stay so
    warnings: Collection[str] = ()  # each is given once, however many blocks have it


Work = Callable[[Block, int], Patch]


class Rows(ABC):
    """Rows that can be passed over many times. Work must be picklable and thread-safe."""

    schema: Schema
    count: int
    table: Any = None  # that they were read from, unless they are only some of its rows
    eps: float = DOUBLE  # the precision of the coarsest column

    @property
    def names(self) -> tuple[Hashable, ...]:
        return self.schema.names

    @property
    def size(self) -> int:
        """How many cells there are, which decides whether kernels are worth loading."""
        return self.count * len(self.schema.columns)

    @abstractmethod
    def reduce(self, work: Callable[[Block], Total]) -> Total:
        """The sum of ``work`` over one block or more, in the order of the rows."""

    @abstractmethod
    def sample(self, count: int) -> Block:
        """The same random rows every time: all of them, if there are no more than ``count``."""

    @abstractmethod
    def map(self, work: Work) -> Any:
        """The table, of the kind it came as, with ``work(block, first_row)`` written into it.

        Every patch has the same ``beside``, ``added`` and ``whole``, even that of an empty block.
        A matrix gives a tuple if there is anything ``beside``, and a record array of any ``added``.
        """


class Mapped(Rows):
    """Other rows after a picklable ``change`` to each block, which gives them this ``schema``."""

    def __init__(
        self, rows: Rows, change: Callable[[Block], Block], schema: Schema | None = None
    ) -> None:
        self._rows, self._change = rows, change
        self.schema, self.count, self.eps = schema or rows.schema, rows.count, rows.eps
        self.table = rows.table

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        return self._rows.reduce(partial(_after, self._change, work))

    def sample(self, count: int) -> Block:
        return self._change(self._rows.sample(count))

    def map(self, work: Work) -> Any:
        return self._rows.map(partial(_after, self._change, work))


def _after(
    change: Callable[[Block], Block], work: Callable[..., Total], block: Block, *more: int
) -> Total:
    return work(change(block), *more)


def sample_rows(total: int, count: int) -> np.ndarray:
    """The rows that a sample takes, in order: the same wherever the table is held."""
    if total <= count:
        return np.arange(total)
    return np.sort(np.random.default_rng(0).choice(total, count, replace=False, shuffle=False))


def resample(weights: np.ndarray, count: int) -> np.ndarray:
    """Rows by systematic resampling. Whole weights that add up to ``count`` give so many copies."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count))  # type: ignore[no-any-return]


def join_blocks(blocks: Sequence[Block]) -> Block:
    values, weights, bounds = zip(*blocks, strict=True)
    ends = None
    if any(bounds):
        pairs = (block.bounds or no_bounds(block.values.shape) for block in blocks)
        lows, highs = zip(*pairs, strict=True)
        ends = np.concatenate(lows), np.concatenate(highs)
    joined = None if weights[0] is None else np.concatenate(weights)
    return Block(np.concatenate(values), joined, ends)


def members(codes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each level in a column, or -1 for none, with its rows."""
    codes = (np.nan_to_num(codes, nan=-1) + 1).astype(np.uint16)  # which NumPy sorts by radix
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(order) else ():
        yield int(codes[rows[0]]) - 1, rows


def no_bounds(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    return np.full(shape, -np.inf), np.full(shape, np.inf)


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
