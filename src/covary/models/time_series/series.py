"""``TimeSeries``: rows of latent values in any order in, and answers for their cells out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covary.kernels.blas import one_blas_thread
from covary.models.records import read_list, read_numbers, require
from covary.models.time_series import estimation, spikes
from covary.models.time_series.autoregression import Autoregression, Holes
from covary.models.time_series.clock import WEEK, Clock, StepGrid
from covary.models.time_series.predictors import HARMONICS, LONGEST_SEASON, RECENT, Predictors
from covary.models.time_series.timeline import Timeline

# A long grid is solved in overlapping pieces, which bounds the memory. Their sizes are in holes,
# with ten seen cells counted as one.
_PIECE, _LARGEST_PIECE = 12_000, 80_000
_FITTED_CELLS = 60_000  # a larger table is fitted on stretches of it
_OVERLAP = 400  # rows
MOST_FORECAST_CELLS = 50_000  # in one series, so that they fit in one piece
_ARRAYS = "coefficients", "whiteners", "error_factor"


class Cells(NamedTuple):
    """Some cells of a table, and numbers about each."""

    row: np.ndarray
    column: np.ndarray
    values: np.ndarray  # (cells, k)


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """How a table's latent values move in time. Only rows on the timeline get answers."""

    clock: Clock
    process: Autoregression  # of (values - center) / scale
    center: np.ndarray
    scale: np.ndarray
    changes: np.ndarray  # the usual change in each column, by which spikes are judged

    def fill(self, values: np.ndarray, timeline: Timeline, wanted: np.ndarray) -> Cells:
        """The mean and sd of each ``wanted`` cell, given all the others in its series."""
        found = []
        for holes, cells, row, _ in self._pieces(values, timeline, wanted):
            sd = np.zeros(cells.shape)
            sd[holes.missing] = np.sqrt(holes.variances)
            mean = holes.mean
            if (cells & ~holes.missing).any():
                mean = mean.copy()
                mean[~holes.missing], variance = holes.leave_one_out()
                sd[~holes.missing] = np.sqrt(variance)
            both = (mean * self.scale + self.center)[cells], (sd * self.scale)[cells]
            found.append(_cells(cells, row, np.column_stack(both)))
            del holes  # before the next piece is made
        return _joined(found, 2)

    def draw(
        self,
        values: np.ndarray,
        timeline: Timeline,
        wanted: np.ndarray,
        rng: np.random.Generator,
        count: int,
    ) -> Cells:
        """Draws for the ``wanted`` holes, joint over each series and with the error of the fit."""
        found, seed = [], rng.integers(2**63)
        noise, first = np.empty((0, values.shape[1], count)), 0
        for holes, cells, row, start in self._pieces(values, timeline, wanted):
            # Pieces share their noise where they overlap, so that their draws join up.
            noise, first = noise[max(start - first, 0) :][: len(row)], start
            fresh = rng.standard_normal((len(row) - len(noise), *noise.shape[1:]))
            noise = np.concatenate([noise, fresh])
            drawn = holes.draws(noise, np.random.default_rng(seed))[cells[holes.missing]]
            column = np.nonzero(cells)[1][:, None]
            found.append(_cells(cells, row, drawn * self.scale[column] + self.center[column]))
        return _joined(found, count)

    def forecast(
        self, values: np.ndarray, timeline: Timeline, steps: int
    ) -> tuple[np.ndarray, Cells]:
        """The ``(series, steps)`` future times, and the mean and sd of each of their cells."""
        timeline = timeline.last(_OVERLAP)
        future = self.clock.after(timeline.times[timeline.ends], steps)
        n, d = len(timeline.rows), values.shape[1]
        values = np.concatenate([values[timeline.rows], np.full((future.size, d), np.nan)])
        wanted = np.broadcast_to((np.arange(len(values)) >= n)[:, None], values.shape)
        found = self.fill(values, timeline.extended(future), wanted)
        return future, found._replace(row=found.row - n)

    def to_record(self) -> dict[str, Any]:
        """A JSON object. It holds coefficients and spreads, and no row or time of the table."""
        clock, process, predictors = self.clock, self.process, self.process.predictors
        arrays = {name: getattr(self, name) for name in ("center", "scale", "changes")}
        arrays |= {name: getattr(process, name) for name in _ARRAYS}
        return {
            **vars(clock),
            "opening": list(clock.opening),
            "cycles": predictors.cycles,
            "recent": predictors.recent,
            "season": predictors.season,
            "diffusion": process.diffusion,
            **{name: array.ravel().tolist() for name, array in arrays.items()},
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], d: int) -> "TimeSeries":
        """The inverse of ``to_record``, for ``d`` columns."""

        def read(key: str, *shape: int, low: float = -np.inf, high: float = np.inf) -> Any:
            flat = read_numbers(record, key, (math.prod(shape),) * bool(shape), low, high)
            return flat.reshape(shape) if shape else flat

        require(record["unit"] in ("number", "second", "month"), "'unit' is not a unit of time")
        step, tiny = read("step", low=np.finfo(float).tiny), np.finfo(float).tiny
        opening = read("opening", len(read_list(record, "opening")), low=0, high=WEEK / step)
        clock = Clock(record["unit"], step, read("origin"), tuple(map(int, opening)))
        require(set(record["cycles"]) <= set(HARMONICS), "'cycles' names an unknown cycle")
        cycles = {name: read_numbers(record["cycles"], name, (), 2) for name in record["cycles"]}
        recent, season = (
            read("recent", low=1, high=RECENT),
            read("season", low=0, high=LONGEST_SEASON),
        )
        predictors = Predictors(cycles, int(recent), int(season))
        orders, k = len(predictors.orders), predictors.count(-1, d)
        coefficients, errors = read("coefficients", orders, k, d), read("error_factor", k, k)
        whiteners, diffusion = read("whiteners", orders, d, d), read("diffusion", low=0, high=1)
        require(bool(np.einsum("kii->ki", whiteners).all()), "'whiteners' are singular")
        process = Autoregression(predictors, coefficients, whiteners, errors, diffusion)
        spreads = (read(name, d, low=tiny) for name in ("scale", "changes"))
        return cls(clock, process, read("center", d), *spreads)

    def _pieces(
        self, values: np.ndarray, timeline: Timeline, wanted: np.ndarray
    ) -> Iterator[tuple[Holes, np.ndarray, np.ndarray, int]]:
        """Each piece's holes, the cells that it answers for, its rows' numbers, and its start."""
        if not len(timeline.rows):
            return
        grid, row = _lay(self.clock, values, timeline, self.center, self.scale)
        with one_blas_thread():
            for start, core, stop in _overlapping(grid):
                cells = np.zeros((stop - start, len(self.center)), bool)
                own = slice(core.start - start, core.stop - start)
                cells[own] = wanted[row[core]] & (row[core] >= 0)[:, None]
                if cells.any():
                    yield self._holes(grid.part(start, stop)), cells, row[start:stop], start

    def _holes(self, grid: StepGrid) -> Holes:
        return spikes.without_spikes(self.process, grid, self.changes)


class Fitted(NamedTuple):
    series: TimeSeries
    held_out: Cells  # what an early step of the fit predicted for cells that it had not seen
    autocorrelated: bool
    learned: np.ndarray  # for each column, whether the fit saw enough of it


def fit_series(values: np.ndarray, timeline: Timeline, always: bool) -> Fitted | None:
    """The model of columns that vary: ``always``, or only if rows correlate with earlier ones."""
    clock, ends = Clock.of(timeline.times, timeline.series), timeline.ends
    first, last = clock.positions(timeline.times[[np.r_[0, ends[:-1] + 1], ends]])
    center, scale = _standardisation(values, timeline)
    grid, row = _lay(clock, values, timeline.sample(_FITTED_CELLS // len(center)), center, scale)
    predictors = Predictors.of(clock.cycles, grid, (last - first).max())
    with one_blas_thread():
        if not ((autocorrelated := estimation.is_autocorrelated(grid, predictors)) or always):
            return None
        process, changes, held, predicted = estimation.estimate(grid, predictors)
    held_out = _cells(held, row, (predicted * scale + center)[held][:, None])
    learned = (~np.isnan(grid.values)).sum(axis=0) >= min(estimation.FEW_CELLS, len(values) / 2)
    series = TimeSeries(clock, process, center, scale, changes)
    return Fitted(series, held_out, autocorrelated, learned)


def _standardisation(values: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Each column's mean and sd, with its extremes drawn in unless they are all that varies."""
    found = []
    for column in values.T:
        cells = column[timeline.rows]
        cells = cells[~np.isnan(cells)]
        low, high = np.quantile(cells, [0.02, 0.98])
        cells = cells.clip(low, high) if low < high else cells
        found.append((cells.mean(), cells.std()))
    return np.transpose(found)


def _lay(
    clock: Clock, values: np.ndarray, timeline: Timeline, center: np.ndarray, scale: np.ndarray
) -> tuple[StepGrid, np.ndarray]:
    """The standardised grid, and the table's row at each step of it, or -1."""
    grid, place = clock.lay(len(center), timeline.times, timeline.series)
    for j, column in enumerate(values.T):
        grid.values[place, j] = (column[timeline.rows] - center[j]) / scale[j]
    row = np.full(len(grid.age), -1)
    row[place] = timeline.rows
    return grid, row


def _overlapping(grid: StepGrid) -> Iterator[tuple[int, slice, int]]:
    """The start, core and stop of each piece. The cores cover the grid.

    A core ends where a series does or where every column is seen nearby, if that can be had.
    """
    n, d = grid.values.shape
    size, clear, near = np.arange(n + 1) * d / 10, np.ones(n + 1, bool), _OVERLAP // 4
    for column in grid.values.T:
        holes = np.r_[0, np.cumsum(np.isnan(column))]
        size += 0.9 * holes
        unseen = holes[near:] - holes[:-near] == near
        clear[near:] &= ~unseen
        clear[:-near] &= ~unseen
    cuts, start = np.flatnonzero(clear | np.r_[grid.age == 0, True]), 0
    while start < n:
        usual, largest = np.searchsorted(size, size[start] + [_PIECE, _LARGEST_PIECE])
        before = np.searchsorted(cuts, usual, side="right") - 1
        stop = min(cuts[before + (cuts[before] <= start)], largest)
        after = _OVERLAP * (stop < n and grid.age[stop] > 0)
        yield start - min(_OVERLAP, grid.age[start]), slice(start, stop), min(stop + after, n)
        start = stop


def _cells(chosen: np.ndarray, row: np.ndarray, values: np.ndarray) -> Cells:
    step, column = np.nonzero(chosen)
    return Cells(row[step], column, values)


def _joined(parts: list[Cells], width: int) -> Cells:
    """In the order of the table's rows."""
    empty = Cells(np.empty(0, int), np.empty(0, int), np.empty((0, width)))
    row, column, values = map(np.concatenate, zip(empty, *parts, strict=True))
    order = np.argsort(row, kind="stable")
    return Cells(row[order], column[order], values[order])
