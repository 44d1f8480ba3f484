"""A table in time order: its readings, its fills and its forecast, with their bands."""

from importlib import import_module
from typing import Any

import numpy as np

from covary.data.labelled import locate_once
from covary.data.opening import read_rows
from covary.errors import CovaryError, option
from covary.models.model import Model
from covary.plot import canvas
from covary.plot.canvas import BLUE, GREY, ORANGE

_MOST_COLUMNS, _MOST_SERIES = 8, 3


def filled(
    model: Model,
    table: Any,
    columns: Any = None,
    *,
    steps: int = 0,
    last: int = 2000,
    level: float = 0.95,
    ax: Any = None,
) -> np.ndarray:
    """Each column against time, with its holes filled and a forecast of so many ``steps``.

    It shows the ``last`` rows of each series, the first three series of a panel, and unless
    ``columns`` chooses, the first eight columns of numbers.

    >>> import covary as cv
    >>> table = {"day": np.arange(30), "level": np.where(np.arange(30) % 7, np.arange(30), np.nan)}
    >>> filled(cv.fit(table, time="day"), table, steps=5).shape
    (1, 1)
    """
    if (timing := model.timing) is None:
        raise CovaryError(f"This figure needs a model that was fitted with {option('time')}.")
    rows = read_rows(table, model.schema)
    numbers = [model.names[i] for i in model.schema.numbers]
    shown = locate_once(model.names, numbers[:_MOST_COLUMNS] if columns is None else columns)
    timeline, labels = timing.timeline(rows).last(max(last, 1)), timing.keys.labels(rows)
    if not (series := np.unique(timeline.series)[:_MOST_SERIES]).size:
        raise CovaryError("No row has a time to itself, so there is nothing to draw.")
    seen = (block := rows.sample(rows.count)).values
    row, column, value, ends, *_ = model.filling(rows, level)(block, 0)
    past = np.array([seen] * 3)
    past[:, row, column] = [value, *ends.values()]
    future = model.future(rows, steps, level) if steps else None

    size = 4 + 4 * min(len(series), 2), 2 + 1.5 * len(shown)
    panels, band = canvas.panels(ax, len(shown), len(series), size), canvas.percent(level)
    marks: dict[str, Any] = {}
    for (i, k), each in np.ndenumerate(panels):
        own, j = timeline.series == series[k], shown[i]
        times, index = timeline.times[own], timeline.rows[own]
        holes = np.isnan(seen[index, j])
        marks["read"] = each.plot(times, seen[index, j], ".-", color=GREY, lw=1, markersize=1.5)[0]
        near = holes | np.r_[holes[1:], False] | np.r_[False, holes[:-1]]
        if holes.any():
            fills = np.where(near, past[:, index, j], np.nan)
            marks[f"filled, with {band} band"] = _band(each, times, fills, BLUE)
        if future is not None:
            ahead = np.c_[past[:, index[-1], j], future.values[:, k, :, j]]
            later = np.r_[times[-1], future.times[k]]
            marks[f"forecast, with {band} band"] = _band(each, later, ahead, ORANGE)
        each.margins(x=0.01)
        each.set_ylabel("" if k else canvas.plain(model.names[j]))
        each.sharex(panels[0, k])
        each.tick_params(labelbottom=i == len(shown) - 1)
    canvas.legend_above(panels[0, 0], [(mark, label) for label, mark in marks.items()])
    for code, each in zip(series, panels[-1], strict=True):
        unit = f", in {canvas.plain(labels.levels[code])}" if labels else ""
        each.set_xlabel(canvas.plain(timing.keys.time) + unit)
        if timeline.times.dtype.kind == "M":
            dates: Any = import_module("matplotlib.dates")
            each.xaxis.set_major_locator(ticks := dates.AutoDateLocator(minticks=3, maxticks=7))
            each.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
    return panels


def _band(ax: Any, times: np.ndarray, values: np.ndarray, color: str) -> tuple[Any, Any]:
    """A line, and a band between the two other rows of ``values``."""
    band = ax.fill_between(times, *values[1:], color=(color, 0.22), linewidth=0)
    return band, ax.plot(times, values[0], color=color, linewidth=1.3)[0]
