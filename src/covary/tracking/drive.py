"""The tracker for a drive with any of GPS, lidar, an IMU and wheel speed."""

from collections.abc import Collection, Mapping

from covary.distributions.gaussian import Gaussian
from covary.distributions.names import locate
from covary.tracking.levels import Learned, Levels
from covary.tracking.motion import ConstantVelocity
from covary.tracking.sensors import GPS, LatLon, Sensor
from covary.tracking.tracker import Tracker
from covary.tracking.vehicle import Imu, Vehicle

SENSORS = ("imu", "speed", "lidar", "gps")
LIDAR, WHEELS = Learned(0.5, least=0.01), Learned(0.2, least=0.01)


def drive_tracker(
    sensors: Collection[str],
    sd: Mapping[str, Levels] | None = None,
    *,
    gps: Sensor | None = None,
    prior: Gaussian | None = None,
) -> Tracker:
    """The tracker of ``covary track``, for some of "gps", "lidar", "imu" and "speed".

    ``sd`` states noise levels by sensor. ``gps`` is that sensor, if it does not read x and y.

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
    chosen = {name: sensor for name, sensor in every.items() if name in sensors}
    return Tracker(motion, prior=prior, **chosen)  # type: ignore[arg-type]
