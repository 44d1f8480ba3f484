"""What a row is regressed on: waves of the cycles, and earlier rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.models.time_series.clock import StepGrid

RECENT = 4  # rows
LONGEST_SEASON = 53  # steps
_WIDEST_SEASON = 500  # cells. The cost of a fill grows with its square.
# A week of hours has no use for a day's own harmonics. Those beside them tell weekends apart.
HARMONICS = {
    "daily": (1, 2, 3, 4, 5, 6),
    "weekly": (1, 2, 3, 4, 5, 6, 8, 13, 15, 20, 22),
    "yearly": (1, 2, 3, 4, 5, 6),
    "other": (1, 2, 3, 4, 5, 6),
}


@dataclass(frozen=True)
class Predictors:
    """A constant, harmonics of the cycles, and terms, each a contrast of a column's earlier rows.

    The terms are the last level, the recent changes, and the changes around one season ago.
    """

    cycles: dict[str, float]  # their lengths in steps
    recent: int  # how many rows just before are used
    season: int  # the lag of the seasonal terms, or 0 for none

    @classmethod
    def of(cls, cycles: dict[str, float], grid: StepGrid, span: float) -> "Predictors":
        """Those that there are rows enough for, in series that last ``span`` steps."""
        usual = np.quantile(grid.age, 0.75)
        cycles = {name: length for name, length in cycles.items() if span >= 1.9 * length}
        cycles = cycles or _found_cycle(grid)
        season = round(next(iter(cycles.values()), 0))
        affordable = season <= min(LONGEST_SEASON, _WIDEST_SEASON / grid.values.shape[1])
        recent = int(np.clip(usual // 1, 1, RECENT))
        return cls(cycles, recent, season if affordable and usual >= 2 * season + 2 else 0)

    @cached_property
    def terms(self) -> np.ndarray:
        """For each term, the lag that is added and the lag that is subtracted, if it is not 0."""
        terms = [(1, 0), *((lag, lag + 1) for lag in range(1, self.recent))]
        if (s := self.season) >= self.recent:
            terms += [(s, s + 1), (1, s + 1), (s - 1, s)][: 1 + s - self.recent]
        return np.array(terms)

    @cached_property
    def lags(self) -> np.ndarray:
        """The lags that the terms use, after 0."""
        return np.unique(self.terms)

    @cached_property
    def contrasts(self) -> np.ndarray:
        """The ``(terms, lags)`` weight of each lag in each term."""
        added, subtracted = (self.terms[:, [side]] == self.lags for side in (0, 1))
        return (1.0 * added - subtracted) * (self.lags > 0)  # type: ignore[no-any-return]

    @cached_property
    def orders(self) -> np.ndarray:
        """The ages at which a row has more terms. A series starts with none."""
        return np.unique([*range(self.recent + 1), self.lags[-1]])

    @cached_property
    def waves(self) -> tuple[np.ndarray, np.ndarray]:
        """The frequency in radians a step of each harmonic, and the index of its cycle."""
        found = [
            (2 * np.pi * harmonic / length, cycle)
            for cycle, (name, length) in enumerate(self.cycles.items())
            for harmonic in HARMONICS[name]
            if harmonic <= length / 2
        ]
        frequency, cycle = np.reshape(found, (-1, 2)).T
        return frequency, cycle.astype(int)

    @property
    def fixed(self) -> int:
        """How many predictors depend on the time alone. They come first."""
        return 1 + 2 * len(self.waves[0])

    def order_of(self, grid: StepGrid) -> np.ndarray:
        """For each row, an index into ``orders``."""
        return np.searchsorted(self.orders, grid.age, side="right") - 1

    def count(self, order: int, columns: int) -> int:
        """How many of the predictors a row of this order has."""
        return self.fixed + columns * int((self.terms.max(axis=1) <= self.orders[order]).sum())

    def groups(self, columns: int) -> np.ndarray:
        """The kind of each predictor: constant, level, recent change, seasonal, or each cycle."""
        terms = np.where(self.terms.max(axis=1) > self.recent, 3, 1 + (self.terms[:, 1] > 0))
        return np.r_[0, np.tile(4 + self.waves[1], 2), np.repeat(terms, columns)]  # type: ignore[no-any-return]

    def at(self, grid: StepGrid, values: np.ndarray) -> np.ndarray:
        """The ``(..., n, predictors)`` for complete ``values`` of shape ``(..., n, d)``."""
        d, waves = values.shape[-1], len(self.waves[0])
        found = np.empty((*values.shape[:-1], self.count(-1, d)))
        angles = grid.position[:, None] * self.waves[0]
        found[..., 0], found[..., 1 : 1 + waves] = 1, np.cos(angles)
        found[..., 1 + waves : self.fixed] = np.sin(angles)
        earlier = {lag: values.take(grid.lagged(lag), axis=-2) for lag in self.lags[1:]}
        for k, (added, subtracted) in enumerate(self.terms):
            term = found[..., self.fixed + k * d :][..., :d]
            np.subtract(earlier[added], earlier.get(subtracted, 0), out=term)
        return found


def _found_cycle(grid: StepGrid) -> dict[str, float]:
    """The cycle that the changes show, where the times imply none: a peak of autocorrelation."""
    changes = np.diff(grid.values, axis=0, prepend=0)
    seen = ~np.isnan(changes) & (grid.age > 0)[:, None]
    drift = np.sum(changes, axis=0, where=seen) / seen.sum(axis=0).clip(1)
    signs = np.where(seen, np.sign(changes - drift), 0)  # which spikes do not sway
    agreement = np.ones(min(LONGEST_SEASON, int(np.quantile(grid.age, 0.75)) // 2) + 2)
    found = {}
    for lag in range(1, len(agreement)):
        products = (signs[lag:] * signs[:-lag])[grid.age[lag:] > lag]
        agreement[lag] = products.sum() / max(np.count_nonzero(products), 1)
        rise = agreement[lag - 1] - max(agreement[:lag].min(), 0)
        if agreement[lag] < agreement[lag - 1] and rise**2 * products.any(axis=1).sum() > 10:
            found[lag - 1] = rise
    # Multiples of a cycle agree nearly as well as it does.
    best = [
        lag for lag, rise in found.items() if lag > 2 and rise > max(0.1, *found.values()) * 0.7
    ]
    return {"other": best[0]} if best else {}
