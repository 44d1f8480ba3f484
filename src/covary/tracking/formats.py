"""The files of satellite receivers and of maps: GPX and NMEA in; GPX, GeoJSON and KML out."""

import json
import os
import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polars as pl

from covary.data.files.atomic import whole_file
from covary.data.files.options import Reading
from covary.data.files.origin import Origin
from covary.data.files.table import Table, open_table
from covary.errors import CovaryError

KNOT = 1852 / 3600  # m/s
YEAR_2000 = 946_684_800  # a later count of seconds is taken to run from 1970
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


def is_map_file(path: str | os.PathLike[str] | None) -> bool:
    return Path(path or "").suffix.lower() in _WRITERS


def write_map(table: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the ``lat`` and ``lon`` of a track's table in the format of the path's suffix."""
    if table["t"].dtype.is_numeric() and table["t"][0] > YEAR_2000:
        table = table.with_columns(t=(pl.col("t") * 1e6).round().cast(pl.Int64).cast(pl.Datetime))
    if table["t"].dtype == pl.Datetime:
        table = table.with_columns(pl.col("t").dt.replace_time_zone("UTC"))
    sd = ((pl.col("x_sd") ** 2 + pl.col("y_sd") ** 2) / 2).sqrt().round(3)
    points = table.select("t", pl.col("lon", "lat").round(8), sd=sd).drop_nans("lat")
    with whole_file(path) as stream:
        stream.write(_WRITERS[Path(path).suffix.lower()](points))


def _gpx(points: pl.DataFrame) -> bytes:
    from gpxpy import gpx

    dated, file, track = points["t"].dtype == pl.Datetime, gpx.GPX(), gpx.GPXTrack()
    rows = (
        gpx.GPXTrackPoint(lat, lon, time=t if dated else None) for t, lon, lat, _ in points.rows()
    )
    track.segments.append(gpx.GPXTrackSegment(list(rows)))
    file.tracks, file.creator = [track], "covary"
    return file.to_xml().encode()


def _geojson(points: pl.DataFrame) -> bytes:
    """One line, with the time and the sd in metres of each of its points."""
    dated = points["t"].dtype == pl.Datetime
    times = points["t"].dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ") if dated else points["t"]
    line = {"type": "LineString", "coordinates": points.select("lon", "lat").rows()}
    each = {"times": times.to_list(), "sd": points["sd"].to_list()}
    feature = {"type": "Feature", "geometry": line, "properties": {"coordinateProperties": each}}
    return json.dumps({"type": "FeatureCollection", "features": [feature]}).encode()


def _kml(points: pl.DataFrame) -> bytes:
    node = root = ElementTree.Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    for tag in ("Document", "Placemark", "LineString"):
        node = ElementTree.SubElement(node, tag)
    ElementTree.SubElement(node, "tessellate").text = "1"
    places = (f"{lon:.8f},{lat:.8f}" for lon, lat in points.select("lon", "lat").rows())
    ElementTree.SubElement(node, "coordinates").text = " ".join(places)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


_WRITERS = {".gpx": _gpx, ".geojson": _geojson, ".kml": _kml}
