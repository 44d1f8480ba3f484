"""The tracker for a drive with any of GPS, lidar, an IMU and wheel speed."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.kernels.tracker.components import FASTEST
from covary.names import locate
from covary.tracking.checks import check_drive, velocity_fault
from covary.tracking.drive_files import DriveFile
from covary.tracking.gps import LEVEL, Gps, LatLon, SpeedCourse, check_degrees, is_fix
from covary.tracking.imu import Imu, RawImu
from covary.tracking.levels import Learned, Levels
from covary.tracking.logs import Log, check_overlap
from covary.tracking.motion import ConstantVelocity
from covary.tracking.paths import is_odometry, match
from covary.tracking.pose import JITTER, Pose
from covary.tracking.sensors import Sensor
from covary.tracking.track import Track
from covary.tracking.tracker import Tracker
from covary.tracking.vehicle import Vehicle

SENSORS = ("imu", "speed", "lidar", "gps", "gps_velocity")
NEARBY = 0.05  # degrees: further than a vehicle goes in its first few fixes
WHEELS = Learned(0.2, least=0.03)  # m/s; a car reports its speed in steps of about the floor
# In m/s per √s. There is a floor because a straight road may end in a corner. Three seconds of
# braking need the larger level, which costs nothing where a receiver measures the velocity.
MANOEUVRES, BRISK_MANOEUVRES = Learned(1.5, least=1.0, within=2), 3.0


def drive_tracker(
    sensors: Collection[str], sd: Mapping[str, Levels] | None = None, **options: Any
) -> Tracker:
    """The tracker of ``covary track``, for some of the ``SENSORS``.

    ``sd`` states noise levels by sensor. The options are the Tracker's, or replace a sensor.

    >>> drive_tracker(["gps", "lidar"], sd={"lidar": 0.2}).names
    ('x', 'y', 'vx', 'vy')
    """
    sd = sd or {}
    locate(SENSORS, [*sensors, *sd], "sensor")
    every = {
        "imu": Imu(sd=sd.get("imu")),
        "speed": Sensor("speed", sd=sd.get("speed", WHEELS)),
        "lidar": Sensor("x", "y", sd=sd.get("lidar", JITTER)),
        "gps": Gps(sd=sd.get("gps")),
        "gps_velocity": SpeedCourse(),
    }
    noise = BRISK_MANOEUVRES if "gps_velocity" in sensors else MANOEUVRES
    motion = Vehicle() if {"imu", "speed"} & set(sensors) else ConstantVelocity(noise=noise)
    chosen: dict[str, Any] = {name: sensor for name, sensor in every.items() if name in sensors}
    return Tracker(motion, **chosen | options)


def track_drive(
    files: Mapping[str, DriveFile],
    sd: Mapping[str, Levels],
    origin: tuple[float, float] | None,
    smooth: bool,
) -> Track:
    """What ``covary track`` makes of these files. A stated level replaces a column of sds."""
    logs = {n: file.log._replace(sd=None) if n in sd else file.log for n, file in files.items()}
    places = {name: log for name, log in logs.items() if name in {"gps", "lidar"}}
    sensors: dict[str, Sensor] = {}
    notes: list[str] = []
    plane = None
    if "gps" in files and "lat" in files["gps"].sources:
        sensors["gps"] = plane = LatLon(sd=sd.get("gps"), origin=origin or _first_fix(logs["gps"]))
        places["gps"] = _on_plane(plane, logs["gps"])
    elif origin:
        raise CovaryError("--origin places latitudes and longitudes, and no --gps file has any.")
    check_drive(files, places)
    check_overlap(logs)

    if len(places) == 2:
        _relate_frames(places, sensors, sd, None if origin else plane, notes)
    elif plane and plane.origin and not origin:
        notes.append("x and y are metres east and north of {:.10g}, {:.10g}.".format(*plane.origin))
    elif not places:
        notes.append("With no GPS or lidar, the track starts at (0, 0), heading along x.")
    if plane:
        places["gps"] = _on_plane(plane, logs["gps"])
    if isinstance(sensors.get("lidar"), Pose):
        del places["lidar"]
    if "imu" in files and "ax" in files["imu"].sources:
        sensors["imu"] = RawImu(sd=sd.get("imu"))
    if "gps" in files and (velocity := files["gps"].velocity):
        doppler = SpeedCourse(rotation=plane.rotation if plane else 0)
        converted = velocity._replace(values=doppler.convert(velocity.values, velocity.where))
        if fault := velocity_fault(converted, places["gps"]):
            notes.append(f"Only the positions of the GPS were used, because {fault}.")
        else:
            logs["gps_velocity"], sensors["gps_velocity"] = velocity, doppler

    start = min(log.times.min() for log in logs.values())
    prior = _prior(places, start, bool({"imu", "speed"} & set(logs)))
    tracker = drive_tracker(logs, sd, prior=prior, **sensors)
    track = tracker.learn(logs).smooth(logs) if smooth else tracker.filter(logs)
    return replace(track, notes=(*notes, *track.notes, *_doubts(track)))


def _relate_frames(
    places: Mapping[str, Log],
    sensors: dict[str, Sensor],
    sd: Mapping[str, Levels],
    plane: LatLon | None,
    notes: list[str],
) -> None:
    """Put a ``plane`` on the lidar's axes, and give a lidar that is no map a frame of its own."""
    fixes, poses = places["gps"], places["lidar"]
    claims = [each for each in (sd.get("gps"), fixes.sd, fixes.accuracy) if each is not None]
    level = np.median(np.nan_to_num(np.asarray(claims[0], float), nan=LEVEL)) if claims else LEVEL
    if (matched := match(fixes, poses, float(level))) is None:
        if plane:
            raise CovaryError(
                "The GPS log has latitude and longitude and the lidar log has x and y, and they "
                "share too few moments to relate them. Give the place of the lidar's 0, 0: "
                "--origin LAT,LON."
            )
        return
    offset, factor = matched.rigid() if plane else (0j, 1 + 0j)
    is_map = matched.fits(offset, factor) and not is_odometry(poses, on_same_axes=not plane)
    if plane:
        plane.offset, plane.rotation = offset, -float(np.angle(factor))
        plane.error = matched.error if is_map else None
        error = f", to about {matched.error(matched.poses).mean():.2g} m" * bool(is_map)
        notes.append(
            f"Matched the GPS fixes to the lidar's frame{error}. Its x axis is "
            f"{np.degrees(plane.rotation):z.1f}° anticlockwise from east."
        )
    if not is_map:
        turn = matched.first_turn() + float(np.angle(factor))
        sensors["lidar"] = Pose(sd=sd.get("lidar"), turn=turn)
        notes.append("The lidar is taken as odometry, whose offset, turn and scale drift.")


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
    if "wheel_scale" in track.knots.states.names:
        scale = float(track.knots.states.batch[-1]["wheel_scale"].mean)
        if scale > 1.25:
            yield f"Speed reads {scale:.2g} times too high. For km/h: --map speed.speed=speed/3.6."
    if any(track.report[name].recovered > 3 for name in ("gps", "lidar") if name in track.report):
        yield "If the filter is often lost, check the signs and units of the columns; see --map."
