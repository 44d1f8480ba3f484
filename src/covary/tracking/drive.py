"""The tracker for a drive with any of GPS, lidar, an IMU and wheel speed."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.names import locate
from covary.tracking.levels import Learned, Levels
from covary.tracking.logs import Log, check_overlap
from covary.tracking.motion import ConstantVelocity
from covary.tracking.sensors import GPS, LatLon, Sensor, check_degrees, is_fix
from covary.tracking.survey import align, distinct_places
from covary.tracking.track import Track
from covary.tracking.tracker import Tracker
from covary.tracking.vehicle import Imu, Vehicle

SENSORS = ("imu", "speed", "lidar", "gps")
NEARBY = 0.05  # degrees
SPARSE = 5.0  # seconds between fixes
FASTEST = 50.0  # m/s
LIDAR, WHEELS = Learned(0.5, least=0.01), Learned(0.3, least=0.03)


def drive_tracker(
    sensors: Collection[str],
    sd: Mapping[str, Levels] | None = None,
    *,
    gps: Sensor | None = None,
    **options: Any,
) -> Tracker:
    """The tracker of ``covary track``, for some of "gps", "lidar", "imu" and "speed".

    ``sd`` states noise levels by sensor. ``gps`` is that sensor, if it does not read x and y.
    The options are the Tracker's.

    >>> drive_tracker(["gps", "lidar"], sd={"lidar": 0.2}).names
    ('x', 'y', 'vx', 'vy')
    """
    sd = sd or {}
    locate(SENSORS, [*sensors, *sd], "sensor")
    every = {
        "imu": Imu(sd=sd.get("imu")),
        "speed": Sensor("speed", sd=sd.get("speed", WHEELS)),
        "lidar": Sensor("x", "y", sd=sd.get("lidar", LIDAR)),
        "gps": gps or Sensor("x", "y", sd=sd.get("gps", GPS)),
    }
    motion = Vehicle() if {"imu", "speed"} & set(sensors) else ConstantVelocity()
    chosen: dict[str, Any] = {name: sensor for name, sensor in every.items() if name in sensors}
    return Tracker(motion, **options, **chosen)


def track_drive(
    logs: Mapping[str, Log],
    in_degrees: bool,
    sd: Mapping[str, Levels],
    origin: tuple[float, float] | None,
    smooth: bool,
) -> Track:
    """What ``covary track`` makes of these logs. A stated level replaces a column of sds."""
    logs = {name: log._replace(sd=None) if name in sd else log for name, log in logs.items()}
    check_overlap(logs)
    if origin and not in_degrees:
        raise CovaryError("--origin places latitudes and longitudes, and no --gps file has any.")
    places = {name: log for name, log in logs.items() if name in ("gps", "lidar")}
    notes, gps = [], None
    if _is_unlearnable(logs) and "gps" not in sd:
        sd = {**sd, "gps": replace(GPS, least=GPS.guess)}
        notes.append(
            f"The fixes are too far apart to show their noise, so it is taken to be at least "
            f"{GPS.guess:g} m. State it with --sd gps=METRES."
        )
    if in_degrees:
        gps = LatLon(sd=sd.get("gps"), origin=origin or _first_fix(logs["gps"]))
        if "lidar" in logs and not origin:
            gps.offset, gps.rotation, error = align(_on_plane(gps, logs["gps"]), logs["lidar"])
            notes.append(
                f"Matched the GPS fixes to the lidar's frame, to about {error:.2g} m. Its x axis "
                f"is {np.degrees(gps.rotation):z.1f}° anticlockwise from east."
            )
        elif gps.origin and not origin:
            notes.append(
                "x and y are metres east and north of {:.10g}, {:.10g}.".format(*gps.origin)
            )
        places["gps"] = _on_plane(gps, logs["gps"])
    if not places:
        notes.append("With no GPS or lidar, the track starts at (0, 0), heading along x.")

    start = min(log.times.min() for log in logs.values())
    tracker = drive_tracker(logs, sd, gps=gps, prior=_prior(places, start, len(logs) > len(places)))
    track = tracker.learn(logs).smooth(logs) if smooth else tracker.filter(logs)
    return replace(track, notes=(*notes, *_doubts(track), *track.notes))


def _is_unlearnable(logs: Mapping[str, Log]) -> bool:
    """Whether manoeuvres that no sensor sees hide the scatter of the GPS fixes."""
    if "gps" not in logs or logs["gps"].sd is not None or {"imu", "lidar"} & set(logs):
        return False
    times = distinct_places(logs["gps"])[0]
    return len(times) > 1 and bool(np.median(np.diff(times)) >= SPARSE)


def _first_fix(log: Log) -> tuple[float, float]:
    """The first fix that is near the next few, so that no wild one tilts the plane."""
    check_degrees(log.values, log.where)
    order = np.argsort(log.times, kind="stable")
    fixes = log.values[order][is_fix(log.values[order])][:9]
    if not len(fixes):
        raise CovaryError(
            f"{log.where(0)}: neither this row nor any other has a latitude and longitude."
        )
    apart = np.median(abs(fixes[:, None] - fixes).max(axis=2), axis=1)
    lat, lon = fixes[np.argmax(apart <= max(NEARBY, apart.min()))]
    return float(lat), float(lon)


def _on_plane(gps: LatLon, log: Log) -> Log:
    return log._replace(values=gps.convert(log.values, log.where))


def _prior(places: Mapping[str, Log], start: float, driven: bool) -> Gaussian | None:
    """If the first fix comes after other readings, a start anywhere within reach of it."""
    if not places:
        return Gaussian({"x": 0, "y": 0, "heading": 0}, sd=[0, 0, 0])
    times = np.concatenate([log.times for log in places.values()])
    values = np.concatenate([log.values for log in places.values()])
    if (holes := np.isnan(values).any(axis=1)).all():
        raise CovaryError(f"{next(iter(places.values())).where(0)}: no row has both an x and a y.")
    first = np.where(holes, np.inf, times).argmin()
    # A speed within reason also gives a position until the second fix.
    mean, sd = ({}, []) if driven else ({"vx": 0, "vy": 0}, [FASTEST] * 2)
    if times[first] > start:
        mean |= dict(zip("xy", values[first], strict=True))
        sd += [100 + FASTEST * (times[first] - start)] * 2
    return Gaussian(mean, sd=sd) if mean else None


def _doubts(track: Track) -> Iterator[str]:
    if "wheel_scale" in track.states.names:
        scale = float(track.states.batch[-1]["wheel_scale"].mean)
        if scale > 1.25:
            yield f"Speed reads {scale:.2g} times too high. For km/h: --map speed=speed/3.6."
    if any(track.report[name].recovered > 3 for name in ("gps", "lidar") if name in track.report):
        yield "If the filter is often lost, check the signs and units of the columns; see --map."
