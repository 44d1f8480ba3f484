"""Ranges as facts: ``g.given(market=below(-0.03))``."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.algebra import conversion
from covary.algebra.backend import on_host
from covary.data import labelled
from covary.distributions.composite.truncated import Truncated
from covary.distributions.distribution import Constraint, Distribution
from covary.distributions.gaussian import Gaussian
from covary.distributions.transformed import Transformed
from covary.distributions.transformed.truncated import TransformedTruncated
from covary.errors import CovaryError


@dataclass(frozen=True, repr=False, eq=False)
class Range(Constraint):
    """The fact that a variable is from ``low`` to ``high``. Arrays of ends give a batch."""

    low: np.ndarray
    high: np.ndarray

    def condition(self, distribution: Distribution, facts: dict[Hashable, Any]) -> Distribution:
        if isinstance(distribution, Gaussian):
            return Truncated._around(distribution).given(facts)
        assert isinstance(distribution, Transformed)
        return _given_before_maps(distribution, facts)

    def __float__(self) -> float:
        raise CovaryError("a range is a fact for given, as in given(name=below(0)).")

    def __repr__(self) -> str:
        if (self.low == -np.inf).all():
            return f"below({self.high})"
        is_open = (self.high == np.inf).all()
        return f"above({self.low})" if is_open else f"between({self.low}, {self.high})"


def below(high: Any) -> Range:
    """The fact that a variable is at most ``high``.

    >>> g = Gaussian({"market": 0, "fund": 0}, sd=[0.01, 0.02], corr=0.8)
    >>> g.given(market=below(-0.03))
    Truncated Gaussian of 2 variables
    variable      mean       sd
    market    -0.03283  0.00266
    fund       -0.0525   0.0127
    """
    return between(-np.inf, high)


def above(low: Any) -> Range:
    """The fact that a variable is at least ``low``.

    >>> print(Gaussian(0, sd=1).given({0: above(30)}).mean.round(4))
    30.0333
    """
    return between(low, np.inf)


def between(low: Any, high: Any) -> Range:
    """The fact that a variable is from ``low`` to ``high``.

    >>> print(np.exp(Gaussian(0, sd=1).given({0: between(-1, 1)}).log_evidence).round(4))
    0.6827
    """
    low, high = (on_host(conversion.as_floats(end, "The end of a range")) for end in (low, high))
    labelled.batch_shape({"the low end": low.shape, "the high end": high.shape})
    low, high = (end.copy() for end in np.broadcast_arrays(low, high))
    if np.isnan([low, high]).any():
        raise CovaryError("An end of the range is NaN. Use an infinity for an open side.")
    if (empty := low >= high).any():
        first, last = low[empty][0], high[empty][0]
        advice = " Swap its ends." if first > last else " For one value, give that number."
        advice *= bool(np.isfinite([first, last]).all())
        raise CovaryError(f"The range from {first:.12g} to {last:.12g} is empty.{advice}")
    return Range(low, high)


def _given_before_maps(whole: Transformed, facts: dict[Hashable, Any]) -> Transformed:
    """The exact facts first, and then each range with its ends sent back through the maps."""
    labels = whole._labels(labelled.locate_once(whole._names, list(facts)))
    named = dict(zip(labels, facts.values(), strict=True))
    exact = {name: fact for name, fact in named.items() if not isinstance(fact, Range)}
    rest, ranges = whole.given(exact) if exact else whole, {}
    for name, fact in named.items():
        if isinstance(fact, Range):
            low, high = rest[name]._bounds_before(fact.low, fact.high)
            ranges[name] = Range(low[..., 0], high[..., 0])
    after: Any = rest.gaussian.given(ranges)
    if exact:
        after = after._with(log_evidence=after.log_evidence + on_host(rest.log_evidence))
    return TransformedTruncated._of(after, tuple(step.on_host() for step in rest._chain))
