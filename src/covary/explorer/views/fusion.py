"""Sensor fusion: a prior position, some readings of it, and their posterior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.explorer import scene
from covary.explorer.code import IMPORT, printed
from covary.explorer.editable import EditableGaussian, frame_for, is_typed
from covary.explorer.events import Event
from covary.explorer.scene import Frame, Part, figure
from covary.explorer.views.drive import DriveView
from covary.plot import geometry

_XY = ("x", "y")
_PARTS = {  # the title, the colour and the first setting
    "position": ("Position", "blue", EditableGaussian(_XY, (-1, 0), (3, 2), 0.6)),
    "gps": ("GPS", "orange", EditableGaussian(_XY, (2.4, -1), (1.8, 2.4), -0.6)),
    "lidar": ("Lidar", "pink", EditableGaussian(_XY, (0.4, 1.6), (2.6, 0.6), 0)),
    "radar": ("Radar", "amber", EditableGaussian(_XY, (0, -2.4), (0.7, 2.6), 0.3)),
}
_VERDICTS = (0.95, "ordinary"), (0.999, "surprising"), (1, "implausible")


@dataclass(frozen=True, eq=False)
class FusionView:
    editables: Mapping[str, EditableGaussian]
    frame: Frame
    on: frozenset[str] = frozenset({"position", "gps"})

    @classmethod
    def example(cls) -> Self:
        editables = {id: editable for id, (_, _, editable) in _PARTS.items()}
        return cls(editables, frame_for([editables["position"].gaussian * [0.8, 1] + [1, 0]]))

    def after(self, event: Event) -> "FusionView | DriveView":
        part, rest = event.split()
        if event.id == "play":
            return DriveView.begin(self)
        if event.id == "frame":
            return replace(self, frame=Frame.read(event.value))
        if part not in _PARTS or event.id == "position":
            raise event.unknown()
        if rest.id:
            edited = self.editables[part].after(rest, self.frame)
            view = replace(self, editables={**self.editables, part: edited})
        else:
            view = replace(self, on=self.on | {part} if event.value else self.on - {part})
        if not is_typed(event):
            return view
        frame = frame_for([each.gaussian for each in view._active().values()], self.frame)
        return replace(view, frame=frame)

    def settings(self) -> list[Event]:
        shapes = (event for id, each in self.editables.items() for event in each.settings(id))
        switches = (Event(id, id in self.on) for id in list(_PARTS)[1:])
        return [*shapes, *switches, Event("frame", self.frame.ranges.tolist())]

    def scene(self) -> Part:
        active, frame = self._active(), self.frame
        position, *readings = (editable.gaussian for editable in active.values())
        try:
            fused = reduce(Gaussian.fuse, readings, position)
        except CovaryError:
            raise CovaryError(
                "Two of these would be exact, and disagree. Keep one's sds above 0, and its "
                "correlation between -1 and 1."
            ) from None
        drawn = [(f"{_PARTS[id][1]} pale", editable.gaussian) for id, editable in active.items()]
        marks = [
            frame.mark("area", role, geometry.outline(gaussian.ellipse()))
            for role, gaussian in [*drawn, ("green strong", fused)]
        ]
        marks.append(frame.mark("dots", "green large", fused.mean))
        handles = [
            h for id, each in active.items() for h in each.handles(id, *_PARTS[id][:2], frame)
        ]
        surprises = [self._surprise(id) for id in list(active)[1:]]
        return {
            "hint": "Drag a reading, or reshape an ellipse. The green one fuses them.",
            "actions": [scene.field("button", "play", "Play a drive")],
            "chart": {"axes": frame.axes(_XY), "marks": marks, "handles": handles},
            "controls": list(map(self._controls, _PARTS)),
            "numbers": [_describe(fused), *surprises],
            "code": self._code(),
        }

    def _active(self) -> dict[str, EditableGaussian]:
        return {id: editable for id, editable in self.editables.items() if id in self.on}

    def _controls(self, id: str) -> Part:
        title, role, _ = _PARTS[id]
        if id == "position":
            return scene.group(title, role, self.editables[id].fields(id))
        fields = self.editables[id].fields(id, "reading") if id in self.on else []
        return scene.group(title, role, fields, scene.field("switch", id, title, id in self.on))

    def _surprise(self, id: str) -> Part:
        """The Mahalanobis distance of a reading from the position, with a verdict on it."""
        position, reading = (self.editables[each].gaussian for each in ("position", id))
        distance = float(position.fuse(reading).surprise)
        mass = position.add_independent(reading).ellipse(radius=distance).mass if distance else 0
        verdict = next(word for most, word in _VERDICTS if not mass > most)
        rows = [["surprise, in sds", f"{distance:.2f}"], ["verdict", verdict]]
        return scene.table(f"{_PARTS[id][0]} reading", _PARTS[id][1], rows)

    def _code(self) -> list[str]:
        active = self._active()
        sensors = list(active)[1:]
        return [
            IMPORT,
            *(f"{id} = {editable.source()}" for id, editable in active.items()),
            "fused = position" + "".join(f".fuse({id})" for id in sensors),
            printed("mean", 'fused.mean, "sd", fused.sd, "correlation", fused.corr[0, 1]'),
            *(printed(f"{id} surprise", f"position.fuse({id}).surprise") for id in sensors),
        ]


def _describe(fused: Gaussian) -> Part:
    rows = [
        ["mean", *map(figure, fused.mean, fused.sd)],
        ["sd", *map(figure, fused.sd)],
        ["correlation", "", f"{fused.corr[0, 1]:z.2f}"],
    ]
    return scene.table("Fused", "green", rows, ["", *_XY])
