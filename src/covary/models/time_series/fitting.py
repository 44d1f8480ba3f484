"""From a table and its row model to a ``Timing``, if neighbouring rows tell anything."""

from dataclasses import replace

import numpy as np

from covary.data.rows import Block, Rows, Work
from covary.errors import CovaryError, option
from covary.models.answers.imputation import Imputer
from covary.models.time_series.bending import choose_margins
from covary.models.time_series.keys import Keys
from covary.models.time_series.series import Cells, fit_series
from covary.models.time_series.timeline import Timeline
from covary.models.time_series.timing import Timing, read_cells, transform
from covary.names import listing

_MOST_COLUMNS = 60
_MOST_CELLS = 20_000_000  # that are read into memory without being asked
_CHEAP = 5000  # cells. So few are modelled even if their order tells nothing, to allow a forecast.
_CLEARLY = 2  # a t statistic
_FEWEST_STEPS = 7
_TOO_FEW_TO_TEST = 50  # rows, below which a user who names the time is believed


def fit_timing(
    by_row: Imputer, rows: Rows, keys: Keys, logged: list[int], related: list[int]
) -> tuple[Timing | None, list[str]]:
    """The timing and its notes. What stands in its way is refused only if the user asked for it.

    ``logged`` columns are on the log scale, and ``related`` ones are in an exact relation.
    """
    try:
        timing, notes = _fit(by_row, rows, keys, logged, related)
    except CovaryError as cause:
        if keys.asked:
            raise
        return None, [f"Skipped the dates in {keys.time!r}. {cause}"]
    return timing, notes or [f"Skipped the dates in {keys.time!r}: their order tells nothing."]


def _fit(
    by_row: Imputer, rows: Rows, keys: Keys, logged: list[int], related: list[int]
) -> tuple[Timing | None, list[str]]:
    if not keys.asked and rows.size > _MOST_CELLS:
        raise CovaryError(f"That needs the table in memory; {option('time', keys.time)} allows it.")
    keys, timeline = keys.fitted(rows)
    if (steps := np.count_nonzero(np.diff(timeline.series) == 0)) < _FEWEST_STEPS:
        raise CovaryError(
            f"Only {steps} rows follow an earlier one in {keys.time!r}, and a model of their order "
            f"needs {_FEWEST_STEPS}."
        )
    columns, table = _varying_columns(by_row, rows, timeline)
    values = table[:, columns]
    names = [rows.names[i] for i in columns]
    free = ~np.isin(columns, [*logged, *related, *by_row.legal.support.levels])
    margins = choose_margins(values, timeline, np.isin(columns, logged), free)
    transform(margins, values)
    if (fitted := fit_series(values, timeline, keys.asked or values.size <= _CHEAP)) is None:
        return None, []
    timing = Timing(keys, columns, np.zeros(len(columns), bool), margins, fitted.series)
    if fitted.autocorrelated or (keys.asked and len(timeline.rows) < _TOO_FEW_TO_TEST):
        gains = _gains(timing, by_row.filling(rows, None), table, fitted.held_out)
        if keys.asked or gains.max() > _CLEARLY or gains.sum() > 0:
            timing = replace(timing, used=fitted.learned & (gains > -_CLEARLY))
    left_out = keys.left_out(rows, timeline) if timing.used.any() else []
    return timing, [*_notes(timing, names), *left_out]


def _varying_columns(
    by_row: Imputer, rows: Rows, timeline: Timeline
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and the categories whose levels lie on a line, if they vary; and all cells."""
    kinds = enumerate(rows.schema.columns)
    columns = np.array([i for i, c in kinds if c.ordered or len(c.levels or ()) <= 2], int)
    if len(columns) > _MOST_COLUMNS:
        raise CovaryError(
            f"A table in time order may have {_MOST_COLUMNS} columns of numbers, and this has "
            f"{len(columns)}. Choose some with {option('columns')}."
        )
    table = read_cells(by_row, rows, slice(None))
    trends = np.array([_trend(table[timeline.rows, i]) for i in columns])
    if not (varying := np.count_nonzero(~np.isnan(trends))):
        raise CovaryError("No column of numbers varies, so there is nothing to follow in time.")
    # The fit uses random numbers, which must not depend on the order of the table's columns.
    return columns[np.argsort(trends, kind="stable")[:varying]], table


def _trend(cells: np.ndarray) -> float:
    """The correlation with the order of the rows, or NaN for a constant."""
    seen = np.flatnonzero(~np.isnan(cells))
    if not len(seen) or not np.ptp(cells[seen]):
        return np.nan
    return round(float(np.corrcoef(seen, cells[seen])[0, 1]), 9)


def _gains(timing: Timing, fill: Work, table: np.ndarray, held: Cells) -> np.ndarray:
    """For each column, the t statistic of the series' gain over the row's own ``fill``."""
    chosen, row = np.unique(held.row, return_inverse=True)
    values = table[chosen]
    values[row, timing.columns[held.column]] = np.nan
    patch = fill(Block(values), 0)
    values[patch.row, patch.column] = patch.value
    both = np.array([values, table[chosen]])[..., timing.columns]
    by_row, truth = timing.margins.to_latent(both)[:, row, held.column]
    gains = (by_row - truth) ** 2 - (held.values[:, 0] - truth) ** 2
    total, squares = (np.bincount(held.column, g, len(timing.columns)) for g in (gains, gains**2))
    return total / np.sqrt(np.where(squares > 0, squares, 1))


def _notes(timing: Timing, names: list[object]) -> list[str]:
    keys, found = timing.keys, timing.series.process.predictors.cycles
    if not timing.used.any():
        return [
            f"Neighbouring rows in {keys.time!r} tell nothing, so each row is filled by itself."
        ]
    within = "" if keys.series is None else f" within each {keys.series!r}"
    cycles = [f"{length:g}-step" if name == "other" else name for name, length in found.items()]
    cycle = f", allowing for a {cycles[0]} cycle" if cycles else ""
    if len(cycles) > 1:
        cycle = f", allowing for {', '.join(cycles[:-1])} and {cycles[-1]} cycles"
    notes = [f"Rows are in the order of {keys.time!r}{within}{cycle}, and inform their neighbours."]
    if not keys.asked:
        notes[0] += f" {option('time', 'none', python='time=None')} takes each by itself."
    shortest = next(iter(timing.series.clock.cycles), None)
    if shortest and shortest not in found:
        notes.append(f"The rows span too little time to show a {shortest} cycle, which needs two.")
    if alone := [name for name, used in zip(names, timing.used, strict=True) if not used]:
        notes.append(f"Holes in {listing(alone)} are filled from their own rows, which tell more.")
    return notes
