"""A tracker for real sensor logs: its motions, its sensors, and a simulated drive."""

from covary.tracking.gps import Gps, LatLon, SpeedCourse
from covary.tracking.imu import Imu, RawImu
from covary.tracking.levels import Learned
from covary.tracking.model import State
from covary.tracking.motion import ConstantAcceleration, ConstantVelocity, Motion, RandomWalk
from covary.tracking.pose import Pose
from covary.tracking.sensors import Input, RangeBearing, Sensor
from covary.tracking.simulate import simulate_drive
from covary.tracking.vehicle import Vehicle

__all__ = [
    "ConstantAcceleration",
    "ConstantVelocity",
    "Gps",
    "Imu",
    "Input",
    "LatLon",
    "Learned",
    "Motion",
    "Pose",
    "RandomWalk",
    "RangeBearing",
    "RawImu",
    "Sensor",
    "SpeedCourse",
    "State",
    "Vehicle",
    "simulate_drive",
]
