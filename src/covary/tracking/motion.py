"""How a state moves between readings. Noise is per √second, so the sample rate does not matter."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.tracker.memory import ANGLE, KINEMATIC, STATE, SUPPLIED
from covary.names import as_names, locate
from covary.tracking.levels import Learned, Levels, Noise, noises

MOST_STATES = 100


class Dynamics:
    """What a tracker asks of a motion model. The states that it holds may not be those it shows."""

    kind: int
    order = 0
    step = math.inf  # the longest, in seconds
    noises: Sequence[Noise] = ()

    def __init__(self, names: Sequence[str], angles: Sequence[str]) -> None:
        self.names: tuple[Any, ...] = as_names(names, "the states")
        if not 0 < len(self.names) <= MOST_STATES:
            raise CovaryError(f"Name from 1 to {MOST_STATES} states, not {len(self.names)}.")
        self.angles = locate(self.names, angles, "state")
        self.widest = np.full(len(self.names), np.inf)  # the sd of each held state, when lost

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self.names))})"

    def fitted_to(self, read: set[str], inputs: Sequence[str]) -> Self:
        """The model for sensors that read these states and supply these inputs."""
        if inputs:
            raise CovaryError(f"{self} takes no inputs. Use Vehicle, or a Motion of your own.")
        return self

    def channel(self, name: str) -> dict[str, Any] | None:
        """How the kernel reads this state, if it can."""
        (state,) = locate(self.names, name, "state")
        return {"kind": ANGLE if state in self.angles else STATE, "state": state}

    def velocity(self) -> dict[str, int] | None:
        """What a channel needs to read the velocity in the plane, if the motion has one."""
        if self.order < 2 or not {"vx", "vy"} <= set(self.names):
            return None
        return {name: self.names.index(name) for name in ("vx", "vy")}

    def velocity_of(self, shown: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The velocity in x and y, from the states that are shown."""
        return shown["vx"], shown["vy"]

    def start(self, prior: Belief, known: list[int]) -> Belief:
        """The belief to hold at first, given a prior for the states ``known``."""
        place = np.eye(len(self.names))
        flat = np.delete(place, known, axis=1)
        if prior.flat is not None:
            flat = np.hstack([flat, place[:, known] @ prior.flat])
        return Belief(place[:, known] @ prior.mean, place[:, known] @ prior.factor, flat)

    def show(self, means: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The named states for a stack of held beliefs, and their Jacobians unless that is I."""
        return means, None


class _Kinematic(Dynamics):
    kind = KINEMATIC

    def __init__(self, *names: str, noise: Levels = None, angles: Sequence[str] = ()) -> None:
        axes: tuple[Any, ...] = as_names(names or ("x", "y"), "the states")
        forms = [("{}", "{}"), ("v{}", "{}_rate"), ("a{}", "{}_accel")][: self.order]
        super().__init__([form[len(str(n)) > 1].format(n) for form in forms for n in axes], angles)
        self.noises = noises(noise, axes, [Learned()] * len(axes), "noise")


class RandomWalk(_Kinematic):
    """States that wander by ``noise`` times √t. They are x and y unless named.

    >>> RandomWalk("level", noise=0.1)
    RandomWalk(level)
    """

    order = 1


class ConstantVelocity(_Kinematic):
    """States whose rates of change wander by ``noise`` times √t.

    >>> ConstantVelocity(), ConstantVelocity("heading", angles=["heading"])
    (ConstantVelocity(x, y, vx, vy), ConstantVelocity(heading, heading_rate))
    """

    order = 2


class ConstantAcceleration(_Kinematic):
    """States whose accelerations wander by ``noise`` times √t.

    >>> ConstantAcceleration("z", noise=2.0)
    ConstantAcceleration(z, vz, az)
    """

    order = 3


class Motion(Dynamics):
    """Your own motion: ``function(state, dt, **inputs)`` gives the state ``dt`` later.

    ``state`` is one point, with ``state.x``, ``state["x"]`` and ``state[0]``. The function returns
    all the states in order, or a mapping of those that change. Each state also wanders by its
    ``noise`` times √t; one that a mapping leaves out has none. The tracker needs a prior for it.

    >>> Motion(lambda s, dt: [s.charge * 0.99**dt], ["charge"], noise=0.01)
    Motion(charge)
    """

    kind = SUPPLIED

    def __init__(
        self,
        function: Callable[..., Any],
        names: Sequence[str],
        *,
        noise: Levels,
        angles: Sequence[str] = (),
    ) -> None:
        super().__init__(names, angles)
        self.function = function
        levels = [n.level for n in noises(noise, self.names, [0.0] * len(self.names), "noise")]
        if noise is None or any(isinstance(level, Learned) for level in levels):
            raise CovaryError("The noise of your own Motion is not learned. State it as numbers.")
        self.sd = np.array(levels)

    def fitted_to(self, read: set[str], inputs: Sequence[str]) -> Self:
        try:
            inspect.signature(self.function).bind("state", "dt", **dict.fromkeys(inputs))
        except TypeError:
            wanted = ", ".join(["state", "dt", *inputs])
            raise CovaryError(f"The function of {self} must take ({wanted}).") from None
        return self
