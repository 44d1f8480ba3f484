"""Outlier scores: how far each row is, how surprising that is, and which cell is to blame."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from covary.distributions import frames
from covary.distributions.gaussian import belief_of
from covary.distributions.holes import Blame, Solver
from covary.distributions.summary import check_level
from covary.errors import CovaryError, CovaryWarning
from covary.kernels.threads import map_chunks
from covary.tables.imputation import solver_for, to_table_scale
from covary.tables.significance import Null, Signature
from covary.tables.source import Block, Source, is_lazy, refuse_infinite, take_logs

if TYPE_CHECKING:
    from covary.tables.model import Model

ADDED = ("distance", "p_value", "outlier", "column", "expected")
FALSE_DISCOVERY_RATE = 0.01
_MANY = 10_000  # rows, from which p-values are interpolated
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
        from covary.tables.streaming import map_batches, open_source

        judge = survey(model, open_source(table, model.names, None), fitted, rate)
        _warn(judge.notes)
        return map_batches(table, judge)
    scores = Scores(model, table)
    null = _null(model, scores.signature.matches(model) if fitted is None else fitted)
    counts = scores.test(null, scores.count >= _MANY, rate)
    threshold, flagged = _threshold(counts, scores.signature.rows, rate)
    _warn([*_doubts(flagged, scores.signature.rows), *scores.renamings()])
    return scores.table(threshold)


@dataclass(frozen=True)
class Judge:
    """Scores the batches of a table that has been surveyed as a whole."""

    model: "Model"
    null: Null
    threshold: float  # the largest p-value that is flagged
    flagged: int
    count: int  # the rows that have a cell

    @property
    def notes(self) -> tuple[str, ...]:
        return _doubts(self.flagged, self.count)

    def __call__(self, batch: Any) -> Any:
        scores = Scores(self.model, batch)
        scores.test(self.null, self.count >= _MANY, 0)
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
    case = -1 if signature.matches(model) else 0
    threshold, flagged = _threshold(counts[case], signature.rows, rate)
    return Judge(model, nulls[case], threshold, flagged, int(signature.rows))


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
        self._model, self._columns = model, model.columns_of(table)
        self.count = self._columns.count
        self._distance, self.p_value, self._expected = (np.empty(self.count) for _ in range(3))
        self._cells, self._column = (np.empty(self.count, np.int16) for _ in range(2))
        solver = solver_for(model, self._columns)

        def work(start: int, block: np.ndarray) -> Signature:
            blame, signature = _blame(model, solver, block)
            rows = slice(start, start + len(block))
            self._distance[rows], self._cells[rows], self._column[rows] = blame[:3]
            self._expected[rows] = to_table_scale(model, blame.column, blame.expected)
            return signature

        self.signature = sum(self._columns.map(work), Signature())

    def test(self, null: Null, fast: bool, rate: float) -> np.ndarray:
        """Work out the p-values, and count those near or below ``rate``. Call it once."""

        def work(start: int, stop: int) -> np.ndarray:
            distance, p = self._distance[start:stop], self.p_value[start:stop]
            p[:] = null.p_value(distance, self._cells[start:stop].astype(np.intp), fast)
            np.sqrt(distance, out=distance)
            empty = np.flatnonzero(self._column[start:stop] < 0)
            distance[empty] = p[empty] = np.nan
            return _steps(p, rate)

        counts = np.zeros(len(_STEPS), np.intp)
        for steps in map_chunks(work, self.count, _CHUNK):
            np.add.at(counts, steps, 1)
        return counts

    def renamings(self) -> list[str]:
        """A note for each new column that had to take another name."""
        pairs = zip(ADDED, added_names(frames.column_names(self._columns.table)), strict=True)
        return [
            f"The table has its own {usual!r}, so the new column is named {name!r}."
            for usual, name in pairs
            if name != usual
        ]

    def table(self, threshold: float) -> Any:
        table, flags = self._columns.table, self.p_value <= threshold
        new = [self._distance, self.p_value, flags, self._column, self._expected]
        if not frames.is_frame(table):
            return np.rec.fromarrays(new, names=ADDED)
        import narwhals as nw

        backend = nw.from_native(table, eager_only=True).implementation
        new[3] = _labels(self._columns.names, self._column, backend)
        if not backend.is_pandas_like() and self.signature.rows < self.count:
            for i in 0, 1, 4:  # these libraries sort NaN above every number, but not null
                new[i] = nw.new_series("", new[i], backend=backend).fill_nan(None).to_native()
        names = added_names(frames.column_names(table))
        return frames.with_columns(table, dict(zip(names, new, strict=True)))


def _labels(names: Iterable[Hashable], positions: np.ndarray, backend: Any) -> Any:
    """The name at each position, or null at -1, as categories so that no text is copied."""
    library = backend.to_native_namespace()
    if backend.is_pandas_like():
        categories = library.Index(list(names), tupleize_cols=False)
        return library.Series(library.Categorical.from_codes(positions, categories, validate=False))
    if backend.is_polars():
        return library.Series([*names, None], dtype=library.Categorical).gather(positions)
    indices = library.array(positions, mask=positions < 0)
    return library.chunked_array([library.DictionaryArray.from_arrays(indices, list(names))])


def _blame(model: "Model", solver: Solver, block: np.ndarray) -> tuple[Blame, Signature]:
    blame = solver.blame(take_logs(model.names, model.logged, Block(block)).values)
    refuse_infinite(block[np.flatnonzero(blame.distance == np.inf)], model.names)
    rows = np.count_nonzero(blame.column >= 0)
    return blame, Signature.of(blame.distance, blame.rank, rows, model.robust is not None)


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
    tests = (null.p_value(blame.distance, blame.rank, signature.rows >= _MANY) for null in nulls)
    counts = [np.bincount(_steps(p, rate), minlength=len(_STEPS)) for p in tests]
    return _Survey(signature, np.array(counts))


def _steps(p: np.ndarray, rate: float) -> np.ndarray:
    """For each p-value that could be flagged, the lowest threshold that would flag it."""
    return np.searchsorted(rate * _STEPS, p[p <= rate])


def _threshold(counts: np.ndarray, rows: float, rate: float) -> tuple[float, int]:
    """Benjamini and Hochberg's: the largest of which chance explains a share ``rate`` at most."""
    flagged = np.cumsum(counts)
    step = np.flatnonzero(flagged >= rows * _STEPS).max(initial=0)
    return rate * _STEPS[step], int(flagged[step])


def _doubts(flagged: int, rows: float) -> tuple[str, ...]:
    if flagged <= max(rows / 4, 10):
        return ()
    return (
        f"{flagged:,} of {rows:,.0f} rows are outliers, which is more like a second group than like "
        "stray errors. If the table mixes groups, score each apart (--by).",
    )


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, CovaryWarning, stacklevel=4)
