"""Dates and times of day, however they are spelled, as seconds."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from covary.errors import CovaryError

_MOMENT = (
    r"(?i)^(?<day>.*?)[\sT,]*(?:\b|T)(?:(?<hour>\d\d?):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-6]\d(?:[.,]\d+)?))?\s*(?<half>[AP]M)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
_DAYS = [
    *(f"%Y{mark}%m{mark}%d" for mark in ("-", "/", ".", "")),
    *(day + year for day in ("%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-") for year in ("%Y", "%y")),
    *("%d.%m.%Y", "%d.%m.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    "",  # a time of day alone
]


class Times(NamedTuple):
    """A column of times."""

    seconds: np.ndarray  # NaN where one is missing
    dated: bool  # whether they were dates, which count from 1970 in UTC


def parse_times(text: pl.Series, day_format: str | None, where: Callable[[int], str]) -> np.ndarray:
    """Seconds since 1970. A time without a zone is taken as UTC, wherever this is run."""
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
                f"{where(parts['day'].index_of(day) or 0)}: column {text.name!r} has dates such "
                f"as {day!r}, which may have the day or the month first. Pass --date-format "
                f"{spelling} or --date-format {other}."
            )
    midnight = pl.col("day").replace_strict(midnights, default=None, return_dtype=pl.Float64)
    seconds = parts.select(midnight + _time_of_day()).to_series()
    if (odd := (seconds.is_null() & text.is_not_null()).arg_true()).len():
        raise CovaryError(
            f"{where(odd[0])}: column {text.name!r} holds times, but this cell is "
            f"{text[odd[0]][:60]!r}. Correct it, or say how dates are written, as in --date-format "
            "%d/%m/%Y, or leave the line out with --skip-line."
        )
    return seconds.to_numpy()


def _midnights(days: list[str], spelling: str) -> dict[str, float]:
    """The start of each day that can be read in this way."""
    read = {}
    for day in days:
        with suppress(ValueError, re.error):
            start = datetime.strptime(day, spelling).replace(tzinfo=UTC)
            read[day] = start.timestamp() if day else 0.0
    return read


def _time_of_day() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half, hour = pl.col("half").str.to_uppercase(), number("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "PM"))
    zone = 60 * number("zone_hour") + number("zone_minute")
    zone = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    return 60 * (60 * hour + number("minute") - zone) + number("second")
