"""From a Gaussian and its bounds to a probability, by the cheapest method that suits each part."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.algebra import arrays, conversion, tolerances
from covary.algebra.backend import on_host
from covary.algebra.belief import Belief, marginal
from covary.data import frames, labelled
from covary.distributions.box import rectangle
from covary.distributions.box.integrate import estimates
from covary.distributions.box.interval import Interval
from covary.distributions.box.plan import plan
from covary.distributions.box.standard import is_bounded, linked, standardize
from covary.distributions.distribution import Distribution
from covary.distributions.flat import proper
from covary.distributions.summary import check_level
from covary.errors import CovaryError, CovaryWarning
from covary.names import Names, is_unnamed

MOST_LINKED = 500  # bounded variables that are correlated with each other
BOXES, RECTANGLES = 2**14, 2**9  # at a time, which bounds the memory

Estimate = tuple[np.ndarray, np.ndarray]  # log probabilities, and their relative errors


@dataclass(frozen=True, repr=False, eq=False)
class Probability:
    """A probability, kept as its ``log`` so that it cannot underflow. ``float(p)`` is its value.

    >>> from covary import Gaussian
    >>> far = Gaussian(0, sd=1).prob(upper=-40)
    >>> print(far.value, far.log.round(2))
    0.0 -804.61
    """

    log: Any
    relative_error: Any

    @property
    def value(self) -> Any:
        return np.exp(self.log)

    @property
    def error(self) -> Any:
        """How far ``value`` may be from the truth. An estimated one holds about 99 times in 100."""
        return self.value * np.where(self.log > -np.inf, self.relative_error, 0)

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        if np.ndim(self.log):
            return f"Probability(value={self.value}, error={self.error})"
        error = f"relative_error={self.relative_error:.1g}"
        return f"Probability(value={self.value:.10g}, log={self.log:.10g}, {error})"


def read_box(gaussian: Distribution, lower: Any, upper: Any) -> tuple[np.ndarray, np.ndarray]:
    """Both bounds as arrays ``(..., d)``, with infinities for what they leave open."""
    lower, upper = _read(gaussian, lower, "lower", -np.inf), _read(gaussian, upper, "upper", np.inf)
    shapes = {"lower": lower.shape[:-1], "upper": upper.shape[:-1]}
    labelled.batch_shape({"the Gaussian": gaussian.batch_shape, **shapes})
    if (wrong := ~(lower <= upper)).any():
        where = arrays.first_true(wrong)
        low, high = (bound[where] for bound in np.broadcast_arrays(lower, upper))
        name = gaussian.names[where[-1]]
        if not low > high:
            raise CovaryError(f"A bound of {name!r} is NaN. Use an infinity for an open side.")
        raise CovaryError(
            f"The lower bound of {name!r}, {low:.12g}, is above its upper bound, {high:.12g}. "
            "Swap them."
        )
    return lower, upper


def _read(gaussian: Distribution, bound: Any, what: str, open_side: float) -> np.ndarray:
    names = gaussian._names
    if bound is None:
        return np.full(len(names), open_side)
    if isinstance(bound, Mapping):
        bound = {name: open_side if end is None else end for name, end in bound.items()}
    elif isinstance(bound, list | tuple):
        bound = [open_side if end is None else end for end in bound]
    if isinstance(bound, Mapping) or (labelled.is_series(bound) and not gaussian._scalar):
        if labelled.is_series(bound) and is_unnamed(tuple(bound.index)):
            return _read(gaussian, bound.to_numpy(), what, open_side)
        labels, values = labelled.read(bound, what, None)
        index = labelled.locate_once(names, labels)
        return np.asarray(arrays.scatter(on_host(values), index, len(names), open_side))
    if frames.is_frame(bound):
        return np.asarray(labelled.points(bound, names, np.empty(0), what))
    values = on_host(conversion.as_floats(bound, what))
    if gaussian._scalar or not values.ndim:
        return np.asarray(values[..., None] + np.zeros(len(names)))
    labelled.check_shape(values, (len(names),), what)
    return values


def of_box(
    belief: Belief, names: Names, lower: np.ndarray, upper: np.ndarray, rtol: float
) -> Probability:
    """The probability of a box that ``read_box`` has checked."""
    check_level(rtol, "rtol")
    lower, upper = np.broadcast_arrays(lower, upper)
    bounded = np.flatnonzero(is_bounded(lower, upper)).tolist()
    shape = np.broadcast_shapes(belief.batch_shape, lower.shape[:-1])
    if not bounded or not math.prod(shape):
        return Probability(np.zeros(shape)[()], np.zeros(shape)[()])
    if len(bounded) < belief.size:
        belief, names = marginal(belief, bounded), [names[i] for i in bounded]
    belief = proper(belief, names, "probability").map(lambda array, _: on_host(array))

    log, error = np.empty(shape), np.empty(shape)
    shared = shape and not belief.batch_shape
    chunks: list[Any] = (
        [slice(i, i + BOXES) for i in range(0, shape[0], BOXES)] if shared else [...]
    )
    with np.errstate(all="ignore"):  # infinite bounds and logs of zero are ordinary here
        for own in chunks:
            ends = lower[own][..., bounded], upper[own][..., bounded]
            found = _product(*standardize(belief, *ends, log[own].shape), rtol, belief.eps)
            log[own], error[own] = (part.reshape(log[own].shape) for part in found)
    if (error > rtol).any():
        warnings.warn(
            f"The probability did not reach rtol={rtol:g} within the work allowed: its relative "
            f"error is about {error.max():.1g}. Ask for less, or bound fewer variables.",
            CovaryWarning,
            stacklevel=3,
        )
    error = error + tolerances.rounding(arrays.DOUBLE) * np.where(log > -np.inf, 1 - log, 0)
    return Probability(np.minimum(log, 0)[()], error[()])


def _product(rows: np.ndarray | None, box: Interval, rtol: float, eps: float) -> Estimate:
    """The product over groups of variables that are independent of each other."""
    count, size = box.low.shape
    groups = [] if rows is None else list(linked(rows, is_bounded(box.low, box.high)))
    log, error, alone = np.zeros(count), np.zeros(count), np.ones(size, dtype=bool)
    share = rtol / max(sum(len(group) > 2 for group in groups), 1)
    for group in groups:
        assert rows is not None
        method = _pairs if len(group) == 2 else _many
        part = method(rows[:, group], box.pick((slice(None), group)), share, eps)
        log, error, alone[group] = log + part[0], error + part[1], False
    if alone.any():
        log = log + box.pick((slice(None), alone)).log_mass().sum(axis=1)
        error = error + tolerances.cancellation(arrays.DOUBLE)
    return log, error


def _pairs(rows: np.ndarray, box: Interval, rtol: float, eps: float) -> Estimate:
    """Rectangles, by quadrature, or as one interval where the two variables are one."""
    first, second, count = rows[:, 0], rows[:, 1], len(box.low)
    corr = np.broadcast_to(np.vecdot(first, second), count)
    rest = np.where(corr == 0, 1.0, arrays.norms(second - corr[:, None] * first))
    log, singular = np.full(count, -np.inf), rest <= tolerances.cancellation(eps)
    if singular.any():
        signs = np.sign([np.ones(count), corr])
        log = np.where(
            singular, Interval(*(a.T for a in box)).over(signs).overlap().log_mass(), log
        )
    regular = np.flatnonzero(~singular & (box.width > 0).all(axis=1))
    for start in range(0, len(regular), RECTANGLES):
        own = regular[start : start + RECTANGLES]
        log[own] = rectangle.log_rectangle(
            box.pick((own, 0)), box.pick((own, 1)), corr[own], rest[own]
        )
    return log, np.full(count, rectangle.ERROR)


def _many(rows: np.ndarray, box: Interval, rtol: float, eps: float) -> Estimate:
    """Boxes of three or more variables, each by its own plan."""
    count, size = box.low.shape
    if count > 1:  # each may leave other variables open
        members = ((rows[[i % len(rows)]], box.pick([i])) for i in range(count))
        log, error = np.hstack([_product(*member, rtol, eps) for member in members])
        return log, error
    if size > MOST_LINKED:
        raise CovaryError(
            f"The box bounds {size} correlated variables, and the limit is {MOST_LINKED}. "
            "Count the draws of sample(n) that fall inside it instead."
        )
    log, error = np.vstack(_integrate(rows[0], box.pick(0), rtol, tolerances.cancellation(eps)))
    return log, error


def _integrate(rows: np.ndarray, box: Interval, rtol: float, floor: float) -> tuple[float, float]:
    if not (box.width > 0).all():
        return -math.inf, 0.0
    stages = plan(rows, box, floor)
    if len(stages.tilts) == 1:
        return float(stages.bounds.overlap().log_mass()), floor
    for turn, (log, error) in enumerate(estimates(stages)):
        if error <= rtol:
            break
        if turn == 0 and log == -math.inf and _depth_inside(rows, box) <= floor:
            return log, 0.0
    return log, error


def _depth_inside(rows: np.ndarray, box: Interval) -> float:
    """How far inside the box the support gets, up to one sd: negative if it passes the box by."""
    from scipy.optimize import linprog

    limits = np.concatenate([box.high, -box.low])
    sides = np.column_stack([np.vstack([rows, -rows]), np.ones(len(limits))])
    finite, free = np.isfinite(limits), rows.shape[1]
    bounds = [(None, None)] * free + [(None, 1)]
    found = linprog([0] * free + [-1], sides[finite], limits[finite], bounds=bounds)
    return math.inf if found.x is None else float(found.x[-1])
