"""Random runs of a linear model."""

import math
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays
from covary.algebra.belief import Belief
from covary.distributions.gaussian import from_belief
from covary.kernels.loops import LINEAR
from covary.statespace.grouping import check_size
from covary.statespace.run import FilterRun, work
from covary.statespace.system import Observations, System, during


class Simulation(NamedTuple):
    """States of shape ``(..., steps, n)``, and readings of them, of shape ``(..., steps, m)``."""

    states: np.ndarray
    readings: np.ndarray


def simulate(
    system: System,
    steps: int,
    controls: np.ndarray,
    batch: tuple[int, ...],
    rng: np.random.Generator,
) -> Simulation:
    size, count, series = len(system.states), len(system.readings), math.prod(batch)
    check_size(3 * series * steps * (size + count), series, steps)

    def draw(stack: np.ndarray, length: int) -> np.ndarray:
        noise = from_belief(Belief(np.zeros(stack.shape[1]), during(stack, slice(length))))
        return noise.colorize(rng.standard_normal((*batch, length, stack.shape[1])))  # type: ignore[no-any-return]

    first = from_belief(system.prior).colorize(rng.standard_normal((*batch, size)))
    steering = arrays.apply(during(system.control, slice(steps - 1)), controls)
    # With its noise drawn, the model is certain, and its filter only adds up the moves.
    certain = system._replace(
        prior=Belief(first, np.zeros((size, 0))),
        process_factor=np.zeros((1, size, size)),
        control=np.eye(size)[None],
        exact=False,
    )
    data = Observations(
        np.empty((0, count)), steering + draw(system.process_factor, steps - 1), batch
    )
    loops = LINEAR.worth(work(system, data, steps))  # so that a seed repeats to the last bit
    states = FilterRun(certain, data, "means", loops, steps).means()
    signal = arrays.apply(during(system.observation, slice(steps)), states)
    return Simulation(states, signal + draw(system.noise, steps))
