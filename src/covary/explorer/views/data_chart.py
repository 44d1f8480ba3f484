"""The picture in "Your data": rows, and the model's density before and after the pins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.explorer.pins import Pin
from covary.explorer.scene import Frame, Part
from covary.models.answers.prediction import Prediction
from covary.plot import geometry
from covary.plot.geometry import Bell
from covary.plot.rows import Scatter

Pins = Mapping[int, Pin]
COLORS = ("blue", "orange", "green", "pink", "amber", "violet")
_MASSES = (0.95, 0.5)
_NEAR = 0.5  # sds from a pinned value, within which a row is lit up
_MOST_TICKS, _LONGEST_TICK = 20, 12  # of a category's axis


class Shapes(NamedTuple):
    """A distribution of the two columns, as points."""

    regions: list[list[np.ndarray]]  # the paths around each of the masses
    sides: list[Bell]


@dataclass(frozen=True, eq=False)
class DataChart:
    scatter: Scatter
    pair: tuple[int, int]
    color: int | None  # the category that colours the rows

    def scene(
        self,
        pins: Pins,
        prediction: Prediction,
        intervals: np.ndarray,
        given: Callable[[Pins], Prediction],
    ) -> Part:
        """``prediction`` is ``given(pins)``, and ``intervals`` are its own, on the axes."""
        # Colours belong to the levels, if those are shown.
        before, after = ("blue", "orange") if self.color is None else ("grey", "ink")
        layers = [(f"{before} hollow" if pins else before, self._unpinned)]
        if pins:
            layers.append((after, self._shapes(pins, prediction, given)))
        frame, marks = self._frame, self._dots(pins)
        for axis, column in enumerate(self.pair):
            if column in pins:
                marks += self._rules(axis, pins[column], f"{after} dashed")
            bells = [shapes.sides[axis] for _, shapes in layers]
            for (role, _), bell, height in zip(layers, bells, geometry.heights(bells), strict=True):
                marks.append(frame.side(axis, role, bell.x, height))
        for role, shapes in layers:
            for paths, style in zip(shapes.regions, ["pale", "pale faint"], strict=False):
                marks += [frame.mark("area", f"{role} {style}", path) for path in paths]
        if any(i in pins and not pins[i].is_range for i in self.pair):
            ends = intervals[1:, self.pair]  # a pinned value, and the other column's interval
            marks += [] if np.isnan(ends).any() else [frame.mark("line", f"{after} bold", ends)]
        levels = () if self.color is None else self.scatter.levels[self.color]
        legend = [[str(level), role] for level, role in zip(levels, COLORS, strict=False)]
        return {"axes": self._axes, "marks": marks, "sides": True, "legend": legend}

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.scatter.ranges[list(self.pair)])

    @cached_property
    def _axes(self) -> list[Part]:
        scatter, pair = self.scatter, list(self.pair)
        axes = self._frame.axes([scatter.names[i] for i in pair], scatter.logged[pair])
        for axis, column in enumerate(pair):
            if (levels := scatter.levels.get(column)) is not None:
                shares = self._frame.shares(np.arange(len(levels))[:, None])[:, axis].round(4)
                ticks = [
                    [at, str(x)[:_LONGEST_TICK]]
                    for at, x in zip(shares.tolist(), levels, strict=True)
                ]
                axes[axis]["ticks"] = ticks[:: 1 + len(levels) // _MOST_TICKS]
        return axes

    @cached_property
    def _points(self) -> np.ndarray:
        return self.scatter.jittered(self.pair)

    @cached_property
    def _unpinned(self) -> Shapes:
        return self._shapes({}, self.scatter.subject, lambda _: self.scatter.subject)

    def _box(self, pins: Pins) -> np.ndarray:
        """The low and the high corner of what the pins allow, on the axes."""
        ends = np.transpose([pins.get(i, (-np.inf, np.inf)) for i in self.pair])
        return self.scatter.to_axes(ends, list(self.pair))

    def _shapes(
        self, pins: Pins, prediction: Prediction, given: Callable[[Pins], Prediction]
    ) -> Shapes:
        scatter, box = self.scatter, self._box(pins)
        known = [axis for axis in (0, 1) if box[0, axis] == box[1, axis]]
        free = [
            axis
            for axis in (0, 1)
            if axis not in known and not scatter.is_discrete(self.pair[axis])
        ]
        sides = {axis: Bell.spike(box[0, axis]) for axis in known}
        for axis in {0, 1} - {*known, *free}:
            sides[axis] = scatter.bars(self.pair[axis], prediction)
        regions = []
        if free:
            # A range on a drawn column cuts the density off, which is exact and needs no more.
            columns = [self.pair[axis] for axis in free]
            others = {i: pin for i, pin in pins.items() if i not in columns}
            uncut = prediction if len(others) == len(pins) else given(others)
            density = scatter.density(columns, uncut)._replace(box=box[:, free])
            sides |= {axis: density.marginal(i) for i, axis in enumerate(free)}
            if len(free) == 2:
                regions = density.contours(_MASSES)
        return Shapes(regions, [sides[0], sides[1]])

    def _dots(self, pins: Pins) -> list[Part]:
        scatter, points = self.scatter, self._points
        seen = ~np.isnan(points).any(axis=1)
        near = seen.copy()
        for i, pin in pins.items():
            low, high = scatter.to_axes([[pin.low], [pin.high]], [i])[:, 0]
            slack = 0 if pin.is_range or scatter.is_discrete(i) else _NEAR * scatter.sd[i]
            near &= (low - slack <= scatter.rows[:, i]) & (scatter.rows[:, i] <= high + slack)
        groups = [("blue", "orange" if pins else "blue", seen)]
        if self.color is not None:
            codes = scatter.rows[:, self.color]
            groups = [(role, role, codes == code) for code, role in enumerate(COLORS)]
            groups.append(("grey", "grey", np.isnan(codes)))
        dots = [(f"{role} faint", own & seen & ~near) for role, _, own in groups]
        dots += [(role + " lit" * bool(pins), own & near) for _, role, own in groups]
        return [self._frame.mark("dots", role, points[own]) for role, own in dots if own.any()]

    def _rules(self, axis: int, pin: Pin, role: str) -> list[Part]:
        """A line across the picture at each end of a pin."""
        ends = self.scatter.to_axes(np.unique(pin)[:, None], [self.pair[axis]])
        lines = (
            geometry.along(axis, end, self._frame.ranges[1 - axis])
            for end in ends[np.isfinite(ends)]
        )
        return [self._frame.mark("line", role, line) for line in lines]
