"""The EM loop (Dempster, Laird and Rubin, 1977), for any family of models and any rows."""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from covary.data.rows import Block, Total

Parameters = TypeVar("Parameters")
Statistics = TypeVar("Statistics")


class Reducible(Protocol):
    """``Rows``, or anything else that sums work over its blocks."""

    def reduce(self, work: Callable[[Block], Total]) -> Total: ...


class Family(Protocol[Parameters, Statistics]):
    """The two steps of EM. The statistics of two blocks can be added."""

    def expect(self, parameters: Parameters) -> Callable[[Block], Statistics]:
        """The E step, as a picklable function from a block to its expected statistics."""

    def maximize(self, statistics: Statistics) -> Parameters:
        """The M step."""


class LastPass(NamedTuple, Generic[Parameters, Statistics]):
    """Where EM ended."""

    parameters: Parameters  # those of the last E step
    statistics: Statistics
    updated: Parameters  # by the last M step
    passes: int


def run(
    family: Family[Parameters, Statistics],
    rows: Reducible,
    parameters: Parameters,
    passes: int,
    steer: Callable[[LastPass[Parameters, Statistics]], Parameters | None] | None = None,
) -> LastPass[Parameters, Statistics]:
    """Alternate the two steps for this many ``passes`` over the rows.

    After each pass, ``steer`` may choose other parameters than the M step's, or None to stop.
    """
    for done in range(1, passes + 1):
        statistics = rows.reduce(family.expect(parameters))
        last = LastPass(parameters, statistics, family.maximize(statistics), done)
        if (following := last.updated if steer is None else steer(last)) is None:
            break
        parameters = following
    return last
