"""Noise levels: stated, or left to be learned."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from covary.errors import CovaryError
from covary.names import as_list, listing, unknown

AXES = ("x", "y", "z")
RANGE = 1e6  # a learned sd stays within this factor of its guess


@dataclass(frozen=True)
class Learned:
    """A standard deviation that is learned from the readings, starting from ``guess``.

    It never falls below ``least``, which is a millionth of the guess unless given. ``within`` is
    the factor by which the guess may well be off.

    >>> Learned(3.0, least=0.3)
    Learned(guess=3.0, least=0.3, within=3.0)
    """

    guess: float = 1.0
    least: float = 0.0
    within: float = 3.0

    def __post_init__(self) -> None:
        if not (0 <= self.least <= self.guess < math.inf and self.guess > 0 and self.within > 1):
            raise CovaryError(f"{self} needs a positive guess, least below it, and within above 1.")


Level = float | Learned | None
Levels = Level | Sequence[Level] | Mapping[str, Level]


class Noise(NamedTuple):
    """The level that some named quantities share."""

    names: tuple[str, ...]
    level: float | Learned

    @property
    def is_learned(self) -> bool:
        return isinstance(self.level, Learned)


def noises(levels: Levels, names: Sequence[str], defaults: Sequence[Any], what: str) -> list[Noise]:
    """The noise of each name, from one level, a list or a mapping. Axes of space share theirs."""
    if isinstance(levels, Mapping):
        for name in levels:
            if name not in names:
                raise unknown(name, names, f"{what} for")
        each = [levels.get(name) for name in names]
    elif len(each := as_list(levels)) == 1:
        each *= len(names)
    elif len(each) != len(names):
        raise CovaryError(f"{what} has {len(each)} levels, but there are {listing(names)}.")
    chosen = [
        default if e is None else _checked(e, what)
        for e, default in zip(each, defaults, strict=True)
    ]
    named = list(zip(names, chosen, strict=True))
    return [
        Noise(
            tuple(n for n, e in named if e == level and n in AXES) if name in AXES else (name,),
            level,
        )
        for name, level in named
    ]


def _checked(level: Any, what: str) -> float | Learned:
    if isinstance(level, Learned):
        return level
    if not (isinstance(level, Real) and 0 <= float(level) < math.inf):
        raise CovaryError(
            f"{what} is {level!r}, but must be a standard deviation: a finite number from 0 up. "
            "Leave it out to have it learned."
        )
    return float(level)
