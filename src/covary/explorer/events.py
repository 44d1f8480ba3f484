"""What the user did, as the page reports it."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covary.errors import CovaryError

_LARGEST = 1e50  # so that no square or product of typed numbers overflows
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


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
        """The number that was typed, whose decimal mark may be a comma."""
        text = str(self.value).strip().replace("−", "-")
        if _THOUSANDS.fullmatch(text):
            whole, fraction = text.replace(",", ""), text.replace(",", ".")
            raise CovaryError(f"{text} could be {whole} or {fraction}. Type one of those.")
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            raise CovaryError("That is not a number. Type one such as 1234.5.") from None
        if not (number == 0 or 1 / _LARGEST <= abs(number) <= _LARGEST):
            raise CovaryError("That is out of range. Type 0, or a size from 1e-50 to 1e50.")
        return number

    def point(self, beyond: float = 0) -> np.ndarray:
        """A place as shares of the picture's width and height, at most ``beyond`` outside it."""
        if not (isinstance(self.value, list) and len(self.value) == 2):
            raise self.unknown()
        return np.clip([Event(self.id, part).number() for part in self.value], -beyond, 1 + beyond)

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
