"""Dates and times of day, however they are spelled, as seconds."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from covary.data.libraries import cells_of
from covary.data.notation import MISSING, SAMPLE, Notation
from covary.data.refusals import passing
from covary.errors import CovaryError

_MOMENT = (
    r"(?i)^(?P<day>.*?)[\sT,]*(?:\b|T)(?:(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?\s*(?P<half>[AP]M)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_DAYS = [
    *(f"%Y{mark}%m{mark}%d" for mark in ("-", "/", ".", "")),
    *(day + year for day in ("%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-") for year in ("%Y", "%y")),
    *("%d.%m.%Y", "%d.%m.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    *("%Y-%m", "%b %Y", "%B %Y", "%Y %b"),
    "",  # a time of day alone
]
_CONVERT = "convert the column to dates"


class Times(NamedTuple):
    """A column of times."""

    seconds: np.ndarray  # NaN where one is missing
    dated: bool  # whether they were dates, which count from 1970 in UTC


def parse_times(
    cells: Any,
    where: Callable[[int], str],
    day_format: str | None = None,
    notation: Notation = Notation(),  # noqa: B008
) -> Times:
    """Numbers as they are, and dates, durations or times of day in seconds.

    ``cells`` is a column of any library. A time without a zone is taken as UTC, wherever this is
    run. ``where(row)`` names a row in a refusal.

    >>> parse_times(["2 Jan 1970", None], str)
    Times(seconds=array([86400.,    nan]), dated=True)
    """
    if str(getattr(cells, "dtype", None)) == "String":  # of Polars
        return _parse_text(cells, where, day_format, notation)
    zoned = getattr(getattr(cells, "dtype", None), "tz", None)  # pandas would give objects
    array = np.asarray(cells, "datetime64[us]" if zoned else None)
    if array.dtype.kind in "iuf":
        return Times(notation.without_codes(array.astype(float)), dated=False)
    if array.dtype.kind in "mM":
        dated = array.dtype.kind == "M"
        since = array - np.datetime64(0, "s") if dated else array
        return Times(since / np.timedelta64(1, "s"), dated)
    import polars as pl

    texts = [str(c.total_seconds() if isinstance(c, timedelta) else c) for c in array.flat]
    seconds, dated = _parse_text(pl.Series(texts, dtype=pl.String), where, day_format, notation)
    return Times(seconds.reshape(array.shape), dated)


def _parse_text(
    text: Any, where: Callable[[int], str], day_format: str | None, notation: Notation
) -> Times:
    top = notation.parse((column := cells_of(text)).part(0, SAMPLE))
    if top.words > np.count_nonzero(~np.isnan(top.values)):
        text = text.str.strip_chars()
        missing = text.str.to_lowercase().is_in([*MISSING, *notation.spellings])
        return Times(_parse_dates(text.set(missing, None), day_format, where), dated=True)
    seconds, odd, *_ = notation.parse(column)
    if len(odd):
        raise _odd_time(where(int(odd[0])), text[int(odd[0])].strip())
    return Times(seconds, dated=False)


def is_date(cell: Any, needs_day: bool = False) -> bool:
    """Whether this cell is a date or a time of day, in any spelling."""
    found = re.match(_MOMENT, text := str(cell).strip())
    if not (found and re.search(r"\d", found["day"] if needs_day else text)):
        return False
    return any(_midnights([found["day"]], spelling) for spelling in _DAYS)


def _parse_dates(text: Any, day_format: str | None, where: Callable[[int], str]) -> np.ndarray:
    import polars as pl

    parts = text.str.extract_groups(_MOMENT).struct.unnest()
    days = parts["day"].drop_nulls().unique(maintain_order=True).to_list()
    # The time of day needs no format.
    formats = [re.split(r"[\sT]*%[HI]", day_format)[0]] if day_format else _DAYS
    readings = {spelling: _midnights(days, spelling) for spelling in formats}
    spelling = max(readings, key=lambda key: len(readings[key]))
    midnights = readings[spelling]
    for other, rival in readings.items():
        if rival != midnights and len(rival) == len(days):
            day = next(day for day in days if rival[day] != midnights[day])
            raise CovaryError(
                f"{where(parts['day'].index_of(day) or 0)}: a date such as {day!r} may have the "
                f"day or the month first. To choose between {spelling} and {other}, "
                f"{passing('date_format', 'FORMAT', _CONVERT)}."
            )
    midnight = pl.col("day").replace_strict(midnights, default=None, return_dtype=pl.Float64)
    seconds = parts.select(midnight + _time_of_day()).to_series()
    if (odd := (seconds.is_null() & text.is_not_null()).arg_true()).len():
        raise _odd_time(where(odd[0]), text[odd[0]])
    return seconds.to_numpy()  # type: ignore[no-any-return]


def _odd_time(place: str, cell: str) -> CovaryError:
    return CovaryError(
        f"{place}: the time {cell[:60]!r} is neither seconds nor a date like the others. Correct "
        f"it, or if dates are written in an unusual way, "
        f"{passing('date_format', '%d/%m/%Y', _CONVERT)}."
    )


def _midnights(days: list[str], spelling: str) -> dict[str, float]:
    """The start of each day that can be read in this way."""
    read = {}
    for day in days:
        with suppress(ValueError, re.error):
            start = datetime.strptime(day, spelling).replace(tzinfo=UTC)
            read[day] = start.timestamp() if day else 0.0
    return read


def _time_of_day() -> Any:
    import polars as pl

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half, hour = pl.col("half").str.to_uppercase(), number("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "PM"))
    zone = 60 * number("zone_hour") + number("zone_minute")
    zone = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    return 60 * (60 * hour + number("minute") - zone) + number("second")
