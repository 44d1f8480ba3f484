"""Runs the filter and smoother of a linear model, a block of steps and series at a time."""

import math
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels.kalman.gradient import Score
from covary.kernels.kalman.series import Carry, History, Matrices, Scratch
from covary.kernels.kalman.steps import blank, pack, padded
from covary.kernels.threads import map_chunks
from covary.statespace.grouping import Grouping, Keep
from covary.statespace.system import Observations, System


def work(system: System, data: Observations, ahead: int = 0) -> int:
    """The size of one pass, for the choice of loops."""
    steps: int = math.prod(data.batch) * (data.ys.shape[-2] + ahead)
    return steps * (len(system.states) + len(system.readings) + 2)


class FilterRun:
    """One pass over some data and ``ahead`` more steps. If there are any, only those are kept."""

    def __init__(
        self, system: System, data: Observations, keep: Keep, loops: ModuleType, ahead: int = 0
    ) -> None:
        self.system, self.data, self._loops = system, data, loops
        self.grouping = grouping = Grouping.of(system, data, keep)
        read = data.ys.shape[-2]
        self.kept = slice(read if ahead else 0, read + ahead)
        self._history = grouping.history(ahead or read)
        self._loglik = np.empty((grouping.groups, grouping.members))

        # Exact readings go first: after a very sharp reading, they would look redundant.
        self._order = np.arange(len(system.readings))
        if system.exact:
            self._order = np.argsort(system.noise.any(axis=-1).all(axis=0), kind="stable")
        moving = (system.transition, system.process_factor, system.control)
        self._model = Matrices(
            *(np.ascontiguousarray(stack.mT) for stack in moving),
            *(self._sorted(stack.mT, self._order) for stack in (system.observation, system.noise)),
        )
        groups, self._block = grouping.block_shape(read + ahead)
        map_chunks(self._run, grouping.groups, groups)

    def loglik(self) -> Any:
        return self._loglik.reshape(self.data.batch)[()]

    def means(self) -> np.ndarray:
        mean = np.ascontiguousarray(self._history.mean[..., : self.grouping.size])
        return self.grouping.by_series(mean)

    def innovations(self) -> np.ndarray:
        white = self._sorted(self._history.innovations, self._order.argsort())
        return self.grouping.by_series(white)

    def belief(self) -> Belief:
        """The belief at each step that was kept. The sources are not copied, so ask only once."""
        grouping, size = self.grouping, self.grouping.size
        batch, groups = (grouping.batch, grouping.groups) if grouping.members == 1 else ((), 1)
        shape = (*batch, self._history.sources.shape[1])
        sources = self._history.sources[:groups].reshape(*shape, size, size)
        counts, flat = self._history.flat[:groups, :, 0].reshape(shape), None
        if most := counts.max(initial=0):
            where = np.nonzero(np.arange(most) < counts[..., None])
            flat = np.zeros((*shape, most, size))
            flat[where], sources[where] = sources[where], 0
            flat = flat.mT
        return Belief(self.means(), sources.mT, flat, eps=self.system.prior.eps)

    def scores(self) -> tuple[Score, Score]:
        """Those of the process and the noise covariance, from the plans that were kept."""
        system, (_, _, members, size, count, _) = self.system, self.grouping
        process, noise = (
            Score(np.zeros(stack.shape), np.zeros(stack.shape))
            for stack in (system.process_factor, system.noise)
        )
        ahead = padded(count)
        columns = blank(len(system.observation), ahead + size, size)
        columns[:, :count, :size] = system.observation[:, self._order]
        columns[:, ahead:, :size] = np.eye(size)
        scratch = blank(3, members + ahead + padded(size), ahead + size)
        kept = self._history.plans, self._history.innovations
        self._loops.score(pack(system.transition), columns, *kept, scratch, process, noise)
        back = self._order.argsort()
        return process, Score(*(part[:, back[:, None], back] for part in noise))

    def _sorted(self, array: np.ndarray, order: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array[..., order] if self.system.exact else array)

    def _run(self, start: int, stop: int) -> None:
        groups, (first, steps) = range(start, stop), (self.kept.start, self.kept.stop)
        carry = self.grouping.carry(self.system.prior, groups)
        scratch = self.grouping.scratch(self._model, self.system.exact)
        with np.errstate(all="ignore"):  # an overflow is reported once, in words
            for begin, end in pairwise(sorted({*range(0, steps, self._block), first, steps})):
                self._filter(groups, begin, end, carry, scratch)
                if not math.isfinite(carry.mean.sum() + np.square(carry.sources).sum()):
                    raise CovaryError(
                        f"The state overflowed before step {end}: the transition makes it grow "
                        "where no reading holds it. Check transition, or take fewer steps."
                    )
        self._loglik[start:stop] = carry.log_scale[:, None] - carry.distance / 2
        if self.grouping.keep == "smoothed":
            self._smooth(slice(start, stop), carry.flat)

    def _filter(self, groups: range, begin: int, end: int, carry: Carry, scratch: Scratch) -> None:
        grouping, ys = self.grouping, self.data.ys
        readings = self._sorted(grouping.block(ys, groups, begin, end), self._order)
        if (infinite := np.isinf(readings)).any():
            group, member, step, j = arrays.first_true(infinite)
            which = self._name(groups[group] * grouping.members + member, begin + step, j)
            raise CovaryError(f"{which} is infinite. Use NaN for what was not read.")

        history = History(*(part[groups.start : groups.stop] for part in self._history))
        controls = grouping.block(self.data.controls, groups, begin - 1, end - 1)
        eps = max(arrays.epsilon(ys), self.system.prior.eps) if self.system.exact else 0.0
        group, step, j = self._loops.forward(
            self._model,
            carry,
            scratch,
            history,
            readings,
            controls,
            begin,
            self.kept.start,
            tolerances.rounding(eps),
        )
        if group < 0:
            return
        which, value = self._name(groups[group], begin + step, j), readings[group, 0, step, j]
        if scratch.sd[0, j] > 0:
            raise CovaryError(
                f"{which} is swamped by round-off, which the exact readings before it magnify at "
                "each step. Allow for some error in noise_cov."
            )
        implied = value - scratch.residual[0, j]
        implied = implied if abs(implied) > tolerances.cancellation(eps) * abs(value) else 0
        raise CovaryError(
            f"{which} is impossible: it has no noise of its own, so given what came before it "
            f"must be {implied:.12g}, not {value:.12g}. Allow for some error in noise_cov or "
            "process_cov."
        )

    def _smooth(self, groups: slice, flat: np.ndarray) -> None:
        size = self.grouping.size
        centre, spread = (
            blank(len(flat), rows, size) for rows in (self.grouping.members, 2 * size)
        )
        spread[:, :size, :size] = np.eye(size)
        history, scratch = History(*(part[groups] for part in self._history)), blank(2 * size, size)
        for end in range(self.kept.stop, 0, -self._block):
            steps = max(end - self._block, 0), end
            self._loops.backward(history, centre, spread, flat, scratch, *steps)

    def _name(self, series: int, step: int, position: int) -> str:
        index = ", ".join(map(str, np.unravel_index(series, self.data.batch)))
        reading = self.system.readings[self._order[position]]
        return f"Reading {reading!r} in row {step}" + (f" of series {index}" if index else "")
