"""A Gaussian of two variables that is edited by dragging handles or typing numbers."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.explorer import scene
from covary.explorer.code import literal
from covary.explorer.events import Event
from covary.explorer.scene import Frame, Part
from covary.plot import geometry

Pair = tuple[float, float]
_SHORTEST = 0.01  # of an arm, as a share of the picture, so that it keeps a direction
_SLACK = 1.5  # how many times wider than a fresh frame the current one may be


@dataclass(frozen=True, eq=False)
class EditableGaussian:
    names: tuple[Hashable, ...]
    mean: Pair
    sd: Pair
    corr: float
    # The frame and arms of the last drag. A circle's own axes would jump under the pointer.
    dragged: tuple[Frame, np.ndarray] | None = None

    @cached_property
    def gaussian(self) -> Gaussian:
        return Gaussian(self.mean, sd=self.sd, corr=self.corr, names=self.names)

    def after(self, event: Event, frame: Frame) -> Self:
        part, rest = event.split()
        if part == "center":
            return replace(self, mean=frame.point(event.point()))
        if part == "arm":
            return self._with_arm_at(rest.position(self.names), event.point(beyond=2), frame)
        if part == "mean":
            return replace(self, mean=with_typed_item(self.mean, rest), dragged=None)
        if part == "sd":
            if event.number() < 0:
                raise CovaryError("An sd cannot be negative. Type 0 or more.")
            return replace(self, sd=with_typed_item(self.sd, rest), dragged=None)
        if part == "corr":
            if abs(event.number()) > 1:
                raise CovaryError("A correlation is from -1 to 1. Type one in that range.")
            return replace(self, corr=event.number(), dragged=None)
        raise event.unknown()

    def fields(self, id: str, center: str = "mean") -> list[Part]:
        steps = [geometry.round_below(sd / 5) if sd else 1 for sd in self.sd]
        pairs = [
            scene.field("number", f"{id}.{part}.{i}", f"{word} {name}", values[i], step=steps[i])
            for part, word, values in [("mean", center, self.mean), ("sd", "sd", self.sd)]
            for i, name in enumerate(self.names)
        ]
        return [*pairs, scene.field("number", f"{id}.corr", "correlation", self.corr, step=0.05)]

    def settings(self, id: str) -> list[Event]:
        return [Event(field["id"], field["value"]) for field in self.fields(id)]

    def handles(self, id: str, title: str, role: str, frame: Frame) -> list[Part]:
        tips = self.mean + self._arms(frame) * frame.widths
        handles = [
            frame.handle(f"{id}.arm.{i}", f"{title}: {which} axis", f"{role} arm", tips[i])
            for i, which in enumerate(["first", "second"])
        ]
        return [*handles, frame.handle(f"{id}.center", f"{title}: centre", role, self.mean)]

    def source(self) -> str:
        mean, sd = literal(dict(zip(self.names, self.mean, strict=True))), literal(list(self.sd))
        return f"cv.Gaussian({mean}, sd={sd}, corr={literal(self.corr)})"

    def _arms(self, frame: Frame) -> np.ndarray:
        if self.dragged and self.dragged[0] is frame:
            return self.dragged[1]
        return geometry.arms((self.gaussian / frame.widths).ellipse())

    def _with_arm_at(self, arm: int, to: np.ndarray, frame: Frame) -> Self:
        """Move the tip of one semi-axis. The other keeps its length and stays perpendicular."""
        arms, pulled = self._arms(frame).copy(), to - frame.shares(self.mean)
        if (length := np.hypot(*pulled)) < _SHORTEST:
            return self
        side = np.copysign(1, np.linalg.det(arms)) * (-1 if arm else 1)
        square = side * np.array([-pulled[1], pulled[0]]) / length
        arms[arm], arms[1 - arm] = pulled, square * max(np.hypot(*arms[1 - arm]), _SHORTEST)
        radius = Gaussian([0, 0], sd=1).ellipse().radius
        drawn = Gaussian([0, 0], factor=(arms * frame.widths).T / radius)
        first, second = (float(f"{sd:.3g}") for sd in drawn.sd)
        corr = round(float(drawn.corr[0, 1]), 2 if abs(drawn.corr[0, 1]) < 0.95 else 4)
        return replace(self, sd=(first, second), corr=corr + 0.0, dragged=(frame, arms))


def with_typed_item(pair: Pair, event: Event) -> Pair:
    """The pair, with the item that the event's id names replaced by the typed number."""
    return (pair[0], event.number()) if event.position(pair) else (event.number(), pair[1])


def frame_for(gaussians: list[Gaussian], current: Frame | None = None, points: Any = ()) -> Frame:
    """A frame with room to drag these. The ``current`` one stays while it shows them well."""
    points = np.reshape(points, (-1, 2))
    inner, outer = (geometry.extent(*gaussians, reach=reach).T for reach in (2, 3.75))
    fresh = Frame(geometry.squared_up(outer.T))
    if not fresh.holds(points):
        fresh = Frame(geometry.squared_up(geometry.bounds(np.vstack([outer, points]))))
    if current is None or (current.widths > _SLACK * fresh.widths).any():
        return fresh
    return current if current.holds(np.vstack([inner, points])) else fresh


def is_typed(event: Event) -> bool:
    """Whether a value was typed. A drag never moves the frame under the pointer."""
    return not isinstance(event.value, list)
