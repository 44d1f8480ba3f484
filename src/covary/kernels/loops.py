"""Whether a job runs the Kalman loops as plain Python or compiled.

Loading them compiled takes a quarter of a second, and far longer the first time on a machine. So
small jobs run as plain Python, until they add up to a large one. The answers agree to round-off.
"""

from functools import cached_property
from importlib import import_module
from types import ModuleType

from covary import kernels
from covary.kernels.kalman import series


class Loops:
    """A module of loops, and the same names in the ``compiled`` module beside it."""

    def __init__(self, plain: ModuleType, limit: float) -> None:
        self.plain, self.limit, self._done = plain, limit, 0.0

    def choose(self, work: float) -> ModuleType:
        """The loops for a job of this size, after all those before it."""
        self._done += work
        return self.worth(self._done)

    def worth(self, work: float) -> ModuleType:
        """The loops for a job of this size, whatever ran before it."""
        return self._compiled if kernels.ENABLED and work >= self.limit else self.plain

    @cached_property
    def _compiled(self) -> ModuleType:
        return import_module(".compiled", self.plain.__package__)


LINEAR = Loops(series, 4000)  # in steps × (states + readings + 2)
