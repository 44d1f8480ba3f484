"""A log, filtered or smoothed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covary.algebra import arrays
from covary.distributions.gaussian import Gaussian, belief_of
from covary.errors import CovaryError
from covary.names import listing
from covary.tracking.logs import as_dates, as_seconds
from covary.tracking.report import Report
from covary.tracking.sensors import LatLon

VERDICTS = ("used", "rejected", "repeated", "empty", "used")  # in the order of the kernel's codes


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


@dataclass(frozen=True, repr=False, eq=False)
class Track:
    """The estimate at each distinct time of a log. ``states`` is a Gaussian batched over them."""

    times: np.ndarray  # seconds; since 1970 if the log had dates
    states: Gaussian
    smoothed: bool
    readings: Mapping[str, SensorReadings]
    report: Report
    notes: tuple[str, ...]
    _dated: bool
    _plane: LatLon | None
    _like: Any  # the library of the log's frames, if it had any
    _again: Callable[[np.ndarray], "Track"]  # the same run, stopping at these times as well

    def at(self, t: Any) -> Gaussian:
        """The estimate at a time, or a batch of them at an array of times.

        Times that the log lacks take another run through it, so ask for all of them at once.
        """
        times = as_seconds(t, lambda row: f"Time {row}")[0]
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

        names, mean, sd = self.states.names, self.states.mean, self.states.sd
        columns: dict[Any, np.ndarray] = {"t": as_dates(self.times) if self._dated else self.times}
        groups = [[i] for i in range(len(names))]
        if planar := names[:2] == ("x", "y"):
            groups[:2] = [[0, 1]]
        for group in groups:
            columns |= {names[i]: mean[:, i] for i in group}
            columns |= {f"{names[i]}_sd": sd[:, i] for i in group}
            if planar and group[0] == 0:
                x, y = np.moveaxis(belief_of(self.states).factor[:, :2], 1, 0)
                corr = np.einsum("ij,ij->i", x, y) / arrays.nonzero(sd[:, 0] * sd[:, 1])
                columns["xy_corr"] = np.where(np.isinf(sd[:, :2]).any(axis=1), np.nan, corr)
        if self._plane:
            position = (mean[:, names.index(axis)] for axis in ("x", "y"))
            columns["lat"], columns["lon"] = self._plane.degrees(*position)
        return nw.from_dict(columns, backend=self._like or "polars").to_native()

    def __repr__(self) -> str:
        title = (
            f"{'Smoothed' if self.smoothed else 'Filtered'} track of {listing(self.states.names)}"
        )
        span = f"{len(self.times)} times over {self.times[-1] - self.times[0]:.6g} s"
        notes = self.notes[: len(self.notes) - len(self.report.notes)]
        return "\n".join([f"{title}: {span}", repr(self.report), *notes])
