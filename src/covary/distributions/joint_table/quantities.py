"""Numbers that depend on a joint table's outcomes."""

import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from covary.distributions.joint_table.outcomes import Outcomes
from covary.errors import CovaryError
from covary.names import listing, locate


def evaluate(
    quantity: Any, outcomes: Outcomes, marginal: Callable[[list[int]], np.ndarray]
) -> np.ndarray:
    """A quantity's value in each cell that is possible, as an array that broadcasts over cells."""
    keys, function = _as_function(quantity)
    places, labels = locate(tuple(outcomes), keys), list(outcomes.values())
    axes = sorted(set(places))
    possible, order = marginal(axes) > 0, [axes.index(place) for place in places]
    cells = itertools.compress(itertools.product(*(labels[axis] for axis in axes)), possible.flat)
    numbers = [function(*[cell[i] for i in order]) for cell in cells]
    for number in numbers:
        if not (isinstance(number, Real | np.bool_) and math.isfinite(number)):
            raise CovaryError(
                f"A quantity of {listing(keys)} must be a finite number, not {number!r}. Score "
                "the outcomes with {name: {outcome: score}}, or with a function."
            )
    values = np.zeros(possible.shape)
    values[possible] = numbers
    return values


def _as_function(quantity: Any) -> tuple[list[Any], Any]:
    """The variables that a quantity depends on, and its value as a function of their outcomes."""
    if callable(quantity):
        declared = inspect.signature(quantity).parameters.values()
        return [p.name for p in declared if p.default is p.empty], quantity
    if not isinstance(quantity, Mapping):
        return [quantity], lambda outcome: outcome
    if len(quantity) != 1 or not isinstance(scores := next(iter(quantity.values())), Mapping):
        raise CovaryError(
            "Scores are for one named variable: {'mood': {'grumpy': -1, 'happy': 1}}."
        )

    def score(outcome: Hashable) -> Any:
        if outcome not in scores:
            raise CovaryError(f"The outcome {outcome!r} of {listing(quantity)} needs a score too.")
        return scores[outcome]

    return list(quantity), score
