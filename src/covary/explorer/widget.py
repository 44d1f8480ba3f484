"""The notebook's host for the explorer."""

from typing import Any

import anywidget
import traitlets

from covary.explorer import assets
from covary.explorer.events import Event
from covary.explorer.state import ExplorerState, as_json, step


class Explorer(anywidget.AnyWidget):
    """Answers each event with a scene. The latest is kept, so a new output needs no round trip."""

    _esm = assets.joined("widget.js")
    _css = assets.joined("explorer.css")
    scene = traitlets.Unicode().tag(sync=True)

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(scene=as_json(state.scene()))
        self._state, self._answered = state, 0
        self.on_msg(self._answer)

    def _answer(self, _widget: Any, text: str, _buffers: Any) -> None:
        self._state, scene = step(self._state, Event.read(text))
        self._answered += 1  # so that even an unchanged scene is sent, as the answer
        self.scene = as_json({**scene, "answered": self._answered})

    def __repr__(self) -> str:
        return "The covary explorer, which shows in a notebook. Elsewhere, run: covary explore"
