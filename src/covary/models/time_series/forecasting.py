"""The rows that follow a table."""

from typing import Any, NamedTuple

import numpy as np

from covary.data.keys import new_table
from covary.data.rows import Block, Rows
from covary.errors import CovaryError, option
from covary.models.answers.imputation import Imputer
from covary.models.support import Support
from covary.models.time_series.keys import Keys
from covary.models.time_series.series import MOST_FORECAST_CELLS
from covary.models.time_series.timing import Timing

_MOST_CELLS = 20_000_000


class Future(NamedTuple):
    series: np.ndarray  # the code of each
    times: np.ndarray  # (series, steps)
    values: np.ndarray  # (1 or 3, series, steps, columns): estimates, then low and high ends


def future_rows(
    timing: Timing, by_row: Imputer, rows: Rows, steps: Any, level: float | None
) -> Future:
    timeline = timing.timeline(rows)
    if not len(ends := timeline.ends):
        raise CovaryError(f"No row has a {timing.keys.time!r} to itself, so nothing follows.")
    most = min(MOST_FORECAST_CELLS, _MOST_CELLS // len(ends)) // len(timing.columns)
    if isinstance(steps, bool) or not (isinstance(steps, int | np.integer) and 0 < steps <= most):
        raise CovaryError(f"{option('steps', steps)} must be a whole number from 1 to {most:,}.")
    rest = by_row.filling(rows, level)
    times, cells = timing.series.forecast(timing.read(by_row, rows)[0], timeline, int(steps))
    work = timing.overlay(by_row, rows, timing.estimates(by_row.legal.support, cells, level), rest)
    patch = work(Block(np.full((times.size, len(rows.names)), np.nan)), 0)
    values = np.full((1 + len(patch.beside), times.size, len(rows.names)), np.nan)
    values[:, patch.row, patch.column] = [patch.value, *patch.beside.values()]
    return Future(timeline.series[ends], times, values.reshape(len(values), *times.shape, -1))


def future_table(future: Future, keys: Keys, support: Support, rows: Rows) -> Any:
    """A table like that of these rows: the series, the time, and each column of numbers."""
    series, times, values = future
    columns: dict[Any, Any] = {}
    if labels := keys.labels(rows):
        columns[keys.series] = [labels.levels[code] for code in series.repeat(times.shape[1])]
    columns[keys.time] = times.ravel()
    numbers = rows.schema.numbers
    for i in numbers:
        whole = support.whole[i] and abs(values[..., i]).max() < 2**53
        columns[rows.names[i]] = values[0, ..., i].ravel().astype(int if whole else float)
    for i in numbers:
        for side, ends in zip(("low", "high"), values[1:, ..., i], strict=False):
            if (name := f"{rows.names[i]}_{side}") in columns:
                raise CovaryError(f"The table already has a column {name!r}. Rename it.")
            columns[name] = ends.ravel().astype(columns[rows.names[i]].dtype)
    return new_table(rows, columns, keys.time, keys.local)
