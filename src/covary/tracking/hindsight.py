"""Finds the spikes that a filter had to believe.

At the start or after a gap it knows too little to tell a spike, and then rejects the good readings
that follow. So where one of the first readings failed, the stretch is run again without each of
those before it, and the likeliest account is kept.
"""

from collections.abc import Iterator

import numpy as np

from covary.kernels.tracker.gate import GAP
from covary.kernels.tracker.memory import EMPTY, REPEATED, SD, SENSOR, TIME, USED, VERDICT
from covary.tracking.engine import Engine
from covary.tracking.offline import Sweep

UNTESTED = 5  # readings that may pass before the filter could have told a spike
STRETCH = 16  # readings by which an account is judged
SPIKE = 4.5  # how much lower the log density of a spike is than a good reading's, for each value


def reject_false_starts(done: Sweep) -> bool:
    """Mark such spikes in the events of a finished sweep, and say whether there were any."""
    events, totals = done.events, done.engine.memory.sensors
    price = totals["misfit"] / np.maximum(totals["terms"], 1) + SPIKE
    engine, reached, found = Engine(done.engine.setup), 0, False

    def misfit(stretch: slice, dropped: np.ndarray) -> float:
        trial, before, sums = (
            events[stretch].copy(),
            engine.lasting.tobytes(),
            engine.memory.sensors,
        )
        trial[dropped - stretch.start, SD] = np.inf
        engine.run(done.loops, trial)
        total = sums["misfit"] - price * sums["terms"] + 2 * SPIKE * sums["recovered"]
        engine.restore(before)
        return float(total.sum())

    doubtful = (
        each
        for sensor in np.flatnonzero(totals["terms"]).tolist()
        for each in _starts(events, sensor)
    )
    for stretch, believed in sorted(doubtful, key=lambda each: each[0].start):
        engine.run(done.loops, events[reached : stretch.start].copy())
        reached, accounts = stretch.start, [believed[:0], *believed[:, None], believed]
        spikes = accounts[int(np.argmin([misfit(stretch, dropped) for dropped in accounts]))]
        events[spikes, SD], found = np.inf, found or len(spikes) > 0
    return found


def _starts(events: np.ndarray, sensor: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Each stretch in which this sensor soon failed, and its events that were used till then."""
    fresh = ~np.isin(events[:, VERDICT], (REPEATED, EMPTY))
    rows = np.flatnonzero((events[:, SENSOR] == sensor) & fresh)
    intervals = np.diff(events[rows, TIME], prepend=-np.inf)
    for first in np.flatnonzero(intervals > GAP * np.median(intervals[1:] if len(rows) > 1 else 0)):
        own = rows[first : first + STRETCH]
        if believed := np.argmax(events[own[: UNTESTED + 1], VERDICT] != USED):
            yield slice(own[0], own[-1] + 1), own[:believed]
