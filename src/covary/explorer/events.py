"""What the user did, as the page reports it."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covary.errors import CovaryError

_LARGEST = 1e50  # so that no square or product of typed numbers overflows


class Event(NamedTuple):
    """A new value for the control or handle ``id``, whose parts are joined by dots."""

    id: str
    value: Any = None

    @classmethod
    def read(cls, text: str | bytes) -> "Event":
        try:
            fields = json.loads(text)
            return cls(str(fields["id"]), fields.get("value"))
        except (ValueError, TypeError, KeyError, RecursionError):
            return cls("unreadable")

    def split(self) -> tuple[str, "Event"]:
        """The first part of the id, and the event as that part sees it."""
        first, _, rest = self.id.partition(".")
        return first, Event(rest, self.value)

    def number(self) -> float:
        try:
            number = float(self.value)
        except (TypeError, ValueError, OverflowError):
            raise CovaryError("That is not a number. Type one such as 1.5.") from None
        if not (number == 0 or 1 / _LARGEST <= abs(number) <= _LARGEST):
            raise CovaryError("That is out of range. Type 0, or a size from 1e-50 to 1e50.")
        return number

    def point(self) -> np.ndarray:
        """A place in the picture, as shares of its width and height."""
        if not (isinstance(self.value, list) and len(self.value) == 2):
            raise self.unknown()
        return np.clip([Event(self.id, part).number() for part in self.value], 0, 1)

    def position(self, options: Sequence[Any]) -> int:
        """The position among ``options`` that the rest of the id spells."""
        if not (self.id.isdecimal() and len(self.id) < 9 and int(self.id) < len(options)):
            raise self.unknown()
        return int(self.id)

    def choice(self, options: Sequence[Any]) -> int:
        """The position among ``options`` that the value spells."""
        return Event(str(self.value)).position(options)

    def unknown(self) -> CovaryError:
        return CovaryError("This view has no such control. Reload the page.")
