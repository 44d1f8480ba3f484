"""Logs of places as paths: their velocities, and how the frames of two of them are related."""

from typing import NamedTuple

import numpy as np

from covary.tracking.gps import PERSISTENCE
from covary.tracking.logs import Log

FEWEST = 5  # moments that two logs must share, to fit an offset and a turn in spite of a spike
SMOOTH = 0.04  # metres of scatter; odometry sums its errors, so it scatters less than a map's fixes
FIRST_STRETCH = 300.0  # metres: enough to show a turn, and too few to drift in


class Match(NamedTuple):
    """Fixes and poses at the same moments, as x + iy, and the error of one fix on each axis."""

    times: np.ndarray
    fixes: np.ndarray
    poses: np.ndarray
    level: float

    def rigid(self) -> tuple[complex, complex]:
        """The offset and the unit factor for ``poses = fixes * factor + offset``.

        The axes are taken to agree unless turning them moves the fixes by more than their error.
        """
        kept = np.ones(len(self.times), bool)
        for _ in range(6):  # least squares, leaving out what the last round found to be spikes
            a, b = (places[kept] - places[kept].mean() for places in (self.fixes, self.poses))
            factor = np.exp(1j * np.angle(np.vdot(a, b)))
            gaps = self.poses - self.fixes * factor
            misses = abs(gaps - complex(np.median(gaps.real), np.median(gaps.imag)))
            kept = misses <= 3.5 * np.median(misses)
        factor = factor if abs(factor - 1) * b.std() > self.level else 1
        return complex((self.poses - self.fixes * factor)[kept].mean()), complex(factor)

    def fits(self, offset: complex, factor: complex) -> bool:
        """Whether the error of the fixes explains what this transform leaves, in each third."""
        misses = np.array_split(abs(self.poses - self.fixes * factor - offset), 3)
        return all(np.median(third) < 2.5 * self.level for third in misses)

    def error(self, places: np.ndarray) -> np.ndarray:
        """The sd of the rigid match at these places. Few fixes have errors that are independent."""
        independent = min(1 + np.ptp(self.times) / (2 * PERSISTENCE), len(self.times))
        lever = abs(places - self.poses.mean()) / max(self.poses.std(), self.level)
        turning = min(np.ptp(self.times) / (6 * PERSISTENCE), 0.5)  # only an error that changes
        return np.asarray(self.level * np.sqrt((1 + turning * lever**2) / independent))

    def first_turn(self) -> float:
        """The angle from the fixes' x axis to the poses', before the poses have drifted."""
        far = abs(self.poses - self.poses[0]) > FIRST_STRETCH
        count = max(int(np.argmax(far)), FEWEST) if far.any() else len(far)
        first = Match(self.times[:count], self.fixes[:count], self.poses[:count], 0)
        return -float(np.angle(first.rigid()[1]))


def match(fixes: Log, poses: Log, level: float) -> Match | None:
    """The sparser log, and the denser one at its times, if enough have readings on both sides."""
    paths = [distinct_places(fixes), distinct_places(poses)]
    swapped = len(paths[0][0]) > len(paths[1][0])
    (times, places), (dense_times, dense) = paths[::-1] if swapped else paths
    if len(dense) < FEWEST:
        return None
    intervals = np.diff(dense_times)
    around = intervals[np.clip(np.searchsorted(dense_times, times) - 1, 0, len(intervals) - 1)]
    near = around <= 2.5 * np.median(intervals)
    near &= (times >= dense_times[0]) & (times <= dense_times[-1])
    both = places[near], np.interp(times[near], dense_times, dense)
    found = Match(times[near], both[swapped], both[not swapped], level)
    return found if near.sum() >= FEWEST else None


def is_odometry(poses: Log, on_same_axes: bool) -> bool:
    """Whether poses that fit the fixes may drift all the same, by less than those can show.

    Odometry starts from nothing, and is smooth. It shares the axes of the fixes only by chance.
    """
    places = distinct_places(poses)[1]
    jerks = abs(np.diff(places, 3)) / 3.4  # for white noise, their lower quartile is its sd
    smooth = np.quantile(jerks, 0.25) < SMOOTH
    return bool(places[0] == 0 or (smooth and (abs(places[0]) < 1 or not on_same_axes)))


def distinct_places(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """The times and places of a log in order, without holes or repeats."""
    whole = ~np.isnan(log.values).any(axis=1)
    times, rows = np.unique(log.times[whole], return_index=True)
    places = log.values[whole][rows] @ [1, 1j]
    fresh = np.diff(places, prepend=np.nan) != 0
    return times[fresh], places[fresh]


def velocities(log: Log, window: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean velocity between places that are about a window apart, at the times half way."""
    times, places = distinct_places(log)
    rows = np.unique(times // window, return_index=True)[1]
    steps = np.diff(times[rows])
    return times[rows[1:]] - steps / 2, np.diff(places[rows]) / steps
