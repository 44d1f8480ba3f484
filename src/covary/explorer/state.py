"""The explorer as a pure function: a state and an event give the next state and its scene."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from covary.distributions.gaussian import Gaussian
from covary.distributions.joint_table import JointTable
from covary.errors import CovaryError
from covary.explorer.events import Event
from covary.explorer.scene import Part
from covary.explorer.views import View
from covary.explorer.views.data import DataView
from covary.explorer.views.fusion import FusionView
from covary.explorer.views.joint import JointView
from covary.explorer.views.shape import ShapeView

TITLES = {"shape": "Shape", "fusion": "Sensor fusion", "joint": "Joint table", "data": "Your data"}


@dataclass(frozen=True)
class ExplorerState:
    shown: str
    views: Mapping[str, View]
    first: Mapping[str, View]  # what a reset goes back to

    def after(self, event: Event) -> "ExplorerState":
        if event.id == "show":
            return self
        if event.id == "view" and str(event.value) in TITLES:
            return replace(self, shown=event.value)
        view = (
            self.first[self.shown] if event.id == "reset" else self.views[self.shown].after(event)
        )
        return replace(self, views={**self.views, self.shown: view})

    def scene(self) -> Part:
        return {"view": self.shown, "tabs": TITLES, **self.views[self.shown].scene()}


def step(state: ExplorerState, event: Event) -> tuple[ExplorerState, Part]:
    """The next state and its scene. An impossible event leaves the state, and adds a message.

    >>> state, _ = step(start(), Event("slice", True))
    >>> step(state, Event("slice.value", "190"))[1]["numbers"][1]["rows"][:2]
    [['mean', '84.40'], ['sd', '9.60']]
    """
    try:
        following = state.after(event)
        return following, following.scene()
    except CovaryError as refusal:
        return state, {**state.scene(), "message": {"id": event.id, "text": str(refusal)}}


def as_json(scene: Part) -> str:
    return json.dumps(scene, separators=(",", ":"), allow_nan=False)


def start(**given: View) -> ExplorerState:
    """The lessons' examples, with any view replaced. The explorer opens on that one."""
    kinds: dict[str, Any] = {
        "shape": ShapeView,
        "fusion": FusionView,
        "joint": JointView,
        "data": DataView,
    }
    views = {name: given.get(name) or kind.example() for name, kind in kinds.items()}
    return ExplorerState(next(iter(given), "shape"), views, views)


def opened_on(subject: Any, table: Any) -> ExplorerState:
    """The state that shows what ``explore`` was given."""
    from covary.models.fitting import fit
    from covary.models.model import Model

    if isinstance(subject, Model):
        return start(data=DataView.of(subject, table, ["# model is the one that you passed"]))
    if subject is not None and table is not None:
        raise CovaryError("A table comes second only after its model: explore(model, table).")
    if isinstance(subject, Gaussian):
        return start(shape=ShapeView.of(subject))
    if isinstance(subject, JointTable):
        return start(joint=JointView.of(subject))
    if (table := table if subject is None else subject) is None:
        return start()
    return start(data=DataView.of(fit(table), table, ["model = cv.fit(table)"]))
