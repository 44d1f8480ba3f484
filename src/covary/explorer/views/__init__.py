"""The views. Each is immutable: ``after`` gives the next one, and ``scene`` what to draw."""

from typing import Protocol

from covary.explorer.events import Event
from covary.explorer.scene import Part


class View(Protocol):
    def after(self, event: Event) -> "View":
        """The view after this event. An impossible one is a CovaryError."""

    def settings(self) -> list[Event]:
        """Events that make this view from its first state. The page saves them."""

    def scene(self) -> Part:
        """``hint``, ``controls``, ``numbers`` and ``code``, with a ``chart`` or a ``grid``."""
