"""What is known of a column: a value, a range or a level."""

import math
import re
from typing import Any, NamedTuple

from covary.distributions.composite.ranges import between
from covary.errors import CovaryError
from covary.explorer.code import literal
from covary.explorer.events import Event

_ONE_END = re.compile(r"\s*([<>]=?|[≤≥])(.*)")
_TWO_ENDS = re.compile(r"(.*?\d)\s*(?:\.\.|to|–|-)(.+)")


class Pin(NamedTuple):
    """The ends of a range, which are equal for a value. A level's value is its index."""

    low: float
    high: float

    @classmethod
    def read(cls, event: Event) -> "Pin":
        """What was typed.

        >>> [str(Pin.read(Event("pin", text))) for text in ["-3", "<= 2,5", "1e-3 to 4", "-2--1"]]
        ['-3', '<2.5', '0.001..4', '-2..-1']
        """
        text = str(event.value)
        if found := _ONE_END.fullmatch(text):
            end = Event(event.id, found[2]).number()
            return cls(-math.inf, end) if found[1][0] in "<≤" else cls(end, math.inf)
        found = _TWO_ENDS.fullmatch(text)
        low, high = (
            Event(event.id, end).number() for end in (found.groups() if found else [text] * 2)
        )
        if low > high:
            raise CovaryError(f"A range runs upwards. Type {cls(high, low)}.")
        return cls(low, high)

    @property
    def is_range(self) -> bool:
        return self.low < self.high

    @property
    def anchor(self) -> float:
        """Its lowest finite end, which a slider moves."""
        return self.high if self.low == -math.inf else self.low

    def moved_to(self, value: float) -> "Pin":
        """The same kind of pin, with its anchor at this value."""
        if self.low == -math.inf:
            return Pin(self.low, value)
        return Pin(value, float(f"{value + (self.high - self.low):.14g}"))

    def fact(self) -> Any:
        """What ``given`` takes, for a pin on numbers."""
        return between(*self) if self.is_range else self.low

    def source(self) -> str:
        """The Python for a pin on numbers."""
        low, high = map(literal, self)
        return self._written(
            low, f"cv.below({high})", f"cv.above({low})", f"cv.between({low}, {high})"
        )

    def __str__(self) -> str:
        low, high = map(literal, self)
        return self._written(low, f"<{high}", f">{low}", f"{low}..{high}")

    def _written(self, value: str, below: str, above: str, between: str) -> str:
        if not self.is_range:
            return value
        return below if self.low == -math.inf else above if self.high == math.inf else between
