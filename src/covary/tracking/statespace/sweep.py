"""Runs the filter and smoother of a linear model: in blocks of steps, and series by series."""

import math
from types import ModuleType
from typing import Any, Literal

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.kernels import kalman, kalman_score, kalman_series
from covary.kernels.kalman import blank, padded
from covary.kernels.kalman_series import Carry, History, Matrices, Scratch
from covary.kernels.threads import map_chunks
from covary.tracking.statespace.system import Data, System

COMPILE_FROM = 4000  # steps × (states + readings + 2): a tenth of a second in plain Python
BLOCK = 2**18  # numbers read at a time, which bounds the memory and the wait for Ctrl-C
MOST_NUMBERS = 2**31  # in the results: 16 GB

Keep = Literal["nothing", "means", "filtered", "smoothed", "plans"]


class Sweep:
    """One pass over some data, which keeps what it is asked to of the steps from ``first`` on."""

    def __init__(self, system: System, data: Data, keep: Keep, first: int = 0, ahead: int = 0):
        self.system, self.data, self.keep, self.first = system, data, keep, first
        self.size, self.count = len(system.states), len(system.readings)
        self.steps, series = data.ys.shape[-2] + ahead, math.prod(data.batch)
        together = series > 1 and _can_share(system.prior, data.ys)
        self.groups, self.members = (1, series) if together else (series, 1)
        # Exact readings go first: after a very sharp reading, they would look like old news.
        self.order = np.argsort(system.noise.any(axis=-1).all(axis=0), kind="stable")
        self.compiled = series * self.steps * (self.size + self.count + 2) >= COMPILE_FROM
        self.history = self._allocate()
        self.loglik = np.empty((self.groups, self.members))
        self.model = Matrices(
            *(np.ascontiguousarray(stack.mT) for stack in system[1:4]),
            *(self._sorted(stack.mT) for stack in system[4:6]),
        )
        self.cost = self.members * (self.size + self.count) + (self.size + self.count) ** 2 // 8
        with np.errstate(all="ignore"):  # an overflow is reported once, by name
            map_chunks(self._run, self.groups, self._groups_at_a_time())

    def loop(self, name: str, plain: ModuleType = kalman_series) -> Any:
        """One of the loops over time, compiled if the job is large."""
        if not self.compiled:
            return getattr(plain, name)
        from covary.kernels import kalman_compiled

        return getattr(kalman_compiled, name)

    def by_series(self, array: np.ndarray) -> np.ndarray:
        """From groups, steps and members to the batch and then steps."""
        return array.swapaxes(1, 2).reshape(*self.data.batch, array.shape[1], array.shape[3])

    def belief(self) -> Belief:
        """The belief at each step that was kept."""
        shape = (*(self.data.batch if self.members == 1 else ()), self.steps - self.first)
        sources = self.sources.reshape(*shape, self.size, self.size)
        counts, flat = self.history.flat[..., 0].reshape(shape), None
        if most := counts.max(initial=0):
            where = np.nonzero(np.arange(most) < counts[..., None])
            flat = np.zeros((*shape, most, self.size))
            flat[where], sources[where] = sources[where], 0
        mean = np.ascontiguousarray(self.history.mean[..., : self.size])
        eps = self.system.prior.eps
        return Belief(self.by_series(mean), sources.mT, None if flat is None else flat.mT, eps=eps)

    def innovations(self) -> np.ndarray:
        return self.by_series(self._sorted(self.history.innovations, np.argsort(self.order)))

    def scores(self) -> tuple[kalman_score.Score, kalman_score.Score]:
        """The gradients in the process and the noise covariance, from the plans that were kept."""
        system, size, ahead = self.system, self.size, padded(self.count)
        process, noise = (
            kalman_score.Score(np.zeros(stack.shape), np.zeros(stack.shape))
            for stack in (system.push, system.noise)
        )
        spread = np.zeros((len(system.observation), ahead + size, padded(size)))
        spread[:, : self.count, :size] = system.observation[:, self.order]
        spread[:, ahead:, :size] = np.eye(size)
        scratch = _blanks(3, self.members + ahead + padded(size), ahead + size)
        plans, innovations = self.history.plans, self.history.innovations
        self.loop("score", kalman_score)(
            kalman.pack(system.transition), spread, plans, innovations, scratch, process, noise
        )
        back = np.argsort(self.order)
        return process, kalman_score.Score(*(part[:, back[:, None], back] for part in noise))

    def _sorted(self, array: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
        order = self.order if order is None else order
        return np.ascontiguousarray(array[..., order] if self.system.exact else array, dtype=float)

    def _allocate(self) -> History:
        size, count, keep, members = self.size, self.count, self.keep, self.members
        tracked, smoothed = keep in ("filtered", "smoothed"), keep == "smoothed"
        wanted = [
            (tracked or keep == "means", members, 2 * padded(size) if smoothed else size),
            (tracked, 3 * size if smoothed else size, size),
            (tracked, 2),
            (tracked or keep == "plans", members, count),
            (keep == "plans", count + 1, padded(count) + padded(size)),
            (smoothed, size, size),
        ]
        shapes = [(self.groups, used * (self.steps - self.first), *rest) for used, *rest in wanted]
        if (numbers := sum(map(math.prod, shapes))) > MOST_NUMBERS:
            raise CovaryError(
                f"{self.steps:,} steps of {size} states would take {numbers / 2**27:,.0f} GB, and "
                f"the limit is {MOST_NUMBERS // 2**27} GB. Take fewer steps or series at a time; "
                "loglik has no such limit."
            )
        *kept, out = (np.empty(shape, float if len(shape) == 4 else int) for shape in shapes)
        self.sources = out if smoothed else kept[1]
        return History(*kept)

    def _groups_at_a_time(self) -> int:
        """Several only if all their steps fit one block, so that a block's history is contiguous."""
        if self.first or self.steps > self.data.ys.shape[-2]:
            return 1
        carried = 4 * (padded(self.size) + padded(self.count)) ** 2
        return max(BLOCK // (self.steps * self.cost + carried), 1)

    def _run(self, start: int, stop: int) -> None:
        carry, scratch = self._start(start, stop), self._scratch()
        block, ys = max(BLOCK // self.cost, 4 * kalman_series.PATIENCE), self.data.ys
        edges = sorted({*range(0, self.steps, block), self.first, ys.shape[-2], self.steps})
        rounding = tolerances.rounding(max(arrays.epsilon(ys), self.system.prior.eps))
        for begin, end in zip(edges, edges[1:], strict=False):
            kept = slice(max(begin - self.first, 0), max(end - self.first, 0))
            readings = self._sorted(self._block(ys, start, stop, begin, end))
            if (infinite := np.isinf(readings)).any():
                where = arrays.first_true(infinite)
                raise self._refusal(
                    where, start, begin, "is infinite. Use NaN for what was not read."
                )
            where = self.loop("forward")(
                self.model,
                carry,
                scratch,
                History(*(part[start:stop, kept] for part in self.history)),
                readings,
                self._block(self.data.controls, start, stop, begin - 1, end - 1),
                begin,
                rounding * self.system.exact,
            )
            if where[0] >= 0:
                raise self._impossible(where, start, begin, readings, scratch)
            if not (np.isfinite(carry.mean).all() and np.isfinite(carry.sources**2).all()):
                raise CovaryError(
                    f"The state overflowed before step {end}: the transition makes it grow in a "
                    "direction that the readings do not hold. Check transition, or take fewer steps."
                )
        self.loglik[start:stop] = carry.log_scale[:, None] - carry.surprise / 2
        if self.keep == "smoothed":
            self._smooth(start, stop, carry.flat, block)

    def _smooth(self, start: int, stop: int, flat: np.ndarray, block: int) -> None:
        size = self.size
        centre, spread = (
            _blanks(stop - start, self.members, size),
            _blanks(stop - start, 2 * size, size),
        )
        spread[:, :size, :size] = np.eye(size)
        for begin in reversed(range(0, self.steps, block)):
            where = slice(start, stop), slice(begin, begin + block)
            history = History(*(part[where] for part in self.history))
            self.loop("backward")(
                history, centre, spread, flat, blank(2 * size, size), self.sources[where]
            )

    def _pick(self, array: np.ndarray, own: int, start: int, stop: int) -> np.ndarray:
        """The series of these groups, from an array that has ``own`` axes after its batch."""
        count, tail = (stop - start) * self.members, array.shape[array.ndim - own :]
        if array.ndim == own:
            return array[None] if count == 1 else np.broadcast_to(array, (count, *tail))
        whole = np.broadcast_to(array, (*self.data.batch, *tail))
        if whole.ndim == own + 1:
            return whole[start : start + count]
        return whole[np.unravel_index(np.arange(start, start + count), self.data.batch)]

    def _block(self, series: np.ndarray, start: int, stop: int, begin: int, end: int) -> np.ndarray:
        """These steps of these groups, with NaN for a step that the series do not have."""
        part = self._pick(series[..., max(begin, 0) : end, :], 2, start, stop)
        part = part.reshape(stop - start, self.members, *part.shape[1:]).swapaxes(1, 2)
        block = np.empty((stop - start, end - begin, *part.shape[2:]))
        missing = end - begin - part.shape[1]
        block[:, :missing], block[:, missing:] = np.nan, part
        return block

    def _start(self, start: int, stop: int) -> Carry:
        size, groups, prior = self.size, stop - start, self.system.prior
        one = kalman.start(size, self.keep == "smoothed")[1]
        mean, sources = _blanks(groups, self.members, one.shape[1]), _blanks(groups, *one.shape)
        mean[..., :size] = self._pick(prior.mean, 1, start, stop).reshape(groups, -1, size)
        flat = np.zeros(groups, int)
        factor = self._pick(prior.factor, 2, start, stop)[:groups].mT
        if prior.flat is None and factor.shape[1] <= size:
            sources[:, : factor.shape[1], :size] = factor
        else:
            self._enter(sources, flat, factor, start, stop)
        work = _blanks(groups, *kalman.workspace(one, self.count).shape)
        sums = np.zeros((groups, self.members)), np.zeros(groups)
        return Carry(mean, sources, flat, work, np.zeros((groups, self.members, size)), *sums)

    def _enter(
        self, sources: np.ndarray, flat: np.ndarray, factor: np.ndarray, start: int, stop: int
    ) -> None:
        """Bring each prior to as many sources as states, by adding them to a state that stays put."""
        size, prior = self.size, self.system.prior
        still, parts = kalman.pack(np.eye(size)), [(factor, False)]
        if prior.flat is not None:
            parts.append((self._pick(prior.flat, 2, start, stop).mT, True))
        for group in range(len(sources)):
            if group and prior.factor.ndim == 2 and (prior.flat is None or prior.flat.ndim == 2):
                sources[group], flat[group] = sources[0], flat[0]
                continue
            for rows, is_flat in parts:
                for first in range(0, rows.shape[1], size):
                    push = kalman.pack(rows[group, first : first + size])
                    flat[group], _ = kalman.predict(
                        sources[group], flat[group], still, push, is_flat * len(push)
                    )

    def _scratch(self) -> Scratch:
        size, count, members = self.size, self.count, self.members
        width = padded(size) * (2 if self.keep == "smoothed" else 1)
        return Scratch(
            transition=blank(size, size),
            push=blank(size, size),
            control=blank(len(self.system.controls), size),
            observation=blank(size, count),
            noise=blank(count, count),
            moved=blank(members, width),
            residual=blank(members, count),
            sd=blank(1, count),
            reach=blank(1, size),
            held=blank(size + 1, max(width, count)),
        )

    def _impossible(
        self, where: tuple[int, ...], start: int, begin: int, readings: np.ndarray, scratch: Scratch
    ) -> CovaryError:
        value = readings[where]
        implied = value - scratch.residual[where[2:]]
        implied = (
            0.0 if abs(implied) < tolerances.cancellation(arrays.DOUBLE) * abs(value) else implied
        )
        reason = (
            f"is impossible: it has no noise of its own, so given what came before it must be "
            f"{implied:.12g}, not {value:.12g}. Allow for some error in noise_cov or process_cov."
        )
        return self._refusal(where, start, begin, reason)

    def _refusal(self, where: tuple[int, ...], start: int, begin: int, reason: str) -> CovaryError:
        group, step, member, reading = where
        series = ", ".join(map(str, np.unravel_index(start + group + member, self.data.batch)))
        place = f"row {begin + step}" + (f" of series {series}" if series else "")
        return CovaryError(
            f"Reading {self.system.readings[self.order[reading]]!r} in {place} {reason}"
        )


def _blanks(count: int, rows: int, columns: int) -> np.ndarray:
    return blank(count * rows, columns).reshape(count, rows, padded(columns))


def _can_share(prior: Belief, ys: np.ndarray) -> bool:
    """Whether all series have one prior spread and the same gaps."""
    if prior.factor.ndim > 2 or (prior.flat is not None and prior.flat.ndim > 2):
        return False
    first, block = ys[(0,) * (ys.ndim - 2)], max(BLOCK * ys.shape[-2] // max(ys.size, 1), 1)
    return all(
        (np.isnan(ys[..., t : t + block, :]) == np.isnan(first[t : t + block])).all()
        for t in range(0, len(first), block)
    )
