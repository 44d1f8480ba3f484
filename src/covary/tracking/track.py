"""A log, filtered or smoothed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covary.algebra import arrays
from covary.algebra.belief import Belief
from covary.data.times import parse_times
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.errors import CovaryError
from covary.kernels.tracker.components import wrap
from covary.names import listing
from covary.tracking.gps import LatLon
from covary.tracking.logs import as_dates
from covary.tracking.report import Report

VERDICTS = ("used", "rejected", "repeated", "empty")  # in the order of the kernel's codes


class SensorReadings(NamedTuple):
    """A sensor's readings in order of time, and what became of each."""

    names: tuple[str, ...]
    times: np.ndarray
    values: np.ndarray  # (readings, names); latitude and longitude are x and y here
    codes: np.ndarray

    @property
    def verdicts(self) -> np.ndarray:
        return np.asarray(VERDICTS)[self.codes]  # type: ignore[no-any-return]

    @property
    def rejected(self) -> np.ndarray:
        return np.asarray(self.codes == VERDICTS.index("rejected"))


class Knots(NamedTuple):
    """The estimates that were worked out. A smoothed vehicle's are a step apart, not a sample."""

    times: np.ndarray
    states: Gaussian
    angles: list[int]


@dataclass(frozen=True, repr=False, eq=False)
class Track:
    """The estimate at each distinct time of a log."""

    times: np.ndarray  # seconds; since 1970 if the log had dates
    smoothed: bool
    readings: Mapping[str, SensorReadings]
    report: Report
    notes: tuple[str, ...]
    knots: Knots
    _dated: bool
    _plane: LatLon | None
    _like: Any  # the library of the log's frames, if it had any
    _again: Callable[[np.ndarray], "Track"]  # the same run, stopping at these times as well

    @cached_property
    def states(self) -> Gaussian:
        """A Gaussian batched over the times."""
        states, (before, share) = self.knots.states, self._places
        if not share.any():
            return states if len(before) == len(self.knots.times) else states.batch[before]
        belief, nearest = belief_of(states), before + (share > 0.5)
        mean = [self._between(m, i in self.knots.angles) for i, m in enumerate(belief.mean.T)]
        sd = np.column_stack([self._between(column) for column in belief.sd().T])
        factor = np.asarray(np.linalg.qr(belief.factor.mT, mode="r")).mT[nearest]
        factor *= (sd / arrays.nonzero(belief.sd()[nearest]))[..., None]
        flat = None if belief.flat is None else belief.flat[nearest]
        return from_belief(Belief(np.column_stack(mean), factor, flat), states.names)

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """For each time, the knot before it and the share of the way to the next."""
        knots = self.knots.times
        before = np.searchsorted(knots, self.times, "right") - 1
        return before, (self.times - knots[before]) / np.diff(knots, append=np.inf)[before]

    def _between(self, column: np.ndarray, is_angle: bool = False) -> np.ndarray:
        """A column at the knots, interpolated to the times."""
        before, share = self._places
        if not share.any():
            return column if len(before) == len(column) else np.asarray(column[before])
        with np.errstate(invalid="ignore"):
            change = np.nan_to_num(np.diff(column, append=0), posinf=0, neginf=0)
        if not is_angle:
            return np.asarray(column[before] + share * change[before])
        return np.asarray(wrap(column[before] + share * wrap(change)[before]))

    def at(self, t: Any) -> Gaussian:
        """The estimate at a time, or a batch of them at an array of times.

        Times that the log lacks take another run through it, so ask for all of them at once.
        """
        times = parse_times(t, lambda row: f"Time {row}")[0]
        if not (np.isfinite(times) & (times >= self.times[0])).all():
            raise CovaryError(
                f"The track starts at t={self.times[0]:.15g}. Ask for no time before."
            )
        track = self if np.isin(times, self.times).all() else self._again(times.ravel())
        return track.states.batch[np.searchsorted(track.times, times)]

    def table(self) -> Any:
        """A row for each time: ``t``, the states with their sds, and ``lat, lon`` if those came in.

        It is a frame of the kind that the log held, or else of Polars.
        """
        import narwhals as nw

        states = self.knots.states
        columns: dict[Any, np.ndarray] = {"t": as_dates(self.times) if self._dated else self.times}
        names, mean, sd = states.names, states.mean, states.sd
        groups = [[i] for i in range(len(names))]
        if planar := names[:2] == ("x", "y"):
            groups[:2] = [[0, 1]]
        for group in groups:
            columns |= {names[i]: self._between(mean[:, i], i in self.knots.angles) for i in group}
            columns |= {f"{names[i]}_sd": self._between(sd[:, i]) for i in group}
            if planar and group[0] == 0:
                x, y = np.moveaxis(belief_of(states).factor[:, :2], 1, 0)
                corr = np.einsum("ij,ij->i", x, y) / arrays.nonzero(sd[:, 0] * sd[:, 1])
                corr[np.isinf(sd[:, :2]).any(axis=1)] = np.nan
                columns["xy_corr"] = self._between(corr)
        if self._plane:
            lat, lon = self._plane.degrees(*(mean[:, names.index(axis)] for axis in ("x", "y")))
            columns["lat"] = self._between(lat)
            columns["lon"] = np.degrees(self._between(np.radians(lon), True))
        return nw.from_dict(columns, backend=self._like or "polars").to_native()

    def __repr__(self) -> str:
        names = self.knots.states.names
        title = f"{'Smoothed' if self.smoothed else 'Filtered'} track of {listing(names)}"
        span = f"{len(self.times)} times over {self.times[-1] - self.times[0]:.6g} s"
        notes = [note for note in self.notes if note not in self.report.notes]
        return "\n".join([f"{title}: {span}", repr(self.report), *notes])
