"""Refuses a table whose dates show that its rows are not one step after another."""

from typing import Any

import numpy as np

from covary.data import frames, labelled
from covary.errors import CovaryError

_AS_THEY_ARE = "If each row is the next step anyway, pass the readings without their dates."


def check_dates(table: Any, *, steps_vary: bool) -> None:
    """Dates must rise, and evenly unless the model moves differently at each step."""
    if (dates := _dates(table)) is None or len(dates) < 2:
        return
    zoned = getattr(dates.dtype, "time_zone", None)
    times = _as_array(dates.dt.replace_time_zone(None) if zoned else dates)  # as clocks showed them
    absolute = dates.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zoned else dates
    gaps = np.diff(_as_array(absolute)) / np.timedelta64(1, "s")
    if (backwards := ~(gaps >= 0)).any():
        row = int(backwards.argmax())
        raise CovaryError(
            f"The dates of ys are not in order: {_pair(times, row)}. Sort the rows by date, oldest "
            f"first. {_AS_THEY_ARE}"
        )
    # Months, and days on which the clocks change, are uneven by less than this.
    usual = np.quantile(gaps, 0.5, method="lower")
    uneven = ~(abs(gaps - usual) < usual / 2)
    if times.dtype.kind == "M" and uneven.any() and round(usual / 86_400) == 1:
        days = times.astype("datetime64[D]")
        if np.is_busday(days).all():  # then a weekend is no gap
            uneven = np.busday_count(days[:-1], days[1:]) != 1
    index = getattr(table, "index", None)  # which may state its own calendar, with holidays
    stated = hasattr(index, "tz") and getattr(index, "freq", None) is not None
    if uneven.any() and not (steps_vary or stated):
        raise CovaryError(
            f"The dates of ys are not evenly spaced: {_pair(times, int(uneven.argmax()))}, but the "
            "model takes each row as one step. Add a row of NaN for each absent date, as pandas' "
            f"asfreq does, or give a transition for each step. {_AS_THEY_ARE}"
        )


def _dates(table: Any) -> Any:
    """A pandas index of dates or durations, or else a frame's only such column, or None."""
    if not (frames.is_frame(table) or labelled.is_series(table)):
        return None
    import narwhals as nw

    if hasattr(table, "iloc"):
        index = table.index.to_timestamp() if hasattr(table.index, "to_timestamp") else table.index
        if index.dtype.kind in "mM":
            return nw.from_native(index.to_series(), series_only=True)
    frame = frames.wrap(table) if frames.is_frame(table) else None
    kinds = {} if frame is None else frame.schema
    names = [name for name, kind in kinds.items() if kind in (nw.Date, nw.Datetime, nw.Duration)]
    return frame.get_column(names[0]) if frame is not None and len(names) == 1 else None


def _as_array(dates: Any) -> np.ndarray:
    times = np.asarray(dates.to_numpy())
    return times if times.dtype.kind in "mM" else times.astype("datetime64[us]")


def _pair(times: np.ndarray, row: int) -> str:
    first, second = (
        np.datetime_as_string(time, "auto") if times.dtype.kind == "M" else time
        for time in times[row : row + 2]
    )
    return f"row {row} is at {first} and row {row + 1} at {second}"
