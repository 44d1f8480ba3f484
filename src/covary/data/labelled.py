"""Numbers that come with labels (mappings, Series, frames), turned into arrays by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from covary.algebra import arrays, conversion
from covary.algebra.backend import Array, library
from covary.data import frames
from covary.errors import CovaryError
from covary.names import Names, align, as_names, is_unnamed, locate


def is_series(value: Any) -> bool:
    """Whether this is a pandas Series, whose index labels its entries."""
    return getattr(value, "ndim", None) == 1 and hasattr(value, "index") and hasattr(value, "iloc")


def in_row_order(values: Any, table: Any, what: str, whose: str) -> Any:
    """A Series in the order of a pandas table's rows. Anything else is left as it is."""
    if not (is_series(values) and hasattr(table, "iloc")) or values.index.equals(table.index):
        return values
    if not (values.index.is_unique and table.index.isin(values.index).all()):
        raise CovaryError(
            f"The index of {what} does not match {whose}. To go by position, pass "
            f"{what}.to_numpy()."
        )
    return values.reindex(table.index)


def read(value: Any, what: str, like: Array | None) -> tuple[Names | None, Array]:
    """The labels along the last axis, if there are any, and the numbers."""
    if type(value) is list or library(value):
        return None, conversion.as_floats(value, what, like)
    if isinstance(value, (dict, Mapping)):
        return tuple(value), _columns(value, like)
    if is_series(value):
        numbers = value.astype(object).where(value.notna(), None) if value.hasnans else value
        return as_names(value.index, what), conversion.as_floats(numbers.to_numpy(), what, like)
    if frames.is_frame(value):
        names = frames.column_names(value)
        return names, conversion.as_floats(frames.to_matrix(value, names), what, like)
    return None, conversion.as_floats(value, what, like)


def _columns(mapping: Mapping[Any, Any], like: Array | None) -> Array:
    values = list(mapping.values())
    if {float, int}.issuperset(map(type, values)):
        return np.array(values, float) if like is None else arrays.constant(values, like)
    like = conversion.first_array(values) if like is None else like
    values = [
        conversion.as_floats(
            np.nan if value is None or type(value).__name__ == "NAType" else value,
            f"The value of {key!r}",
            like,
        )
        for key, value in mapping.items()
    ]
    batch_shape({repr(key): value.shape for key, value in zip(mapping, values, strict=True)})
    return arrays.join([value[..., None] for value in values], -1, core=1)


def vector(value: Any, names: Names, what: str, like: Array | None) -> Array:
    """An array whose last axis follows ``names``, or a single number."""
    labels, array = read(value, what, like)
    if labels is not None and (order := align(names, labels, what)) is not None:
        return arrays.take(array, order, -1)
    if array.ndim:
        check_shape(array, (len(names),), what)
    return array


def matrix(
    value: Any, names: Names, what: str, like: Array | None, *, square: bool = True
) -> Array:
    """An array whose rows follow ``names``, and its columns too if it is square."""
    columns, array = read(value, what, like)
    rows = row_labels(value) or (columns if square else None)
    check_shape(array, (len(names), len(names) if square else None), what)
    for labels, axis in ((rows, -2), (columns if square else None, -1)):
        if labels is not None and (order := align(names, labels, what)) is not None:
            array = arrays.take(array, order, axis)
    return array


def row_labels(value: Any) -> Names | None:
    """The index of a pandas object, unless it only counts the rows."""
    if not hasattr(value, "iloc"):
        return None
    return None if is_unnamed(labels := as_names(value.index, "the index")) else labels


def points(x: Any, names: Names, like: Array, what: str = "x") -> Array:
    """Points of shape ``(..., d)``. A frame may have more columns, and a mapping fewer."""
    if not library(x) and frames.is_frame(x):
        if not hasattr(x, "__len__"):
            raise CovaryError(f"{what} is a lazy table. Collect it first.")
        return conversion.as_floats(frames.to_matrix(x, frames.match(x, names)), what, like)
    if (
        is_series(x)
        and x.index.is_unique
        and all(name in x.index for name in names)
        and not is_unnamed(names)
    ):
        x = x[list(names)]  # a row of a frame, which may have other columns
    labels, array = read(x, what, like)
    unnamed = labels is not None and is_series(x) and (is_unnamed(labels) or is_unnamed(names))
    if labels is None or (unnamed and set(labels) != set(names)):
        check_shape(array, (len(names),), what)
        return array
    return arrays.scatter(array, locate_once(names, labels), len(names), np.nan)


def locate_once(names: Names, keys: Any) -> list[int]:
    """The positions of ``keys``, none of which may stand for the same variable as another."""
    index = locate(names, keys)
    if len(set(index)) < len(index):
        as_names([names[i] for i in index], "the variables asked for")
    return index


def check_shape(array: Array, tail: tuple[int | None, ...], what: str) -> None:
    """Refuse an array whose last axes are not ``tail``, in which None is any length."""
    found = array.shape[-len(tail) :]
    if found == tail or (len(found) == len(tail) and tail[-1] is None and found[0] == tail[0]):
        return
    wanted = ", ".join("any" if size is None else str(size) for size in tail)
    alone = f"({wanted}{',' if len(tail) == 1 else ''})"
    raise CovaryError(
        f"{what} has shape {tuple(array.shape)}, but {alone} or a batch (..., {wanted}) is needed."
    )


def batch_shape(shapes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    """The shape that these batches broadcast to."""
    if len(distinct := set(shapes.values()) - {()}) < 2:
        return tuple(distinct.pop()) if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        found = " and ".join(
            f"{tuple(shape)} for {what}" for what, shape in shapes.items() if shape
        )
        raise CovaryError(f"The batch shapes do not broadcast together: {found}.") from None
