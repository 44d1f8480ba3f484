"""Gaussians that move: the Kalman filter and smoother, and a tracker for real sensor logs."""

from covary.tracking.levels import Learned
from covary.tracking.motion import ConstantAcceleration, ConstantVelocity, Motion, RandomWalk
from covary.tracking.sensors import Input, LatLon, RangeBearing, Sensor
from covary.tracking.simulate import simulate_drive
from covary.tracking.vehicle import Imu, Vehicle

__all__ = [
    "ConstantAcceleration",
    "ConstantVelocity",
    "Imu",
    "Input",
    "LatLon",
    "Learned",
    "Motion",
    "RandomWalk",
    "RangeBearing",
    "Sensor",
    "Vehicle",
    "simulate_drive",
]
