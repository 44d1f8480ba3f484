"""Times as steps: the step of a table, its cycles, and the grid of steps that its rows lie on."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

DAY = 86_400.0
WEEK = 7 * DAY
YEAR = 365.2425 * DAY
_SECOND = np.timedelta64(1_000_000, "us")
_EPOCH = np.datetime64(0, "us")


class StepGrid(NamedTuple):
    """Series laid end to end, with a row for every step. An absent row is all holes."""

    values: np.ndarray  # (n, d)
    position: np.ndarray  # (n,) in steps, which need not be whole
    age: np.ndarray  # (n,) how many rows of the same series come before

    def part(self, start: int, stop: int) -> "StepGrid":
        """Some rows, with nothing known of those before them."""
        age = self.age[start:stop]
        return StepGrid(
            self.values[start:stop], self.position[start:stop], np.minimum(age, np.arange(len(age)))
        )

    @property
    def gaps(self) -> np.ndarray:
        """The time since the row before, in steps. It is 1 where times are evenly spaced."""
        return np.where(self.age > 0, np.diff(self.position, prepend=0), 1).clip(0.01)

    def lagged(self, lag: int) -> np.ndarray:
        """The row so far before each. The first of a series stands in for those before it."""
        return np.arange(len(self.age)) - np.minimum(lag, self.age)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Clock:
    """How times are counted in steps."""

    unit: Literal["number", "second", "month"]
    step: float
    origin: float = 0.0  # where within a step the rows fall, in units
    opening: tuple[int, ...] = ()  # the steps of the week that have rows, unless all of them do

    @classmethod
    def of(cls, times: np.ndarray, series: np.ndarray) -> "Clock":
        """The clock of times that are sorted and distinct within each series."""
        within = series[1:] == series[:-1]
        if times.dtype.kind != "M":
            return cls("number", _usual_step(np.diff(times)[within]))
        if _is_monthly(times):
            return cls("month", max(round(_usual_step(np.diff(_months(times))[within])), 1))
        seconds = _seconds(times)
        step = _usual_step(np.diff(seconds)[within])
        origin = float(seconds[0] % step)
        return cls("second", step, origin, _opening((seconds - origin) / step, WEEK / step))

    @property
    def cycles(self) -> dict[str, float]:
        """The length in steps of each cycle that spans two steps or more, shortest first."""
        lengths = {}
        if self.unit == "month":
            lengths = {"yearly": 12 / self.step}
        elif self.unit == "second":
            week = len(self.opening) or WEEK / self.step
            days = len({slot * self.step // DAY for slot in self.opening}) or 7
            lengths = {"daily": week / days, "weekly": week, "yearly": week * YEAR / WEEK}
        return {name: length for name, length in lengths.items() if length >= 2}

    def positions(self, times: np.ndarray) -> np.ndarray:
        """The times in steps. Hours and days that never have rows are not counted."""
        if self.unit != "second":
            return (times if self.unit == "number" else _months(times)) / self.step  # type: ignore[no-any-return]
        steps = (_seconds(times) - self.origin) / self.step
        return _rescale_weeks(steps, *self._weeks()) if self.opening else steps

    def after(self, last: np.ndarray, steps: int) -> np.ndarray:
        """The ``(len(last), steps)`` times that follow each of these."""
        ahead = np.arange(1, steps + 1)
        if self.unit == "number":
            return last[:, None] + ahead * self.step  # type: ignore[no-any-return]
        if self.unit == "month":
            return _add_months(last[:, None], ahead * int(self.step))
        if not self.opening:
            return last[:, None] + np.rint(1e6 * ahead * self.step).astype("m8[us]")  # type: ignore[no-any-return]
        slots = _rescale_weeks(np.rint(self.positions(last))[:, None] + ahead, *self._weeks()[::-1])
        return _EPOCH + np.rint(1e6 * (slots * self.step + self.origin)).astype("m8[us]")  # type: ignore[no-any-return]

    def lay(
        self, columns: int, times: np.ndarray, series: np.ndarray
    ) -> tuple[StepGrid, np.ndarray]:
        """An empty grid for these sorted times, and the place of each in it."""
        position = self.positions(times)
        gaps = np.maximum(np.rint(np.diff(position)), 1)
        first = np.r_[True, series[1:] != series[:-1]]
        gaps[first[1:]] = 1
        # After the longest silences a series starts afresh, so that the grid stays in proportion.
        order = np.argsort(gaps, kind="stable")
        first[1:][order[np.cumsum(gaps[order]) > 4 * len(times) + 2000]] = True
        place = np.r_[0, np.cumsum(np.where(first[1:], 1, gaps))].astype(np.intp)
        rows, starts = np.arange(place[-1] + 1), place[first]
        laid = np.full((len(rows), columns), np.nan)
        age = rows - np.repeat(starts, np.diff(starts, append=len(rows)))
        return StepGrid(laid, np.interp(rows, place, position), age), place

    def _weeks(self) -> tuple[np.ndarray, np.ndarray]:
        """The open steps of a week and the first of the next: among all steps, and among them."""
        slots = np.r_[self.opening, self.opening[0] + round(WEEK / self.step)]
        return slots, np.arange(len(slots))


def _rescale_weeks(steps: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    weeks, rest = np.divmod(steps - old[0], old[-1] - old[0])
    return weeks * (new[-1] - new[0]) + np.interp(rest + old[0], old, new)  # type: ignore[no-any-return]


def _usual_step(gaps: np.ndarray) -> float:
    """The short gap of which the rest are multiples, or else the median gap."""
    short, median = np.quantile(gaps, [0.1, 0.5], method="lower")
    counts = np.rint(gaps / short)
    if median <= 4 * short and np.mean(abs(gaps / short - counts) < 0.05) > 0.9:
        median = np.median(gaps[counts == 1])
    return float(median)


def _opening(steps: np.ndarray, week: float) -> tuple[int, ...]:
    """The steps of the week that have rows, if these nearly always do and the rest never."""
    slots = np.unique(np.rint(steps))
    weeks = np.ptp(slots) / week
    if week < 7 or week % 1 or weeks < 3 or (abs(steps - np.rint(steps)) > 0.1).any():
        return ()
    opening = np.unique(slots % week).astype(int)
    regular = len(opening) < 0.9 * week and len(slots) > 0.8 * weeks * len(opening)
    return tuple(opening.tolist()) if regular else ()


def _seconds(times: np.ndarray) -> np.ndarray:
    return (times - _EPOCH) / _SECOND  # type: ignore[no-any-return]


def _months(times: np.ndarray) -> np.ndarray:
    return times.astype("M8[M]").astype(float)


def _is_monthly(times: np.ndarray) -> bool:
    """Whether every time is on about the same day of its month."""
    days = (times - times.astype("M8[M]")).astype("m8[D]").astype(int)
    distinct = np.unique(times) if np.ptp(days) <= 4 else times[:1]
    return len(distinct) > 1 and bool(np.diff(_months(distinct)).all())


def _add_months(times: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The same day of a later month. The last day of a month stays the last."""
    month, day = times.astype("M8[M]"), times.astype("M8[D]")
    ends = (month + count + 1).astype("M8[D]") - 1
    same = np.minimum((month + count).astype("M8[D]") + (day - month), ends)
    return np.where(day + 1 == month + 1, ends, same) + (times - day)  # type: ignore[no-any-return]
