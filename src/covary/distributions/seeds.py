"""The arguments of ``sample``: how many draws, and from which generator."""

from typing import Any

import numpy as np

from covary.algebra import backend
from covary.algebra.backend import Array
from covary.errors import CovaryError


def read_counts(n: int | tuple[int, ...] | None) -> tuple[int, ...]:
    """The axes that ``n`` draws put ahead of the batch."""
    counts = () if n is None else n if isinstance(n, tuple) else (n,)
    if not all(isinstance(count, int | np.integer) and count >= 0 for count in counts):
        raise CovaryError(f"The number of draws must be a whole number, not {n!r}.")
    return counts


def read_generator(rng: Any) -> np.random.Generator:
    """NumPy's generator for a seed, or the one that was passed."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as cause:
        raise _refusal("numpy", cause) from None


def standard_normal(shape: tuple[int, ...], rng: Any, like: Array) -> Array:
    """Independent draws beside ``like``, from a seed or from that library's generator or key."""
    try:
        return backend.standard_normal(shape, rng, like)
    except (TypeError, ValueError) as cause:
        raise _refusal(backend.library(like), cause) from None


def _refusal(library: str | None, cause: Exception) -> CovaryError:
    return CovaryError(f"rng must be a seed, or {library}'s generator or key: {cause}")
