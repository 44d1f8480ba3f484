"""Reasons to doubt an answer, in the same words for a prediction and for a filled table."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from covary.errors import option
from covary.models.latent import LatentModel
from covary.names import listing

_FAR = 4.5  # sds beyond the typical distance, which one row in a hundred million passes
_CHANCE = 1e-7
_FEW = 8  # columns, which a message can list


@dataclass(frozen=True, eq=False)
class Doubts:
    """What a model knows of where its answers stop being sound."""

    names: tuple[Hashable, ...]
    latent: LatentModel
    signs: Mapping[Hashable, float]  # of the least cell, where a column was never negative
    fences: np.ndarray | None = None  # (2, d)
    warns: bool = True  # of an extrapolation, and does not only note it

    def extrapolation(
        self, rows: np.ndarray, distance: np.ndarray, cells: np.ndarray
    ) -> Iterator[str]:
        """A note if some row has a cell outside the fences, or is at this great a distance."""
        far = (distance > (np.sqrt(cells) + _FAR) ** 2) & (distance < np.inf)
        if self.fences is not None:
            outside = (rows < self.fences[0]) | (rows > self.fences[1])
            far &= ~outside.any(axis=1)
            for i in np.flatnonzero(outside.any(axis=0)):
                yield (
                    f"A value of {self.names[i]!r} is outside the range of the fitted rows, so the "
                    "answer there is an extrapolation. Check the units."
                )
        if far.any() and (self.latent.p_value(distance[far], cells[far], False) < _CHANCE).any():
            yield (
                "Some known values are far from the fitted rows, so the answer there is an "
                "extrapolation. Check them, and their units."
            )

    def below_zero(self, names: Iterable[Hashable], what: str) -> Iterator[str]:
        """A note if any of these columns was never negative."""
        if names := [name for name in names if name in self.signs]:
            has_log = len(names) <= _FEW and all(self.signs[name] > 0 for name in names)
            yield (
                f"{listing(names)} {'are' if len(names) > 1 else 'is'} never negative in the "
                f"fitted rows, but {what} below zero. "
                f"Fit with {option('log', names) if has_log else option('family', 'auto')}."
            )

    def contradiction(self, columns: Iterable[int]) -> str:
        return (
            f"In the fitted rows, {listing(self.names[i] for i in columns)} was constant or "
            "followed exactly from other columns. Some rows here disagree, and were filled "
            "without it. Fit again with them included."
        )


def is_well_below_zero(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether more than a tenth of each interval is negative."""
    return np.asarray(9 * low < -high)
