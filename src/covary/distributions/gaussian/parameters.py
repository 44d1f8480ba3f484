"""From the ways of stating a Gaussian to a belief."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from covary.algebra import arrays, backend, conversion, tolerances
from covary.algebra.backend import Array, known_any, namespace
from covary.algebra.belief import Belief, from_precision, unknown
from covary.algebra.covariance import LARGE, Dense, Diagonal, Explicit, from_factor
from covary.algebra.factorize import check_finite, check_size, validate
from covary.algebra.rotate import compress
from covary.algebra.triangle import Scales, Triangle
from covary.data import labelled
from covary.errors import CovaryError
from covary.names import Names, align, as_names, is_unnamed


def read_mean(mean: Any, names: Any, spreads: tuple[Any, ...]) -> tuple[Array, Names, bool]:
    """The mean with a last axis of variables, their names, and whether it was a scalar."""
    like = None
    if backend.library(mean) is None or not mean.shape:
        like = conversion.first_array(
            [*(mean.values() if isinstance(mean, Mapping) else [mean]), *spreads]
        )
        # Typed numbers are exact, so they take a spread's type only where the library needs it.
        like = None if backend.library(like) == "numpy" else like
        like = None if like is None else conversion.as_floats(like, "mean")
    labels, array = labelled.read(mean, "mean", like)
    scalar = array.ndim == 0
    array = array[None] if scalar else array
    if not array.shape[-1]:
        raise CovaryError("mean is empty, so there are no variables. Give at least one.")
    check_finite(array, "mean")
    if names is not None:
        names = as_names(names)
        if len(names) != array.shape[-1]:
            raise CovaryError(
                f"mean has shape {tuple(array.shape)}, but there are {len(names)} names."
            )
        if labels is not None and (order := align(names, labels, "mean")) is not None:
            array = arrays.take(array, order, -1)
    elif labels is None or is_unnamed(labels):
        found = [_labels_of(s) for s in spreads if s is not None and not backend.library(s)]
        names = next(filter(None, found), None)
        names = names if names and len(names) == array.shape[-1] else range(array.shape[-1])
    return backend.copy(array), names or labels or (), scalar


def _labels_of(spread: Any) -> Names | None:
    return tuple(spread) if isinstance(spread, Mapping) else labelled.row_labels(spread)


def read_spread(
    mean: Array,
    names: Names,
    cov: Any = None,
    sd: Any = None,
    corr: Any = None,
    factor: Any = None,
    precision: Any = None,
) -> Belief:
    """The belief with this mean and the one spread that is not None."""
    spreads = ("cov", cov), ("sd", sd), ("factor", factor), ("precision", precision)
    given = [spread for spread in spreads if spread[1] is not None]
    if len(given) != 1 or (corr is not None and sd is None):
        got = [what for what, _ in given] + ["corr"] * (corr is not None)
        raise CovaryError(
            "State the spread in exactly one way: cov=, sd= (with corr= if you like), factor= or "
            f"precision=. Got {' and '.join(got) or 'none'}."
        )
    what, value = given[0]
    if what == "sd":
        belief = _from_sd(mean, names, sd, corr)
    elif conversion.is_like(value, mean, (len(names),) * 2):
        belief = _from_matrix(mean, names, what, value)
    elif _is_number(value):
        belief = _from_number(mean, what, conversion.as_floats(value, what, mean))
    else:
        matrix = labelled.matrix(value, names, what, mean, square=what != "factor")
        belief = _from_matrix(mean, names, what, matrix)
    if mean.ndim > 1 and (spread := belief.covariance.batch_shape) != mean.shape[:-1]:
        labelled.batch_shape({"the mean": mean.shape[:-1], what: spread})
    return belief


def read_flat(variables: Any, like: Any) -> tuple[Belief, Names]:
    """The belief that knows nothing of these variables, or of this many, and their names."""
    names = range(variables) if isinstance(variables, int | np.integer) else as_names(variables)
    if not names:
        raise CovaryError(f"A flat Gaussian needs names or a positive count, not {variables!r}.")
    like = conversion.as_floats(0.0 if like is None else like, "like")
    return unknown(arrays.zeros((len(names),), like)), names


def _is_number(value: Any) -> bool:
    return getattr(value, "ndim", None) == 0 or isinstance(value, (int, float))


def _widest(first: Array, second: Array) -> tuple[Array, Array, float]:
    """Two arrays in their common type, and the precision of the coarser."""
    if first.dtype == second.dtype:
        return first, second, arrays.epsilon(first)
    fine, coarse = sorted((first, second), key=arrays.epsilon)
    return arrays.cast(first, fine), arrays.cast(second, fine), arrays.epsilon(coarse)


def _from_matrix(mean: Array, names: Names, what: str, matrix: Array) -> Belief:
    own_eps = arrays.epsilon(matrix)
    mean, matrix, eps = _widest(mean, matrix)
    if what == "factor":
        check_finite(matrix, what)
        return Belief(mean, from_factor(compress(backend.copy(matrix))), eps=eps)
    matrix, triangle = validate(matrix, what, names, own_eps)
    if what == "precision":
        return from_precision(mean, triangle, eps)
    if triangle.order is None:
        return Belief(mean, Explicit(backend.copy(matrix), triangle), eps=eps)
    return Belief(mean, Dense(triangle.factor(), triangle), eps=eps)


def _from_number(mean: Array, what: str, number: Array) -> Belief:
    """One number stands for that multiple of the identity."""
    check_size(number, what)
    mean, number, eps = _widest(mean, number)
    if what == "precision" and known_any(number == 0):
        return unknown(mean)
    sd = number if what == "factor" else arrays.root(number if what == "cov" else 1 / number)
    return Belief(mean, Diagonal(sd + arrays.zeros(mean.shape[-1:], mean)), eps=eps)


def _from_sd(mean: Array, names: Names, sd: Any, corr: Any) -> Belief:
    if type(sd) in (int, float) and 0 < sd < math.inf and corr is None:  # nothing to check
        sd = namespace(mean).full(mean.shape[-1:], sd, dtype=mean.dtype, **backend.placement(mean))
        return Belief(mean, Diagonal(sd, Scales(sd)), eps=arrays.epsilon(mean))
    sd = labelled.vector(sd, names, "sd", mean)
    positive = backend.known_finite(sd, above=0)
    sd = sd if positive else check_size(sd, "sd")
    mean, sd, eps = _widest(mean, sd)
    sd = backend.copy(sd) if sd.ndim else sd + arrays.zeros(mean.shape[-1:], mean)
    if corr is None:
        return Belief(mean, Diagonal(sd, Scales(sd) if positive else None), eps=eps)

    xp = namespace(mean)
    if _is_number(corr):
        corr = xp.where(
            arrays.eye(len(names), mean) > 0, 1.0, conversion.as_floats(corr, "corr", mean)
        )
    corr = labelled.matrix(corr, names, "corr", mean)
    labelled.batch_shape({"sd": sd.shape[:-1], "corr": corr.shape[:-2]})
    if known_any(abs(arrays.diagonal(corr) - 1) > tolerances.validity(arrays.epsilon(corr))):
        raise CovaryError("corr must have ones on its diagonal. If it is a covariance, pass cov=.")
    corr, triangle = validate(corr, "corr", names, 0)
    mean, root, root_eps = _widest(mean, triangle.factor())
    sd, eps = arrays.cast(sd, root), max(eps, root_eps)
    factor = sd[..., None] * root
    if len(names) <= LARGE or not positive or triangle.order is not None:
        return Belief(mean, factor, eps=eps)
    return Belief(
        mean, Explicit(corr * (sd[..., None] * sd[..., None, :]), Triangle(factor)), eps=eps
    )
