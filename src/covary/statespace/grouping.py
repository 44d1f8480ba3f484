"""Groups series that can share their covariances, and allocates the arrays for the kernels."""

import math
from typing import Literal, NamedTuple

import numpy as np

from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.kalman.exact import round_off_scratch
from covary.kernels.kalman.series import Carry, History, Matrices, Scratch
from covary.kernels.kalman.steps import blank, enter, padded, work_shape
from covary.kernels.threads import thread_count
from covary.statespace.system import Observations, System

BLOCK = 2**18  # numbers read at a time, which bounds the memory and the wait for Ctrl-C
MOST_NUMBERS = 2**31  # in the results: 16 GB

MEMBERS = range(128, 15, -1)  # groups of about a hundred fit the cache and occupy the threads
_UNUSED = round_off_scratch(1, 1)

Keep = Literal["nothing", "means", "filtered", "smoothed", "plans"]


class Grouping(NamedTuple):
    """A batch of series as groups, each of which shares its sources among its members."""

    batch: tuple[int, ...]
    groups: int
    members: int
    size: int  # of the state
    readings: int
    keep: Keep

    @classmethod
    def of(cls, system: System, data: Observations, keep: Keep) -> "Grouping":
        series = math.prod(data.batch)
        shared = series > 1 and not system.exact and _can_share(system.prior, data.ys)
        members = next((k for k in MEMBERS if series % k == 0), series) if shared else 1
        sizes = len(system.states), len(system.readings)
        return cls(data.batch, series // members, members, *sizes, keep)

    @property
    def width(self) -> int:
        return padded(self.size) * (2 if self.keep == "smoothed" else 1)

    def block_shape(self, steps: int) -> tuple[int, int]:
        """How many groups, and how many steps, to take at a time."""
        columns = self.size + self.readings
        step, carried = self.members * columns + columns**2 // 8, 4 * (columns + 16) ** 2
        worth_a_thread = max(BLOCK // (steps * step + carried), 1)
        each_thread = -(-self.groups // thread_count()) if self.groups > 1 else 1
        return min(max(each_thread, worth_a_thread), 4 * worth_a_thread), max(BLOCK // step, 64)

    def history(self, steps: int) -> History:
        """Memory for what is kept of these steps."""
        _, groups, members, size, count, keep = self
        tracked, smoothed = keep in ("filtered", "smoothed"), keep == "smoothed"
        columns = self.width if smoothed else size
        shapes = [
            (groups, members, steps * (tracked or keep == "means"), columns),
            (groups, steps * tracked, size, size),
            (groups, steps * tracked, 2 * size * smoothed, size),
            (groups, steps * tracked, 2),
            (groups, members, steps * (tracked or keep == "plans"), count),
            (groups, steps * (keep == "plans"), count + 1, padded(count) + padded(size)),
        ]
        check_size(sum(map(math.prod, shapes)), groups * members, steps)
        return History._make(np.empty(shape, float if len(shape) == 4 else int) for shape in shapes)

    def carry(self, prior: Belief, groups: range) -> Carry:
        """These groups at their first step."""
        size, number = self.size, len(groups)
        mean = blank(number, self.members, self.width)
        sources = blank(number, 2 * size, self.width)
        mean[..., :size] = self.pick(prior.mean, 1, groups).reshape(number, -1, size)
        flat, factor = np.zeros(number, int), self.pick(prior.factor, 2, groups).mT
        unknown = factor[:, :0] if prior.flat is None else self.pick(prior.flat, 2, groups).mT
        if prior.flat is None and factor.shape[1] <= size:
            sources[:, : factor.shape[1], :size] = factor[:number]
        elif _has_one_spread(prior):
            flat[:] = enter(sources[0], factor[0], unknown[0])
            sources[1:] = sources[0]
        else:
            flat[:] = list(map(enter, sources, factor, unknown))
        work = blank(number, *work_shape(size, self.width, self.readings))
        error = blank(number, 2 * size, size)
        sums = np.zeros(mean.shape[:2]), np.zeros(number)
        if prior.mean_error is not None:
            error[:, range(size), range(size)] = self.pick(prior.mean_error, 1, groups)[:number]
        return Carry(mean, sources, flat, work, *sums, error, blank(number, 2, size))

    def scratch(self, model: Matrices, exact: bool) -> Scratch:
        _, _, members, size, count, _ = self
        return Scratch(
            now=Matrices(*(blank(*stack.shape[1:]) for stack in model)),
            moved=blank(members, self.width),
            residual=blank(members, count),
            sd=blank(1, count),
            reach=blank(1, size),
            held=blank(size + 1, max(self.width, count)),
            round_off=round_off_scratch(size, count) if exact else _UNUSED,
        )

    def pick(self, array: np.ndarray, own: int, groups: range) -> np.ndarray:
        """The series of these groups, from an array that has ``own`` axes after its batch."""
        count, tail = len(groups) * self.members, array.shape[array.ndim - own :]
        first = groups.start * self.members
        if array.ndim == own:
            return array[None] if count == 1 else np.broadcast_to(array, (count, *tail))
        whole = np.broadcast_to(array, (*self.batch, *tail))
        if whole.ndim == own + 1:
            return whole[first : first + count]
        return whole[np.unravel_index(first + np.arange(count), self.batch)]

    def block(self, series: np.ndarray, groups: range, begin: int, end: int) -> np.ndarray:
        """These steps of these groups, with NaN for the steps that the series do not have."""
        part = self.pick(series[..., max(begin, 0) : end, :], 2, groups)
        shape = len(groups), self.members, end - begin, part.shape[2]
        missing = end - begin - part.shape[1]
        if not missing and part.dtype == np.float64 and part.flags.carray:
            return part.reshape(shape)
        block = np.empty((len(part), *shape[2:]))
        block[:, :missing], block[:, missing:] = np.nan, part
        return block.reshape(shape)

    def by_series(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(*self.batch, *array.shape[2:])


def check_size(numbers: int, series: int, steps: int) -> None:
    if numbers > MOST_NUMBERS:
        raise CovaryError(
            f"{series:,} series of {steps:,} steps would take {numbers / 2**27:,.0f} GB, and the "
            f"limit is {MOST_NUMBERS // 2**27} GB. Take fewer steps or series at a time."
        )


def _has_one_spread(prior: Belief) -> bool:
    return prior.factor.ndim == 2 and (prior.flat is None or prior.flat.ndim == 2)


def _can_share(prior: Belief, ys: np.ndarray) -> bool:
    """Whether all series have one prior spread and the same gaps."""
    first, block = ys[(0,) * (ys.ndim - 2)], max(BLOCK * ys.shape[-2] // max(ys.size, 1), 1)
    if not _has_one_spread(prior):
        return False
    return not np.isnan(ys.min(initial=0)) or all(
        (np.isnan(ys[..., t : t + block, :]) == np.isnan(first[t : t + block])).all()
        for t in range(0, len(first), block)
    )
