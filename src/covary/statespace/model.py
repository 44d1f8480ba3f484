"""``StateSpace``. It checks its arguments and delegates: the numerics are in ``kernels``."""

import copy
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from covary.data import labelled
from covary.distributions.gaussian import Gaussian
from covary.distributions.seeds import read_generator
from covary.errors import CovaryError
from covary.kernels.loops import LINEAR
from covary.names import listing
from covary.statespace import learning, simulation
from covary.statespace.estimates import Estimates
from covary.statespace.grouping import Keep
from covary.statespace.learning import Form
from covary.statespace.run import FilterRun, work
from covary.statespace.simulation import Simulation
from covary.statespace.system import read_controls, read_data, read_system


class StateSpace:
    """A state that moves linearly and is read with noise. It is immutable.

    ::

        x[0]     ~ prior
        y[t]     = observation[t] @ x[t] + N(0, noise_cov[t])
        x[t + 1] = transition[t] @ x[t] + control[t] @ controls[t] + N(0, process_cov[t])

    Each matrix is constant, or has a first axis over the steps; a number is that multiple of the
    identity. Covariances may be zero or singular, and the prior may be flat. Readings ``ys`` have
    shape ``(steps, m)``, or ``(..., steps, m)`` for many series, with NaN for what was not read.

    >>> car = StateSpace(
    ...     Gaussian.flat(["position", "speed"]),
    ...     transition=[[1, 1], [0, 1]], process_cov=0.01, observation="position", noise_cov=1,
    ... )
    >>> car.filter([0.2, 0.9, np.nan, 3.1]).states.batch[-1]
    States of 2 variables
    variable   mean     sd  corr
    position  3.043  0.964  1.00  0.77
    speed     0.986  0.482  0.77  1.00
    """

    def __init__(
        self,
        prior: Gaussian,
        *,
        transition: Any,
        process_cov: Any,
        observation: Any,
        noise_cov: Any,
        control: Any = None,
    ) -> None:
        self._system = read_system(prior, transition, process_cov, observation, noise_cov, control)
        self._prior = prior

    @property
    def prior(self) -> Gaussian:
        """The belief at the first reading, before it is used."""
        return self._prior

    @property
    def reading_names(self) -> tuple[Hashable, ...]:
        """The labels of the columns of ``ys``."""
        return tuple(self._system.readings)

    @property
    def transition(self) -> np.ndarray:
        return self._stated(self._system.transition, "transition")

    @property
    def observation(self) -> np.ndarray:
        return self._stated(self._system.observation, "observation")

    @property
    def process_cov(self) -> np.ndarray:
        return self._stated(
            self._system.process_factor @ self._system.process_factor.mT, "process_cov"
        )

    @property
    def noise_cov(self) -> np.ndarray:
        return self._stated(self._system.noise @ self._system.noise.mT, "noise_cov")

    def filter(self, ys: Any, controls: Any = None) -> Estimates:
        """The state at each step, given the readings up to and including that step.

        >>> prior = Gaussian(0, sd=1)
        >>> level = StateSpace(prior, transition=3, process_cov=1, observation=1, noise_cov=1)
        >>> print(level.filter([2, 6]).states.mean.round(3))
        [1.    5.538]
        """
        return Estimates(self._run(ys, controls, "filtered"), self._prior._scalar)

    def smooth(self, ys: Any, controls: Any = None) -> Estimates:
        """The state at each step, given all the readings.

        >>> prior = Gaussian(0, sd=1)
        >>> level = StateSpace(prior, transition=3, process_cov=1, observation=1, noise_cov=1)
        >>> print(level.smooth([2, 6]).states.mean.round(3))
        [1.692 5.538]
        """
        return Estimates(self._run(ys, controls, "smoothed"), self._prior._scalar)

    def loglik(self, ys: Any, controls: Any = None) -> Any:
        """The log density of each series of readings, in memory that does not grow with its length.

        A flat variable has density one, so a reading that determines one has no ``2π`` term. An
        exact reading that was already known adds nothing.

        >>> prior = Gaussian.flat(1)
        >>> level = StateSpace(prior, transition=1, process_cov=0, observation=1, noise_cov=0.5)
        >>> print(level.loglik([7, 7]).round(4))
        -0.9189
        """
        return self._run(ys, controls, "nothing").loglik()

    def forecast(self, ys: Any, steps: int, controls: Any = None) -> Estimates:
        """The ``states`` and ``readings`` at each of the ``steps`` after the last row of ``ys``.

        Controls, and matrices that vary, must cover those steps too.

        >>> prior = Gaussian.flat(1)
        >>> level = StateSpace(prior, transition=1, process_cov=1, observation=1, noise_cov=4)
        >>> print(level.forecast([7], steps=2).readings.cov.ravel().round(9))
        [ 9. 10.]
        """
        run = self._run(ys, controls, "filtered", _count(steps, "steps"))
        return Estimates(run, self._prior._scalar)

    def simulate(
        self, steps: int, controls: Any = None, *, series: int | None = None, rng: Any = None
    ) -> Simulation:
        """One random run of the model, or this many ``series``. ``rng`` is a seed or a generator.

        >>> prior = Gaussian(0, sd=1)
        >>> level = StateSpace(prior, transition=1, process_cov=1, observation=1, noise_cov=1)
        >>> level.simulate(100, series=3, rng=0).readings.shape
        (3, 100, 1)
        """
        known = read_controls(self._system, controls, _count(steps, "steps"))
        self._prior._proper("simulation")
        wanted = () if series is None else (_count(series, "series"),)
        shapes = {"the prior": self._prior.batch_shape, "controls": known.shape[:-2]}
        batch = labelled.batch_shape({**shapes, "series": wanted})
        drawn = simulation.simulate(self._system, int(steps), known, batch, read_generator(rng))
        return drawn._replace(states=drawn.states[..., 0]) if self._prior._scalar else drawn

    def learn(
        self,
        ys: Any,
        controls: Any = None,
        *,
        process_cov: Form | None = None,
        noise_cov: Form | None = None,
    ) -> Self:
        """The model with the noise covariances that make these series most likely.

        Each may be learned in ``"full"``, as a ``"diagonal"``, up to ``"scale"``, or held
        ``"fixed"``. The default is in full, or up to scale if it varies by step. This model's
        covariances are the starting point, and a direction that has no noise gets none.

        >>> prior = Gaussian.flat(1)
        >>> level = StateSpace(prior, transition=1, process_cov=0, observation=1, noise_cov=1)
        >>> print(level.learn([10, 20, 30]).noise_cov.round(3))
        [[100.]]
        """
        data, learned = read_data(self._system, ys, controls), copy.copy(self)
        learned._system = learning.learn(self._system, data, process_cov, noise_cov)
        return learned

    def __repr__(self) -> str:
        system = self._system
        text = f"StateSpace of {listing(system.states)}, read as {listing(system.readings)}"
        text += f", controlled by {listing(system.controls)}" if system.controls else ""
        return text + (f"; varying by step: {', '.join(system.lengths)}" if system.lengths else "")

    def _stated(self, stack: np.ndarray, what: str) -> np.ndarray:
        return np.array(stack if what in self._system.lengths else stack[0])

    def _run(self, ys: Any, controls: Any, keep: Keep, ahead: int = 0) -> FilterRun:
        data = read_data(self._system, ys, controls, ahead)
        loops = LINEAR.choose(work(self._system, data, ahead))
        return FilterRun(self._system, data, keep, loops, ahead)


def _count(value: Any, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise CovaryError(f"{what} must be a whole number from 1 up, not {value!r}.")
    return int(value)
