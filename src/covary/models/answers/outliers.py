"""Outlier scores: how far each row is, how surprising that is, and which cell is to blame."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from covary.data import frames
from covary.data.source import Block, Source, is_lazy, refuse_infinite
from covary.distributions.gaussian import belief_of
from covary.distributions.holes import Blame, Solver
from covary.distributions.summary import check_level
from covary.errors import CovaryError, CovaryWarning
from covary.kernels.threads import map_chunks
from covary.models.answers.rows import (
    columns_of,
    solver_for,
    to_model_scale,
    to_table_scale,
)
from covary.models.answers.significance import Null, Signature
from covary.names import is_unnamed

if TYPE_CHECKING:
    from covary.models.model import Model

ADDED = ("distance", "p_value", "outlier", "column", "expected")
FALSE_DISCOVERY_RATE = 0.01
_RECORD = np.dtype(list(zip(ADDED, ["f8", "f8", "?", "i4", "f8"], strict=True)), align=True)
_CHUNK = 2**15
# The flag's threshold is the rate times one of these, so that counts from batches can be added.
_STEPS = np.exp(np.linspace(-32, 0, 2**14 + 1))


def score(
    model: "Model",
    table: Any,
    *,
    fitted: bool | None = None,
    false_discovery_rate: float = FALSE_DISCOVERY_RATE,
) -> Any:
    """The table with the five columns of ``ADDED``, or for a matrix a record array of them."""
    rate = check_level(false_discovery_rate, "false_discovery_rate")
    if is_lazy(table):
        from covary.data.streaming import map_batches, open_source

        judge = survey(model, open_source(table, model.names, None), fitted, rate)
        _warn(judge.notes)
        return map_batches(table, judge)
    scored, doubts = _score(model, table, fitted, rate)
    _warn(doubts)
    return scored


def quietly(model: "Model", rows: np.ndarray, fitted: bool) -> Any:
    """``score`` of a matrix without its warnings, for callers that draw their own conclusions."""
    return _score(model, rows, fitted, FALSE_DISCOVERY_RATE)[0]


def _score(model: "Model", table: Any, fitted: bool | None, rate: float) -> tuple[Any, list[str]]:
    scores = Scores(model, table)
    fitted = scores.signature.matches(model) if fitted is None else fitted
    steps, counts = np.unique_counts(scores.test(_null(model, fitted), rate))
    threshold, flagged = _threshold(steps, counts, scores.signature.rows, rate)
    doubts = _doubts(flagged, scores.signature.rows, fitted)
    return scores.table(threshold), [*doubts, *scores.renamings()]


@dataclass(frozen=True)
class Judge:
    """Scores the batches of a table that has been surveyed as a whole."""

    model: "Model"
    null: Null
    threshold: float  # the largest p-value that is flagged
    flagged: int
    count: int  # the rows that have a cell
    notes: tuple[str, ...]

    def __call__(self, batch: Any) -> Any:
        scores = Scores(self.model, batch)
        scores.test(self.null, 0)
        return scores.table(self.threshold)


def survey(
    model: "Model",
    source: Source,
    fitted: bool | None = None,
    false_discovery_rate: float = FALSE_DISCOVERY_RATE,
) -> Judge:
    """Find the flag's threshold in one pass over a table, whose columns are the model's."""
    rate = check_level(false_discovery_rate, "false_discovery_rate")
    nulls = [_null(model, case) for case in ([False, True] if fitted is None else [fitted])]
    solver = Solver(belief_of(model.gaussian), source.size)
    signature, counts = source.reduce(partial(_survey_block, model, solver, nulls, rate))
    fitted = signature.matches(model) if fitted is None else fitted
    case = -1 if fitted else 0
    threshold, flagged = _threshold(np.arange(len(_STEPS)), counts[case], signature.rows, rate)
    notes = _doubts(flagged, signature.rows, fitted)
    return Judge(model, nulls[case], threshold, flagged, int(signature.rows), notes)


def recognises(model: "Model", source: Source) -> bool:
    """Whether these are the rows that the model was fitted to."""
    solver = Solver(belief_of(model.gaussian), source.size)
    return source.reduce(partial(_survey_block, model, solver, [], 0)).signature.matches(model)


def added_names(present: Iterable[Hashable]) -> list[str]:
    """The names of the five new columns, none of which replaces one of the table's own.

    >>> added_names(["origin", "distance"])[:2]
    ['covary_distance', 'p_value']
    """
    taken = set(present)

    def free(name: str) -> str:
        return free(f"covary_{name}") if name in taken else name

    return [free(name) for name in ADDED]


class Scores:
    """The new columns of a table in memory, which are made in place a block at a time."""

    def __init__(self, model: "Model", table: Any) -> None:
        self._model, self._columns = model, columns_of(model, table)
        self.count = self._columns.count
        if frames.is_frame(self._columns.table):
            self._new: Any = {name: np.empty(self.count, _RECORD[name]) for name in ADDED}
        else:
            self._new = np.empty(self.count, _RECORD)
        self._distance, self.p_value, _, self._column, self._expected = (
            self._new[name] for name in ADDED
        )
        self._cells = self.p_value  # until each count gives way to its p-value
        solver = solver_for(model, self._columns)

        def work(start: int, block: np.ndarray) -> Signature:
            blame, signature = _blame(model, solver, block)
            rows = slice(start, start + len(block))
            self._distance[rows], self._cells[rows], self._column[rows] = blame[:3]
            self._expected[rows] = to_table_scale(model, blame.column, blame.expected)
            return signature

        self.signature = sum(self._columns.map(work), Signature())

    def test(self, null: Null, rate: float) -> np.ndarray:
        """Work out the p-values, and give the steps of those below ``rate``. Call it once."""

        def work(start: int, stop: int) -> np.ndarray:
            distance, cells = self._distance[start:stop], self._cells[start:stop].astype(np.intp)
            p = null.p_value(distance, cells)
            np.sqrt(distance, out=distance)
            if not cells.all():
                empty = np.flatnonzero(self._column[start:stop] < 0)
                distance[empty] = p[empty] = np.nan
            self.p_value[start:stop] = p
            return _steps(p, rate)

        return np.concatenate(map_chunks(work, max(self.count, 1), _CHUNK))

    def renamings(self) -> list[str]:
        """A note for each new column that had to take another name."""
        pairs = zip(ADDED, added_names(frames.column_names(self._columns.table)), strict=True)
        return [
            f"The table has its own {usual!r}, so the new column is named {name!r}."
            for usual, name in pairs
            if name != usual
        ]

    def table(self, threshold: float) -> Any:
        """The table with its new columns, flagged where the p-value is at most ``threshold``."""
        table, new = self._columns.table, [self._new[name] for name in ADDED]
        np.less_equal(self.p_value, threshold, out=self._new["outlier"])
        if not frames.is_frame(table):
            if not is_unnamed(self._columns.names):  # the model is about some of the columns
                self._column[:] = np.array([*self._columns.names, -1]).take(self._column)
            return self._new.view(np.recarray)
        new = _native(table, self._columns.names, *new)
        names = added_names(frames.column_names(table))
        return frames.with_columns(table, dict(zip(names, new, strict=True)))


def _native(table: Any, names: Iterable[Hashable], *new: np.ndarray) -> list[Any]:
    """The new columns in the table's library: names as categories, and an empty row as null."""
    import narwhals as nw

    backend = nw.from_native(table, eager_only=True).implementation
    library, (distance, p_value, flags, column, expected) = backend.to_native_namespace(), new
    if backend.is_pandas_like():
        categories = library.Index(list(names), tupleize_cols=False)
        labels = library.Series(library.Categorical.from_codes(column, categories, validate=False))
        return [distance, p_value, flags, labels, expected]
    if backend.is_polars():
        labels = library.Series([*names, None], dtype=library.Categorical).gather(column)
        nullable = partial(library.Series, nan_to_null=True)
    else:
        empty = column < 0

        def nullable(values: np.ndarray) -> Any:  # type: ignore[misc]
            return library.chunked_array([library.array(values, mask=empty)])

        labels = library.DictionaryArray.from_arrays(column, list(names), mask=empty)
        labels = library.chunked_array([labels])
    return [nullable(distance), nullable(p_value), flags, labels, nullable(expected)]


def _blame(model: "Model", solver: Solver, block: np.ndarray) -> tuple[Blame, Signature]:
    blame = solver.blame(to_model_scale(model, block))
    refuse_infinite(block[np.flatnonzero(blame.distance == np.inf)], model.names)
    rows = np.count_nonzero(blame.column >= 0)
    return blame, Signature.of(blame.distance, blame.rank, rows)


def _null(model: "Model", fitted: bool) -> Null:
    if fitted and not model.shrink and model.gaussian.rank >= model.n - 1:
        raise CovaryError(
            f"{model.n:g} rows in {model.gaussian.rank} dimensions are all equally far from their "
            'mean, so none can stand out. Add rows, choose fewer columns, or use shrink="auto".'
        )
    return Null.of(model, fitted)


class _Survey(NamedTuple):
    signature: Signature
    counts: np.ndarray  # (nulls, steps)

    def __add__(self, other: "_Survey") -> "_Survey":  # type: ignore[override]
        return _Survey(self.signature + other.signature, self.counts + other.counts)


def _survey_block(
    model: "Model", solver: Solver, nulls: list[Null], rate: float, block: Block
) -> _Survey:
    blame, signature = _blame(model, solver, block.values)
    tests = (null.p_value(blame.distance, blame.rank) for null in nulls)
    counts = [np.bincount(_steps(p, rate), minlength=len(_STEPS)) for p in tests]
    return _Survey(signature, np.array(counts))


def _steps(p: np.ndarray, rate: float) -> np.ndarray:
    """For each p-value that could be flagged, the lowest threshold that would flag it."""
    return np.searchsorted(_STEPS, p[p < rate] / rate).astype(np.int16)  # type: ignore[no-any-return]


def _threshold(
    steps: np.ndarray, counts: np.ndarray, rows: float, rate: float
) -> tuple[float, int]:
    """Benjamini and Hochberg's: the largest at which chance explains only ``rate`` of the flags."""
    flagged = np.cumsum(counts)
    if not len(allowed := np.flatnonzero(flagged >= rows * _STEPS[steps])):
        return 0, 0
    return rate * _STEPS[steps[allowed[-1]]], int(flagged[allowed[-1]])


def _doubts(flagged: int, rows: float, fitted: bool) -> tuple[str, ...]:
    if not fitted or flagged <= max(rows / 4, 10):
        return ()
    return (
        f"{flagged:,} of {rows:,.0f} rows are outliers, which is more like a second group than "
        "like stray errors. If the table mixes groups, score each apart (--by).",
    )


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, CovaryWarning, stacklevel=4)
