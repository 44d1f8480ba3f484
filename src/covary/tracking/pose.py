"""Positions in a frame of their own, as odometry gives them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from covary.kernels.tracker.memory import FRAME, POSE
from covary.tracking.levels import Learned, Level, Levels, noises
from covary.tracking.model import Fields, TrackerModel
from covary.tracking.sensors import Sensor

JITTER = Learned(0.2, least=0.01)  # metres: from matching scans to a map, down to a lidar's own
# Per √metre of travel. Over 100 m these come to 0.3 m, 0.2% and 0.3°, as for fair odometry. Being
# smooth from pose to pose says little of its drift between fixes, so learning has a floor.
DRIFT = {"offset": Learned(0.03, least=0.02), "scale": 2e-4, "turn": Learned(5e-4, least=1e-4)}
TURN_SD = 0.07  # radians, and as a share of the scale: how far off a given turn may be


class Pose(Sensor):
    """x and y in metres from lidar, visual or wheel odometry, in a frame of its own.

    The frame's offset, turn and scale are states. ``drift`` maps each of them to how far it wanders
    per √metre: learned if left out, and 0 for a map. ``turn`` is roughly the angle from the
    tracker's x axis to the frame's, if that is known. ``sd`` is the white noise.

    >>> Pose(drift={"scale": 0})
    Pose(x, y)
    """

    def __init__(
        self,
        *,
        sd: Levels = None,
        drift: Level | Mapping[str, Level] = None,
        turn: float | None = None,
    ) -> None:
        super().__init__("x", "y")
        self.noises, self.turn = noises(sd, self.names, [JITTER] * 2, "sd"), turn
        self.names = ("frame_x", "frame_y")
        self.drift = noises(drift, list(DRIFT), list(DRIFT.values()), "drift")

    def channels(self, model: TrackerModel) -> Sequence[Fields]:
        factor, sd = (0j, 1.0) if self.turn is None else (np.exp(1j * self.turn), TURN_SD)
        fields = {"kind": POSE, "component": len(model.components)} | model.position()
        prior = [0, 0, factor.real, factor.imag], [math.inf, math.inf, sd, sd]
        frame = {"kind": FRAME, "x": math.nan, "y": math.nan}
        model.add(frame, *prior, [self.drift[0], *self.drift])
        return [fields] * 2
