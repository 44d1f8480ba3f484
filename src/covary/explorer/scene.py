"""The parts of a scene, as the JSON that the page draws. A ``role`` chooses a colour or a style."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.distributions.summary import rounded
from covary.plot import geometry

Part = dict[str, Any]
GRAIN = 10_000  # a mark's points are whole numbers, this many to the side of the picture


@dataclass(frozen=True, eq=False)
class Frame:
    """The range of each axis. A scene gives places as shares of these ranges, from 0 to 1."""

    ranges: np.ndarray  # (2, 2)

    @classmethod
    def read(cls, saved: Any) -> "Frame":
        """The frame whose ``ranges`` a page saved."""
        frame = cls(np.array(saved, float).reshape(2, 2))
        if not (frame.widths > 0).all():
            raise ValueError("The frame is empty.")
        return frame

    @property
    def widths(self) -> np.ndarray:
        return np.asarray(self.ranges[:, 1] - self.ranges[:, 0])

    def shares(self, points: Any) -> np.ndarray:
        return np.asarray((points - self.ranges[:, 0]) / self.widths)

    def holds(self, points: Any) -> bool:
        return bool((abs(self.shares(points) - 0.5) <= 0.5).all())

    def point(self, shares: np.ndarray) -> tuple[float, float]:
        """The round numbers nearest to a place in the picture."""
        x, y = map(snap, self.ranges[:, 0] + shares * self.widths, self.widths / 100)
        return x, y

    def mark(self, kind: str, role: str, points: np.ndarray) -> Part:
        """A "line", an "area" or some "dots"."""
        return mark(kind, role, self.shares(points))

    def side(self, axis: int, role: str, x: np.ndarray, height: np.ndarray) -> Part:
        """A density along this axis, in the margin."""
        share = (x - self.ranges[axis, 0]) / self.widths[axis]
        return mark(
            "area", role, geometry.along(axis, share, 0.96 * height), ("top", "right")[axis]
        )

    def handle(self, id: str, label: str, role: str, point: Any) -> Part:
        """Something to drag. The page draws one that is outside the frame at the edge."""
        return {"id": id, "label": label, "role": role, "at": self.shares(point).round(4).tolist()}

    def axes(
        self, names: Sequence[Hashable], logged: Iterable[bool] = (False, False)
    ) -> list[Part]:
        return list(map(_axis, names, self.ranges, logged))


def _axis(name: Hashable, ends: np.ndarray, logged: bool) -> Part:
    values = geometry.log_ticks(np.exp(ends), 9) if logged else geometry.ticks(ends, 10)
    shares = ((np.log(values) if logged else values) - ends[0]) / np.ptp(ends)
    ticks = [[round(at, 4), f"{v:.14g}"] for at, v in zip(shares.tolist(), values, strict=True)]
    return {"label": str(name), "ticks": ticks}


def mark(kind: str, role: str, shares: np.ndarray, panel: str = "main") -> Part:
    points = np.clip(shares * GRAIN, -1e7, 1e7).round().astype(int).ravel().tolist()
    return {"kind": kind, "role": role, "panel": panel, "points": points}


def snap(value: float, most: float) -> float:
    """The nearest multiple of a round step no larger than ``most``, in few digits."""
    step = geometry.round_below(most)
    return float(f"{round(value / step) * step:.14g}")


def figure(value: float, scale: float | None = None) -> str:
    """A number to the third digit of ``scale``, or of itself."""
    return rounded([value], abs(value) if scale is None else scale)[0].replace("inf", "∞")


def field(kind: str, id: str, label: Hashable, value: Any = None, **more: Any) -> Part:
    """A "number", "switch", "choice", "button", "pin" or "level"."""
    return {"kind": kind, "id": id, "label": str(label), "value": value, **more}


def group(title: str, role: str, fields: Iterable[Part], switch: Part | None = None) -> Part:
    return {"title": title, "role": role, "fields": list(fields), "switch": switch}


def table(title: str, role: str, rows: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> Part:
    """Numbers to show. The first cell of a row names it."""
    cells = [list(map(str, row)) for row in rows]
    return {"title": title, "role": role, "header": list(header), "rows": cells}


def bars(title: str, role: str, probabilities: Mapping[Any, float]) -> Part:
    """A table of probabilities, each with a bar."""
    rows = ([outcome, f"{p:.3f}"] for outcome, p in probabilities.items())
    return {**table(title, role, rows), "bars": [round(p, 4) for p in probabilities.values()]}
