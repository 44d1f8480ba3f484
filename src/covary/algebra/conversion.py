"""From what a caller passes to arrays of real numbers, all in one library."""

from typing import Any

import numpy as np

from covary.algebra.arrays import FLOAT64, constant
from covary.algebra.backend import Array, library, namespace
from covary.errors import CovaryError

_NUMBERS = {float, int, np.float64, np.ndarray}  # which hide no mask
_HOST = (np.ndarray, type(None))


def as_floats(value: Any, what: str, like: Array | None = None) -> Array:
    """``value`` as a real floating array. Lists and numbers follow ``like``, and integers too."""
    if type(value) is np.ndarray and value.dtype is FLOAT64 and type(like) in _HOST:
        return value
    source = None if isinstance(value, np.generic) and like is not None else library(value)
    if source and like is not None:
        check_together(like, value, what)
    if source in (None, "numpy"):
        if like is not None and library(like) != "numpy":
            return _from_lists(value, what, like)
        array = _as_numpy(value, what)
        return array if source or like is None else array.astype(like.dtype, copy=False)
    xp = namespace(value)
    if value.dtype in (xp.float32, xp.float64):
        return value
    if xp.isdtype(value.dtype, "complex floating"):
        raise CovaryError(f"{what} must hold real numbers, not complex ones.")
    if xp.isdtype(value.dtype, "real floating"):
        return xp.astype(value, xp.float32)  # there is no LAPACK in half precision
    widest = float if source == "jax" else xp.float64  # JAX has float64 only if it is switched on
    return xp.astype(value, widest if like is None else like.dtype)


def is_like(value: Any, like: Array, shape: tuple[int, ...]) -> bool:
    """Whether ``value`` is already a NumPy array of this shape and of the type of ``like``."""
    return (
        type(value) is type(like) is np.ndarray
        and value.dtype is like.dtype
        and value.shape == shape
    )


def _as_numpy(value: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(_unmask(value))
        if array.dtype.kind not in "biufO" or value is None:
            raise TypeError(f"it holds {array.dtype.name if array.ndim else repr(value)}")
        if array.dtype.char not in "df" or not array.dtype.isnative:
            array = array.astype(np.float32 if array.dtype.char in "ef" else np.float64)
    except (TypeError, ValueError, RuntimeError) as cause:
        raise CovaryError(f"{what} must be real numbers in a regular shape: {cause}") from None
    return array


def _unmask(value: Any) -> Any:
    """Masked arrays, alone or as the rows of nested lists, with NaN in their masked cells."""
    if hasattr(type(value), "filled"):  # np.ma is slow to import
        return np.where(value.mask, np.nan, value.data)
    if isinstance(value, list | tuple) and not _NUMBERS.issuperset(map(type, value)):
        return [_unmask(item) for item in value]
    return value


def _from_lists(value: Any, what: str, like: Array) -> Array:
    """Stack nested lists piece by piece, so that arrays inside them keep their gradients."""
    xp = namespace(like)
    if isinstance(value, list | tuple) and first_array(value) is not None:
        return xp.stack([as_floats(item, what, like) for item in value])
    return constant(_as_numpy(value, what), like)


def first_array(values: Any) -> Array | None:
    """The first array among nested lists, which sets the library for the rest."""
    for value in values:
        if type(value) in (float, int, np.float64):
            continue
        found = first_array(value) if isinstance(value, list | tuple) else value
        if library(found) and not isinstance(found, np.generic):
            return found
    return None


def check_together(ours: Array, theirs: Array, what: str) -> None:
    """Refuse arrays of two libraries or on two devices."""
    if library(ours) != library(theirs):
        raise CovaryError(
            f"Array libraries are mixed: {what} is in {library(theirs)}, but the rest is in "
            f"{library(ours)}. Convert one of them. A Gaussian of plain numbers is in numpy."
        )
    if library(ours) == "torch" and ours.device != theirs.device:
        raise CovaryError(
            f"Devices are mixed: {what} is on {theirs.device}, but the rest is on {ours.device}. "
            "Move one of them."
        )
