"""GPX and NMEA in; GPX, GeoJSON and KML out."""

import json
from datetime import UTC, datetime
from functools import reduce
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from covary import CovaryError, Tracker
from covary.tracking import ConstantVelocity, LatLon
from covary.tracking.formats import open_log
from covary.tracking.logs import read_file
from covary.tracking.maps import write_map

NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
GPX = """<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk>
<trkseg><trkpt lat="-33.5" lon="151"><time>2025-01-01T10:00:00+10:00</time><hdop>2</hdop></trkpt>
<trkpt lat="-33.6" lon="151"/></trkseg>
<trkseg><trkpt lat="-33.5001" lon="151"><time>2025-01-01T00:00:01.5Z</time></trkpt></trkseg>
</trk></gpx>"""


def sentence(body):
    return f"${body}*{reduce(int.__xor__, body.encode()):02X}"


def gga(time, quality=1):
    return sentence(f"GNGGA,{time},4807.500,N,01130.000,W,{quality},08,0.9,545.4,M,46.9,M,,")


def rmc(time, day, status="A"):
    return sentence(f"GPRMC,{time},{status},4807.500,N,01130.000,W,10.0,84.4,{day},,")


def read(path, text, columns):
    path.write_text(text)
    return read_file("gps", open_log(path), "t", columns)


def test_nmea_runs_through_midnight_and_counts_what_is_damaged(tmp_path):
    lines = [gga("235958.50"), gga("235959.50"), gga("000000.50"), rmc("000000.50", "010125")]
    lines += [gga("000001.50").replace("4807", "4907"), gga("000002.50")[:30]]  # damaged
    lines += [gga("000003.50", 0), rmc("000004.50", "010125", "V"), sentence("GPXYZ,1")]
    lines += [f"NMEA,{rmc('000005.50', '010125')},1735689605500"]  # as Android logs it
    log = read(tmp_path / "log.txt", "\r\n".join(lines), ["lat", "lon", "hdop", "speed", "course"])
    assert_allclose(log.times - NEW_YEAR, [-1.5, -0.5, 0.5, 5.5])
    assert_allclose(log.values[2], [48.125, -11.5, 0.9, 5.144444, 84.4], rtol=1e-6)
    assert "Skipped 2 damaged" in log.notes[0]


def test_nmea_without_a_date_counts_seconds_of_the_day(tmp_path):
    log = read(tmp_path / "a.nmea", "\n".join([gga("235959"), gga("000001")]), ["lat"])
    assert (log.times.tolist(), log.dated) == ([86399, 86401], False)


def test_gpx_in_any_time_zone_is_a_log(tmp_path):
    log = read(tmp_path / "a.gpx", GPX, ["lat", "hdop"])
    assert_allclose(log.times - NEW_YEAR, [0, 1.5])
    assert "Skipped 1 points" in log.notes[0]
    track = Tracker(ConstantVelocity(), gps=LatLon()).filter({"gps": tmp_path / "a.gpx"})
    assert_allclose(track.states.sd[0, :2], 6, rtol=0.15)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GPX[:-20], "not whole GPX"),
        (GPX.replace("time>", "name>"), "no fix"),
        (gga("1", 0), "no fix"),
    ],
)
def test_files_with_no_track_are_refused(tmp_path, text, message):
    with pytest.raises(CovaryError, match=message):
        read(tmp_path / "log", text, ["lat"])


def test_maps_hold_the_track(tmp_path):
    places = np.array([[151.0, -33.5], [151.00012345, -33.50001]])
    table = pl.DataFrame({"t": NEW_YEAR + np.array([0, 0.25]), "x_sd": 2.0, "y_sd": 2.0})
    for suffix in ("gpx", "geojson", "kml"):
        write_map(table.with_columns(lon=places[:, 0], lat=places[:, 1]), tmp_path / f"a.{suffix}")

    again = read_file("gps", open_log(tmp_path / "a.gpx"), "t", ["lon", "lat"])
    assert_allclose(
        np.column_stack([again.times - NEW_YEAR, again.values]), np.c_[[0, 0.25], places]
    )
    (feature,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert feature["geometry"] == {"type": "LineString", "coordinates": places.tolist()}
    assert feature["properties"]["coordinateProperties"]["times"][1] == "2025-01-01T00:00:00.250Z"
    line = ElementTree.parse(tmp_path / "a.kml").find(".//{*}LineString/{*}coordinates").text
    assert [list(map(float, place.split(","))) for place in line.split()] == places.tolist()
