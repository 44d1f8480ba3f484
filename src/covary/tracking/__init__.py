"""Gaussians that move: the Kalman filter and smoother, and a tracker for real sensor logs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from covary.tracking.levels import Learned
    from covary.tracking.motion import (
        ConstantAcceleration,
        ConstantVelocity,
        Motion,
        RandomWalk,
    )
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

_MODULES = {
    "levels": ("Learned",),
    "motion": ("ConstantAcceleration", "ConstantVelocity", "Motion", "RandomWalk"),
    "sensors": ("Input", "LatLon", "RangeBearing", "Sensor"),
    "simulate": ("simulate_drive",),
    "vehicle": ("Imu", "Vehicle"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
