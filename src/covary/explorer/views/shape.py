"""The shape of one Gaussian: its ellipse, axes and marginals, a probe and a slice."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.explorer import scene
from covary.explorer.code import IMPORT, keywords, literal, printed
from covary.explorer.editable import EditableGaussian, Pair, frame_for, is_typed, with_typed_item
from covary.explorer.events import Event
from covary.explorer.scene import Frame, Part, figure
from covary.plot import geometry

SWITCHES = {"samples": "Samples", "axes": "Principal axes", "marginals": "Marginals"}
_DRAWS = 400
_UNPLACED = (math.nan, math.nan)  # until it is first switched on
_PROBE_AT, _CUT_AT = (0.76, 0.44), (0.61, 0.61)  # where it then is, in shares of the frame


class Layer(NamedTuple):
    """What one switch adds to the scene."""

    marks: list[Part]
    handles: tuple[Part, ...] = ()
    numbers: tuple[Part, ...] = ()
    code: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ShapeView:
    editable: EditableGaussian
    frame: Frame
    probe: Pair = _UNPLACED
    cut: Pair = _UNPLACED  # where the slice is, for each variable that may be the given one
    given: int = 1
    on: frozenset[str] = frozenset({"samples", "marginals"})

    @classmethod
    def example(cls) -> Self:
        return cls.of(Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6))

    @classmethod
    def of(cls, gaussian: Gaussian) -> Self:
        gaussian = geometry.drawable(gaussian, 2)
        x, y, sd_x, sd_y, corr = (
            float(f"{value:.14g}") for value in (*gaussian.mean, *gaussian.sd, gaussian.corr[0, 1])
        )
        editable = EditableGaussian(gaussian.names, (x, y), (sd_x, sd_y), corr)
        return cls(editable, frame_for([gaussian]))

    def after(self, event: Event) -> Self:
        if event.id == "frame":
            return replace(self, frame=Frame.read(event.value))
        edited = self._edited(event)._placed()
        return edited._reframed() if is_typed(event) and event.id not in SWITCHES else edited

    def settings(self) -> list[Event]:
        events = self.editable.settings("g")
        events += [Event(f"probe.{i}", x) for i, x in enumerate(self.probe) if not math.isnan(x)]
        if not math.isnan(self.cut[self.given]):
            events += [Event("slice.given", self.given), Event("slice.value", self.cut[self.given])]
        events += [Event(id, id in self.on) for id in (*SWITCHES, "probe", "slice")]
        return [*events, Event("frame", self.frame.ranges.tolist())]

    def scene(self) -> Part:
        makers = {
            "samples": self._samples,
            "marginals": self._marginals,
            "slice": self._slice,
            "probe": self._probe,
            "axes": self._axes,
        }
        layers = [self._ellipse(), *(make() for name, make in makers.items() if name in self.on)]
        marks, handles, numbers, code = (
            [each for layer in parts for each in layer] for parts in zip(*layers, strict=True)
        )
        axes = self.frame.axes(self.editable.names)
        return {
            "hint": "Drag the mean or the 95% ellipse's handles. Try the slice.",
            "chart": {"axes": axes, "marks": marks, "handles": handles, "sides": True},
            "controls": self._controls(),
            "numbers": numbers,
            "code": code,
        }

    def _edited(self, event: Event) -> Self:
        part, rest = event.split()
        if event.id in {*SWITCHES, "probe", "slice"}:
            return replace(self, on=self.on | {part} if event.value else self.on - {part})
        if part == "g":
            return replace(self, editable=self.editable.after(rest, self.frame))
        if event.id == "probe.point":
            return replace(self, probe=self.frame.point(event.point()))
        if part == "probe":
            return replace(self, probe=with_typed_item(self.probe, rest))
        if event.id == "slice.given":
            return replace(self, given=event.choice(self.cut))
        if event.id in ("slice.value", "slice.point"):
            value = event.value if is_typed(event) else self.frame.point(event.point())[self.given]
            return replace(self, cut=with_typed_item(self.cut, Event(str(self.given), value)))
        raise event.unknown()

    def _placed(self) -> Self:
        """With a place in the picture for a probe or a slice that is on for the first time."""
        view = self
        if "probe" in self.on and np.isnan(self.probe).any():
            view = replace(view, probe=self.frame.point(np.array(_PROBE_AT)))
        if "slice" in self.on and math.isnan(self.cut[self.given]):
            view = view._edited(Event("slice.point", list(_CUT_AT)))
        return view

    def _reframed(self) -> Self:
        points: list[Any] = [self.probe] * ("probe" in self.on)
        if "slice" in self.on:
            mean = self._conditional().mean[0]
            points.append(geometry.along(self.given, self.cut[self.given], mean))
        return replace(self, frame=frame_for([self.editable.gaussian], self.frame, points))

    def _controls(self) -> list[Part]:
        def switch(id: str, label: str) -> Part:
            return scene.field("switch", id, label, id in self.on)

        def optional(id: str, title: str, role: str, fields: list[Part]) -> Part:
            return scene.group(title, role, fields if id in self.on else [], switch(id, title))

        names, steps = self.editable.names, list(map(geometry.round_below, self.frame.widths / 50))
        given, options = self.given, list(map(str, names))
        cut = [
            scene.field("choice", "slice.given", "given", given, options=options),
            scene.field("number", "slice.value", "equals", self.cut[given], step=steps[given]),
        ]
        probe = [
            scene.field("number", f"probe.{i}", name, self.probe[i], step=steps[i])
            for i, name in enumerate(names)
        ]
        return [
            scene.group("Gaussian", "blue", self.editable.fields("g")),
            optional("slice", "Slice", "orange", cut),
            optional("probe", "Probe", "pink", probe),
            scene.group("Show", "", (switch(*each) for each in SWITCHES.items())),
        ]

    def _ellipse(self) -> Layer:
        g, frame = self.editable.gaussian, self.frame
        marks = [
            frame.mark("area", role, geometry.outline(g.ellipse(mass)))
            for mass, role in [(0.95, "blue"), (0.5, "blue faint")]
        ]
        rows = [[name, *map(figure, row)] for name, row in zip(g.names, g.cov, strict=True)]
        numbers = scene.table("Covariance", "blue", rows, ["", *map(str, g.names)])
        handles = tuple(self.editable.handles("g", "Gaussian", "blue", frame))
        code = IMPORT, f"g = {self.editable.source()}", "print(g.cov)"
        return Layer(marks, handles, (numbers,), code)

    def _samples(self) -> Layer:
        draws = self.frame.mark("dots", "blue", self.editable.gaussian.sample(_DRAWS, rng=0))
        return Layer([draws], code=(f"samples = g.sample({_DRAWS}, rng=0)",))

    def _marginals(self) -> Layer:
        g = self.editable.gaussian
        sides = (self._side(axis, "blue", g[name]) for axis, name in enumerate(g.names))
        return Layer(list(sides))

    def _side(self, axis: int, role: str, gaussian: Gaussian) -> Part:
        """A density in the margin. One that shares it with a conditional shares its scale."""
        bells = [geometry.bell(gaussian, 71)]
        if "slice" in self.on and axis != self.given:
            bells.append(geometry.bell(self._conditional(), 3))
        return self.frame.side(axis, role, bells[0].x, geometry.heights(bells)[0])

    def _conditional(self) -> Gaussian:
        g, axis = self.editable, self.given
        if g.sd[axis] == 0 and self.cut[axis] != g.mean[axis]:
            raise CovaryError(
                f"With sd 0, {g.names[axis]} is always {literal(g.mean[axis])}, so there is no "
                f"slice at {literal(self.cut[axis])}. Keep that sd above 0, or the slice off."
            )
        return g.gaussian.given({g.names[axis]: self.cut[axis]})

    def _slice(self) -> Layer:
        g, frame, axis, value = self.editable.gaussian, self.frame, self.given, self.cut[self.given]
        known, asked, conditional = g.names[axis], g.names[1 - axis], self._conditional()
        mean, sd, ends = conditional.mean[0], conditional.sd[0], conditional.summary()
        marks = [
            frame.mark("line", "dashed", geometry.regression_line(g, axis, frame.ranges[axis])),
            frame.mark("line", "orange", geometry.along(axis, value, frame.ranges[1 - axis])),
            frame.mark("line", "orange bold", geometry.along(axis, value, [*ends.low, *ends.high])),
            self._side(1 - axis, "orange", conditional),
        ]
        at = geometry.along(axis, value, mean)
        handle = frame.handle("slice.point", "Slice", "orange", at)
        handle["rail"] = axis
        rows = [
            ["mean", figure(mean, sd)],
            ["sd", figure(sd)],
            ["regression slope", figure(g.regression(asked, on=known).slopes)],
        ]
        title = f"{asked} given {known} = {literal(value)}"
        code = (
            f"print(g.given({keywords({known: value})}).summary())",
            printed("slope", f"g.regression({literal(asked)}, on={literal(known)}).slopes"),
        )
        return Layer(marks, (handle,), (scene.table(title, "orange", rows),), code)

    def _probe(self) -> Layer:
        g, frame, probe = self.editable.gaussian, self.frame, list(self.probe)
        distance = float(g.mahalanobis(probe))
        marks = [frame.mark("line", "pink", np.array([g.mean, probe]))]
        if 0 < distance < math.inf:
            through = geometry.outline(g.ellipse(radius=distance))
            marks.append(frame.mark("line", "pink dashed", through))
        rows = [["Mahalanobis", figure(distance)], ["Euclidean", figure(math.dist(g.mean, probe))]]
        return Layer(
            marks,
            (frame.handle("probe.point", "Probe", "pink", probe),),
            (scene.table("Distance to the probe", "pink", rows),),
            (
                f"probe = {literal(probe)}",
                printed("Mahalanobis", "g.mahalanobis(probe)"),
                printed("Euclidean", "sum((probe - g.mean) ** 2) ** 0.5"),
            ),
        )

    def _axes(self) -> Layer:
        ellipse, axes = self.editable.gaussian.ellipse(), self.editable.gaussian.principal_axes()
        marks = [self.frame.mark("line", "green", ends) for ends in geometry.diameters(ellipse)]
        rows = zip(
            ["first", "second"],
            map(figure, axes.variances),
            (f"{share:.0%}" for share in axes.explained),
            strict=True,
        )
        numbers = scene.table("Principal axes", "green", rows, ["", "variance", "share"])
        code = (
            "axes = g.principal_axes()",
            printed("variance", 'axes.variances, "share, %", 100 * axes.explained'),
        )
        return Layer(marks, (), (numbers,), code)
