"""Spikes: cells far from both their neighbours and what the model expects. They count as holes."""

import numpy as np

from covary.models.time_series.autoregression import Autoregression, Holes
from covary.models.time_series.clock import StepGrid

_SUSPECT = 4.0  # usual changes from the running median
_SPIKE = 6.0  # sds from the value that all other cells predict


def usual_changes(grid: StepGrid) -> np.ndarray:
    """For each column, a robust sd of the change from one seen cell to the next."""
    series, found = np.cumsum(grid.age == 0), []
    for column in grid.values.T:
        seen = ~np.isnan(column)
        changes = abs(np.diff(column[seen]))[np.diff(series[seen]) == 0]
        # A column that mostly stands still, such as rain, is judged by the times that it moves.
        found.append(np.quantile(changes[changes > 0], 0.75) / 1.15 if changes.any() else 1.0)
    return np.array(found)


def suspects(grid: StepGrid, changes: np.ndarray) -> np.ndarray:
    """The cells that Hampel's filter doubts. A jump to a new level is not among them."""
    found, series = np.zeros(grid.values.shape, bool), np.cumsum(grid.age == 0)
    for j, column in enumerate(grid.values.T):
        if not len(rows := np.flatnonzero(~np.isnan(column))):
            continue
        cells, counts = column[rows], np.bincount(series[rows])
        stop, count = np.cumsum(counts)[series[rows]], counts[series[rows]]
        window = np.clip(np.arange(len(rows)) - 2, stop - count, stop - 5).clip(0)
        medians = np.sort(cells.take(window[:, None] + np.arange(5), mode="clip"))[:, 2]
        far = abs(cells - medians) > _SUSPECT * changes[j]
        # A series too short for a median of five is judged by the whole column.
        found[rows, j] = np.where(count < 5, abs(cells) > _SUSPECT, far)
    return found


def hide(grid: StepGrid, cells: np.ndarray) -> StepGrid:
    return grid._replace(values=np.where(cells, np.nan, grid.values))


def confirm(doubted: np.ndarray, grid: StepGrid, holes: Holes) -> np.ndarray:
    """Which of the suspects are spikes, given the ``holes`` that they were hidden among."""
    spikes = doubted.copy()
    if doubted.any():
        sd = np.sqrt(holes.variances[doubted[holes.missing]])
        spikes[doubted] = abs(grid.values - holes.mean)[doubted] > _SPIKE * sd
    return spikes


def without_spikes(process: Autoregression, grid: StepGrid, changes: np.ndarray) -> Holes:
    """The holes of the grid, with its spikes among them."""
    doubted = suspects(grid, changes)
    holes = Holes(process, hide(grid, doubted))
    if ((spikes := confirm(doubted, grid, holes)) == doubted).all():
        return holes
    del holes  # two at once would double the memory
    return Holes(process, hide(grid, spikes))
