"""The box that ranges leave for the variables of a belief."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays


class Bounds(NamedTuple):
    """Arrays ``(..., size)`` over the variables of a belief, with infinities for open sides."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def open(cls, size: int) -> "Bounds":
        return cls(np.full(size, -np.inf), np.full(size, np.inf))

    def take(self, index: Sequence[int]) -> "Bounds":
        return Bounds(*(side.take(index, -1) for side in self))

    def bounded(self) -> list[int]:
        """The variables that have a bound somewhere in the batch."""
        return arrays.true_columns((self.low > -np.inf) | (self.high < np.inf))

    def narrowed(self, index: Sequence[int], low: np.ndarray, high: np.ndarray) -> "Bounds":
        """These bounds together with further ones on the variables at ``index``."""
        size = self.low.shape[-1]
        low = np.maximum(self.low, arrays.scatter(low, index, size, -np.inf))
        high = np.minimum(self.high, arrays.scatter(high, index, size, np.inf))
        return Bounds(*np.broadcast_arrays(low, high))

    def opened(self, mask: np.ndarray) -> "Bounds":
        """These bounds, left out where the mask holds."""
        return Bounds(np.where(mask, -np.inf, self.low), np.where(mask, np.inf, self.high))

    def log_indicator(self, x: np.ndarray) -> np.ndarray:
        """Zero for a point whose seen cells are within the bounds, and else minus infinity."""
        return np.where(((x < self.low) | (x > self.high)).any(axis=-1), -np.inf, 0)
