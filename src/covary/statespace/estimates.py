"""What filtering, smoothing and forecasting a series give back."""

from functools import cached_property
from typing import Any

import numpy as np

from covary.algebra import belief as beliefs
from covary.algebra.backend import cached
from covary.algebra.belief import Belief
from covary.data import frames
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.errors import CovaryError
from covary.kernels.kalman.steps import blank
from covary.kernels.loops import LINEAR
from covary.kernels.threads import map_chunks
from covary.names import listing
from covary.statespace.grouping import BLOCK
from covary.statespace.run import FilterRun
from covary.statespace.system import during


class States(Gaussian):
    """Gaussians over time. The covariances of a long series are formed by a kernel."""

    __slots__ = ()

    @cached
    def cov(self) -> Any:
        """The covariance at each step, of shape ``(..., steps, d, d)``."""
        belief = self._belief
        size, sources = belief.size, belief.factor.mT
        # A selection from the series has another layout, which would need compiling anew.
        fits = type(sources) is np.ndarray and sources.flags.carray
        loops = LINEAR.worth(sources.size // size**2 * (size + 3))
        if not fits or loops is LINEAR.plain:
            return from_belief(belief, scalar=self._scalar).cov
        cov = np.empty(sources.shape)
        stack, out = sources.reshape(-1, size, size), cov.reshape(-1, size, size)

        def form(start: int, stop: int) -> None:
            loops.covariances(stack[start:stop], blank(3 * size, size), out[start:stop])

        map_chunks(form, len(stack), max(BLOCK // size**2, 1))
        if belief.flat is not None:
            where = belief.flat.any(axis=(-2, -1))
            factor = belief.factor[where]
            cov[where] = from_belief(Belief(factor[..., 0], factor, belief.flat[where])).cov
        return self._result(cov, 2)


class Estimates:
    """The belief about the state at each step.

    ``states`` is a Gaussian whose last batch axis is time. ``loglik`` is the log density of the
    readings, for each series. ``innovations`` holds how far each reading was from its prediction,
    given all those before it, in standard deviations: under a good model they are white noise.
    """

    def __init__(self, run: FilterRun, scalar: bool) -> None:
        self._system, self._steps = run.system, run.kept
        self.states: Gaussian = States._from_belief(run.belief(), run.system.states, scalar)
        self.loglik = run.loglik()
        self.innovations = run.innovations()

    @cached_property
    def readings(self) -> Gaussian:
        """What a new reading at each step would be, with its noise."""
        system = self._system
        signal = beliefs.transform(belief_of(self.states), during(system.observation, self._steps))
        zero = np.zeros(len(system.readings))
        error = Belief(zero, during(system.noise, self._steps))
        return from_belief(beliefs.add(signal, error), system.readings)

    def add_to(self, table: Any) -> Any:
        """A table with a row for each step, with ``<state>_mean`` and ``<state>_sd`` added.

        >>> import polars as pl
        >>> from covary import StateSpace
        >>> prior, table = Gaussian({"level": 0}, sd=1), pl.DataFrame({"level": [2.0, 6.0]})
        >>> model = StateSpace(prior, transition=1, process_cov=1, observation=1, noise_cov=1)
        >>> model.smooth(table).add_to(table).columns
        ['level', 'level_mean', 'level_sd']
        """
        shape = self.states.batch_shape
        if not frames.is_frame(table) or (len(table),) != shape:
            found = f"{len(table)} rows" if frames.is_frame(table) else f"a {type(table).__name__}"
            raise CovaryError(
                f"add_to takes a table with a row for each step of one series, but got {found} for "
                f"a track of shape {shape}."
            )
        parts = {"mean": self.states.mean, "sd": self.states.sd}
        columns = {
            f"{name}_{what}": part.reshape(*shape, -1)[:, i].copy()
            for i, name in enumerate(self.states.names)
            for what, part in parts.items()
        }
        frames.refuse_taken(table, columns)
        return frames.with_columns(table, columns)

    def __repr__(self) -> str:
        *batch, steps = self.states.batch_shape
        about = f"in a batch of shape {tuple(batch)}" if batch else f"with loglik {self.loglik:.6g}"
        return f"Estimates of {listing(self.states.names)} over {steps} steps, {about}"
