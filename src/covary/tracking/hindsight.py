"""Finds the spikes that a filter had to believe.

At the start, after a gap or between sparse readings it knows too little to tell a spike, and then
rejects the good readings that follow. So where one of the first readings failed, or two in a row,
or the filter gave way, the stretch is run again without each suspect. The likeliest account wins.
"""

from collections.abc import Iterator

import numpy as np

from covary.kernels.tracker.gate import GAP
from covary.kernels.tracker.memory import (
    EMPTY,
    OVERRULED,
    REPEATED,
    SD,
    SENSOR,
    TIME,
    USED,
    VERDICT,
)
from covary.tracking.engine import Engine
from covary.tracking.offline import OfflinePass

UNTESTED = 7  # readings that may pass before the filter could have told a spike
STRETCH = 16  # readings by which an account is judged
SPIKE = 4.5  # how much lower the log density of a spike is than a good reading's, for each value


def reject_false_starts(done: OfflinePass) -> bool:
    """Mark such spikes in the events of a finished sweep, and say whether there were any."""
    events, totals = done.events, done.engine.memory.sensors
    price = totals["misfit"] / np.maximum(totals["terms"], 1) + SPIKE
    engine, reached, found = Engine(done.engine.setup), 0, False

    def misfit(stretch: slice, dropped: np.ndarray) -> float:
        trial = events[stretch].copy()
        before = engine.lasting.tobytes()
        sums = engine.memory.sensors
        trial[dropped - stretch.start, SD] = np.inf
        engine.run(done.loops, trial)
        total = sums["misfit"] - price * sums["terms"] + 2 * SPIKE * sums["recovered"]
        engine.restore(before)
        return float(total.sum())

    doubtful = (
        each
        for sensor in np.flatnonzero(totals["terms"]).tolist()
        for each in _doubtful(events, sensor)
    )
    for stretch, believed in sorted(doubtful, key=lambda each: each[0].start):
        engine.run(done.loops, events[reached : stretch.start].copy())
        reached, accounts = stretch.start, [believed[:0], *believed[:, None], believed]
        spikes = accounts[int(np.argmin([misfit(stretch, dropped) for dropped in accounts]))]
        events[spikes, SD], found = np.inf, found or len(spikes) > 0
    return found


def _doubtful(events: np.ndarray, sensor: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Each stretch that may begin with a spike of this sensor, and the events to suspect."""
    fresh = ~np.isin(events[:, VERDICT], (REPEATED, EMPTY))
    rows = np.flatnonzero((events[:, SENSOR] == sensor) & fresh)
    used, intervals = events[rows, VERDICT] == USED, np.diff(events[rows, TIME], prepend=-np.inf)
    firsts = set(np.flatnonzero(intervals > GAP * np.median(intervals[1:] if len(rows) > 1 else 0)))
    last_used = np.maximum.accumulate(np.where(used, np.arange(len(rows)), 0))
    lost = (np.arange(len(rows)) - last_used > 1) | (events[rows, VERDICT] == OVERRULED)
    firsts |= set(last_used[lost])
    for first in firsts:
        if believed := np.argmin(used[first : first + UNTESTED + 1]):
            own = rows[first : first + STRETCH]
            yield slice(own[0], own[-1] + 1), own[:believed]
