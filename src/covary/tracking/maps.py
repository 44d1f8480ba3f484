"""A track as a line for a map: GPX, GeoJSON or KML."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import polars as pl

from covary.data.files.atomic import whole_file

YEAR_2000 = 946_684_800  # a later count of seconds is taken to run from 1970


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
