"""The order of a table's rows in time."""

from typing import NamedTuple

import numpy as np

_STRETCHES, _SHORTEST_STRETCH = 20, 250


class Timeline(NamedTuple):
    """The rows that have a time to themselves, by series and then by time."""

    rows: np.ndarray
    times: np.ndarray  # datetime64[us] or float64
    series: np.ndarray  # codes
    undated: np.ndarray  # the rows that lack a time or a series
    tied: np.ndarray  # the rows that share their time with another of their series, pair by pair

    @classmethod
    def of(cls, times: np.ndarray, series: np.ndarray | None = None) -> "Timeline":
        """From a time for each row, NaN or NaT for none, and a series, -1 for none."""
        series = np.zeros(len(times), int) if series is None else series
        dated = np.isfinite(times) & (series >= 0)
        rows = np.flatnonzero(dated)
        rows = rows[np.lexsort((times[rows], series[rows]))]
        repeats = (times[rows[1:]] == times[rows[:-1]]) & (np.diff(series[rows]) == 0)
        tied = (np.r_[repeats, False] | np.r_[False, repeats])[: len(rows)]
        kept = rows[~tied]
        return cls(kept, times[kept], series[kept], np.flatnonzero(~dated), rows[tied])

    @property
    def ends(self) -> np.ndarray:
        """The index of the last time of each series."""
        return np.flatnonzero(np.diff(self.series, append=-1))

    def last(self, count: int) -> "Timeline":
        """The last rows of each series."""
        stops = np.searchsorted(self.series, self.series, side="right")
        return self._where(stops - np.arange(len(stops)) <= count)

    def with_neighbours(self) -> "Timeline":
        """Without the series that have one row."""
        return self._where(np.bincount(self.series)[self.series] > 1)

    def sample(self, count: int) -> "Timeline":
        """About so many rows, in stretches that are spread evenly and count as separate series."""
        length = max(count // _STRETCHES, _SHORTEST_STRETCH)
        if len(self.rows) <= length * _STRETCHES:
            return self
        starts = np.linspace(0, len(self.rows) - length, _STRETCHES).astype(int)
        part = self._where((starts[:, None] + np.arange(length)).ravel())
        return part._replace(series=part.series + np.arange(_STRETCHES).repeat(length))

    def extended(self, future: np.ndarray) -> "Timeline":
        """For a table of these rows in this order, followed by the ``(series, steps)`` future."""
        at, count = np.repeat(self.ends + 1, future.shape[1]), len(self.rows)
        return self._replace(
            rows=np.insert(np.arange(count), at, count + np.arange(future.size)),
            times=np.insert(self.times, at, future.ravel()),
            series=np.insert(self.series, at, self.series[at - 1]),
        )

    def _where(self, kept: np.ndarray) -> "Timeline":
        return self._replace(rows=self.rows[kept], times=self.times[kept], series=self.series[kept])
