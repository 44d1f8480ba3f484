"""Finds where the frame of an x, y log lies on the earth, from GPS fixes taken along with it."""

import numpy as np

from covary.errors import CovaryError
from covary.tracking.logs import Log

FEWEST = 5
SIGNIFICANT = 4.0  # standard errors, beyond which the frame is taken to be turned


def align(fixes: Log, local: Log) -> tuple[complex, float, float]:
    """The offset and rotation for ``local = fixes * exp(-i rotation) + offset``, and its error.

    Both logs hold x and y in metres. The axes are taken to agree unless they clearly do not.
    """
    earth, frame = _paired(fixes, local)
    kept, turn = np.ones(len(earth), bool), 1 + 0j
    for _ in range(6):  # least squares, leaving out what the last round found to be spikes
        a, b = earth[kept] - earth[kept].mean(), frame[kept] - frame[kept].mean()
        turn = np.exp(1j * np.angle(np.vdot(a, b)))
        gaps = frame - earth * turn
        misses = abs(gaps - complex(np.median(gaps.real), np.median(gaps.imag)))
        kept = misses <= 3.5 * np.median(misses)
    scatter = float(np.median(misses)) / np.sqrt(2 * np.log(2))
    if abs(np.angle(turn)) * np.linalg.norm(b) <= SIGNIFICANT * scatter:
        turn = 1 + 0j
    offset = (frame - earth * turn)[kept].mean()
    return complex(offset), -float(np.angle(turn)), float(scatter / np.sqrt(kept.sum()))


def _paired(fixes: Log, local: Log) -> tuple[np.ndarray, np.ndarray]:
    """The sparser log, and the denser one at its times, where that has readings on both sides."""
    paths = [distinct_places(fixes), distinct_places(local)]
    swapped = len(paths[0][0]) > len(paths[1][0])
    (times, places), (dense_times, dense) = paths[::-1] if swapped else paths
    near = np.zeros(len(times), bool)
    if len(dense) > 1:
        intervals = np.diff(dense_times)
        around = intervals[np.clip(np.searchsorted(dense_times, times) - 1, 0, len(intervals) - 1)]
        near = (
            (around <= 2.5 * np.median(intervals))
            & (times >= dense_times[0])
            & (times <= dense_times[-1])
        )
    if near.sum() < FEWEST:
        raise CovaryError(
            "The GPS log has latitude and longitude and the lidar log has x and y, and they share "
            "too few moments to relate them. Give the place of the lidar's 0, 0: --origin LAT,LON."
        )
    between = np.interp(times[near], dense_times, dense)
    return (between, places[near]) if swapped else (places[near], between)


def distinct_places(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """The times and places of a log in order, without holes or repeats."""
    whole = ~np.isnan(log.values).any(axis=1)
    times, rows = np.unique(log.times[whole], return_index=True)
    places = log.values[whole][rows] @ [1, 1j]
    fresh = np.diff(places, prepend=np.nan) != 0
    return times[fresh], places[fresh]
