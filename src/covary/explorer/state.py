"""The explorer as a function: a state and an event give the next state and its scene."""

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from covary.distributions.gaussian import Gaussian
from covary.distributions.joint_table import JointTable
from covary.errors import CovaryError
from covary.explorer.dataset import MOST_BYTES, TOO_LARGE, Dataset, Uploads
from covary.explorer.events import Event
from covary.explorer.scene import Part
from covary.explorer.subjects import dataset_of, example_dataset
from covary.explorer.views import View
from covary.explorer.views.data import DataView
from covary.explorer.views.drive import DriveView
from covary.explorer.views.fusion import FusionView
from covary.explorer.views.joint import JointView
from covary.explorer.views.shape import ShapeView
from covary.models.model import Model

TITLES = {"shape": "Shape", "fusion": "Sensor fusion", "joint": "Joint table", "data": "Your data"}
_EXAMPLES: dict[str, Callable[[], View]] = {
    "shape": ShapeView.example,
    "fusion": FusionView.example,
    "joint": JointView.example,
    "data": lambda: DataView.of(example_dataset()),
}


@dataclass(frozen=True)
class ExplorerState:
    shown: str
    views: Mapping[str, View]
    first: Mapping[str, View]  # what a reset goes back to
    uploads: Uploads | None = None  # a notebook has none

    @property
    def dataset(self) -> Dataset:
        view = self.views["data"]
        assert isinstance(view, DataView)
        return view.dataset

    def after(self, event: Event) -> "ExplorerState":
        view = self.views[self.shown]
        if event.id in ("show", "download"):
            return self
        if event.id == "view" and str(event.value) in TITLES:
            return replace(self, shown=event.value)
        if event.id in ("open", "attach") and self.uploads:
            onto = self.dataset if event.id == "attach" else None
            return self._opened(self.uploads.open(event.value, onto))
        if event.id == "reopen" and self.uploads:
            return self._opened(self.uploads.reopen(event.value))
        resets = event.id == "reset" and not isinstance(view, DriveView)  # which starts again
        view = self.first[self.shown] if resets else view.after(event)
        return replace(self, views={**self.views, self.shown: view})

    def scene(self) -> Part:
        view = self.views[self.shown]
        uploads = self.uploads and {"most": MOST_BYTES, "refusal": TOO_LARGE}
        shared = {"view": self.shown, "tabs": TITLES, "uploads": uploads}
        return {**shared, "settings": view.settings(), **view.scene()}

    def _opened(self, dataset: Dataset) -> "ExplorerState":
        opened = {"data": DataView.of(dataset)}
        return ExplorerState(
            "data", {**self.views, **opened}, {**self.first, **opened}, self.uploads
        )


def step(state: ExplorerState, event: Event) -> tuple[ExplorerState, Part]:
    """The next state and its scene. An impossible event leaves the state, and adds a message.

    >>> state, _ = step(start(), Event("slice", True))
    >>> step(state, Event("slice.value", "190"))[1]["numbers"][1]["rows"][:2]
    [['mean', '84.40'], ['sd', '9.60']]
    """
    if event.id == "restore" and isinstance(event.value, list):
        return _restore(state, event.value)
    try:
        following = state.after(event)
        scene = following.scene()
        if event.id == "download" and state.dataset.fill:
            name, content = state.dataset.fill()
            scene["download"] = {"name": name, "content": base64.b64encode(content).decode()}
        return following, scene
    except CovaryError as refusal:
        return state, {**state.scene(), "message": {"id": event.id, "text": str(refusal)}}


def _restore(state: ExplorerState, work: list[Any]) -> tuple[ExplorerState, Part]:
    """Replay a page's saved work: lists of events, each of which applies whole or not at all."""
    lost = {}
    for events in work:
        try:
            restored = state
            for id, value in events:
                restored = restored.after(Event(str(id), value))
            restored.scene()
            state = restored
        except (ValueError, TypeError, LookupError) as cause:  # another version may have saved it
            lost = {"message": {"id": "restore", "text": f"Not all was restored. {cause}"}}
    return state, state.scene() | lost


def as_json(scene: Part) -> str:
    return json.dumps(scene, separators=(",", ":"), allow_nan=False)


def start(uploads: Uploads | None = None, **given: View) -> ExplorerState:
    """The lessons' examples, with any view replaced. The explorer opens on that one."""
    views = {name: given.get(name) or make() for name, make in _EXAMPLES.items()}
    return ExplorerState(next(iter(given), "shape"), views, views, uploads)


def opened_on(subject: Any, table: Any) -> ExplorerState:
    """The state that shows what ``explore`` was given."""
    if isinstance(subject, Model):
        return start(data=DataView.of(dataset_of(subject, table)))
    if subject is not None and table is not None:
        raise CovaryError("A table comes second only after its model: explore(model, table).")
    if isinstance(subject, Gaussian):
        return start(shape=ShapeView.of(subject))
    if isinstance(subject, JointTable):
        return start(joint=JointView.of(subject))
    if (table := table if subject is None else subject) is None:
        return start()
    return start(data=DataView.of(dataset_of(None, table)))
