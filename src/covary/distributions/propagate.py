"""A user's function of named variables as one more Gaussian variable: the body of ``assign``."""

import warnings
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.backend import Array, detach, known_any, namespace, to_numpy
from covary.algebra.belief import Belief, marginal, zero_cancelled
from covary.algebra.rotate import triangulate
from covary.distributions import flat, sigma_points
from covary.distributions.distribution import normal_scores
from covary.distributions.formula import Formula
from covary.errors import CovaryError, CovaryWarning
from covary.names import Names

MOST_PAIRED = 32  # beyond this many variables, pairs of them would take too many calls
PROBES = 64
NONLINEAR_SHARE = 0.1  # of the variance: exp reaches it when its argument has an sd of 0.46


def propagate(belief: Belief, names: Names, name: Hashable, function: Callable[..., Any]) -> Belief:
    """The belief about ``function``'s value, in the given belief's ``z`` and one more column."""
    formula = Formula(function, names, name)
    try:
        return _propagate(belief, formula)
    except (IndexError, TypeError):
        if not formula.may_take_point:
            raise
    return _propagate(belief, Formula(function, names, name, takes_point=True))


def _propagate(whole: Belief, formula: Formula) -> Belief:
    task = f"Gaussian for {formula.label!r}"
    belief = flat.proper(marginal(whole, formula.index), formula.names, task)
    # The points go along as many axes as the function has arguments, however wide the factor is.
    triangle = triangulate(belief.factor, belief.eps)
    size, pairs = belief.size, belief.size <= MOST_PAIRED
    z = np.vstack([sigma_points.standard_points(size, pairs), probes := _probes(size)])
    points = belief.mean[..., None, :] + arrays.matmul(
        arrays.constant(z, belief.mean), triangle.factor().mT
    )
    values = formula(points)
    _refuse_undefined(formula, points, values[..., :-PROBES])
    mean, linear, curved = sigma_points.moments(values[..., :-PROBES, None], size, pairs)

    # Sigma points are blind to some shapes, such as x * y * z. Probes measure what they missed.
    xp, terms = namespace(values), np.hstack([probes, sigma_points.curvature(probes, pairs)])
    expected = (
        mean
        + (arrays.matmul(arrays.join([linear, curved], -1), arrays.constant(terms.T, mean)))[
            ..., 0, :
        ]
    )
    defined = xp.isfinite(values[..., -PROBES:])
    missed = arrays.keep(defined, values[..., -PROBES:] - expected)[..., None, :] / PROBES**0.5

    noise = _round_off(belief, mean, linear)
    rest = zero_cancelled(arrays.norms(arrays.join([curved, missed], -1))[..., None], noise)
    linear = arrays.matmul(
        triangle.only_live(linear, columns=True), triangle.solve_columns(belief.factor)
    )
    linear = zero_cancelled(linear, noise / 64)
    _warn_if_nonlinear(formula.label, arrays.squares(linear), arrays.squares(rest), defined)
    return Belief(mean, arrays.join([linear, rest], -1), eps=belief.eps, mean_error=noise)


@lru_cache(maxsize=32)
def _probes(size: int) -> np.ndarray:
    """A fixed Latin hypercube of standard normal points."""
    quantiles = normal_scores((np.arange(PROBES) + 0.5) / PROBES)
    return np.random.default_rng(0).permuted(np.tile(quantiles, (size, 1)), axis=1).T


def _round_off(belief: Belief, mean: Array, linear: Array) -> Array:
    """The error in the function's values, from its own last digits and its arguments'."""
    sd = belief.sd()
    coarseness = arrays.total(arrays.keep(sd > 0, abs(belief.mean) / arrays.nonzero(sd)))
    size = abs(mean) + arrays.norms(linear) * (coarseness[..., None] + belief.size)
    return tolerances.rounding(belief.eps) * detach(size)


def _refuse_undefined(formula: Formula, points: Array, values: Array) -> None:
    if known_any(undefined := ~namespace(values).isfinite(values)):
        point = to_numpy(points)[arrays.first_true(undefined)]
        where = ", ".join(
            f"{name}={x:.6g}" for name, x in zip(formula.names[:8], point, strict=False)
        )
        raise CovaryError(
            f"The function for {formula.label!r} has no finite value at {where}, where the "
            "Gaussian is likely to be. If a variable must stay positive, model its logarithm."
        )


def _warn_if_nonlinear(label: Hashable, linear: Array, rest: Array, defined: Array) -> None:
    share = rest / arrays.nonzero(linear + rest)
    if known_any(share > NONLINEAR_SHARE):
        reason = f"a straight line misses {to_numpy(share).max():.0%} of its variance"
    elif known_any(~defined):
        reason = "it is undefined within a few sds of the mean"
    else:
        return
    warnings.warn(
        f"The function for {label!r} is too far from linear for a Gaussian answer: {reason}. "
        "Do not trust its intervals; apply the function to sample(n), or use Transformed.",
        CovaryWarning,
        stacklevel=6,
    )
