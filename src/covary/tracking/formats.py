"""The files of satellite receivers: GPX and NMEA."""

import os
import re
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from covary.data.files.options import Reading
from covary.data.files.origin import Origin
from covary.data.files.table import Table, open_table
from covary.errors import CovaryError
from covary.tracking.headers import KNOT

_SENTENCE = re.compile(r"\$[^$\r\n*]*(?:\*[0-9A-Fa-f]{2})?")
_NMEA = re.compile(rb"\$[A-Z]{2}(GGA|RMC|GSV|GSA|GLL),")
Fixes = list[dict[str, Any]]


def open_log(source: Any, reading: Reading = Reading()) -> Table:  # noqa: B008
    """A sensor's table. The fixes of a GPX or NMEA file, which is told by its content, are one."""
    if not isinstance(source, str | os.PathLike):
        return open_table(source, reading)
    origin, start = Origin(source), b""
    if origin.path.is_file():
        with origin.path.open("rb") as file:
            start = file.read(2**14)
    if not (b"<gpx" in start or _NMEA.search(start)):
        return open_table(origin, reading)
    text, source = origin.path.read_text("utf-8-sig", errors="replace"), origin.name
    fixes, notes = (_read_gpx if b"<gpx" in start else _read_nmea)(text, source)
    if not fixes:
        raise CovaryError(" ".join([f"{source} holds no fix with a time.", *notes]))
    frame = pl.DataFrame(fixes, infer_schema_length=None)
    table = open_table(frame.select(c for c in frame if c.null_count() < len(c)).lazy())
    table.name, table.contents.notes = source, notes
    return table


def _read_gpx(text: str, name: str) -> tuple[Fixes, list[str]]:
    import gpxpy.gpx

    try:
        points = list(gpxpy.parse(text).walk(only_points=True))
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise CovaryError(f"{name} is not whole GPX: {error}") from None
    fixes = [
        {
            "t": point.time.replace(tzinfo=point.time.tzinfo or UTC).astimezone(UTC),
            "lat": point.latitude,
            "lon": point.longitude,
            "hdop": point.horizontal_dilution,
            "speed": point.speed,
            "course": point.course,
        }
        for point in points
        if point.time and point.type_of_gpx_fix != "none"
    ]
    skipped = len(points) - len(fixes)
    return fixes, [f"Skipped {skipped} points with no time or no fix."] * (skipped > 0)


def _read_nmea(text: str, name: str) -> tuple[Fixes, list[str]]:
    """The GGA and RMC sentences of one moment make one fix. Only RMC has the date."""
    import pynmea2

    fixes: Fixes = []
    damaged, checked = 0, "*" in text
    for line in _SENTENCE.findall(text):
        try:
            sentence = pynmea2.parse(line, check=checked)
            if not (isinstance(sentence, pynmea2.GGA | pynmea2.RMC) and sentence.lat):
                continue
            clock = datetime.combine(date.min, sentence.timestamp, None) - datetime.min
            fix = {"t": clock.total_seconds(), "lat": sentence.latitude, "lon": sentence.longitude}
            if isinstance(sentence, pynmea2.GGA):
                valid, fix["hdop"] = sentence.gps_qual != 0, float(sentence.horizontal_dil or "nan")
            else:
                valid, fix["day"] = sentence.status == "A", sentence.datestamp and sentence.datetime
                fix["speed"] = float(sentence.data[6] or "nan") * KNOT
                fix["course"] = float(sentence.data[7] or "nan")
        except pynmea2.SentenceTypeError:
            continue  # whole, but of a kind that holds no fix
        except (ValueError, TypeError, IndexError):
            damaged += 1
            continue
        if valid and fixes and fixes[-1]["t"] == fix["t"]:
            fixes[-1] = fix | fixes[-1]
        elif valid:
            fixes.append(fix)

    # The clock of the day runs on through midnight, until a date says otherwise.
    seconds = np.unwrap([fix["t"] for fix in fixes], period=86400).tolist()
    days = [fix.pop("day", None) for fix in fixes]
    starts = [day and day - timedelta(seconds=t) for day, t in zip(days, seconds, strict=True)]
    start = next(filter(None, starts), None)
    for fix, t, stated in zip(fixes, seconds, starts, strict=True):
        start = stated or start
        fix["t"] = start + timedelta(seconds=t) if start else t
    return fixes, [f"Skipped {damaged} damaged sentences."] * (damaged > 0)
