"""The filter and smoother for PyTorch and JAX arrays: the core algebra, called a step at a time."""

from typing import Any

import numpy as np

from covary.algebra import arrays, backend, condition, information
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array, namespace
from covary.algebra.belief import Belief
from covary.algebra.rotate import compress
from covary.distributions.gaussian import evidence
from covary.errors import CovaryError
from covary.tracking.statespace.layout import Keep
from covary.tracking.statespace.system import Data, System, during


class Stepwise:
    """Does what a ``Sweep`` does, far more slowly, but with gradients and on any device."""

    def __init__(self, system: System, data: Data, keep: Keep, ahead: int, like: Array) -> None:
        def cast(part: Any) -> Any:
            if isinstance(part, np.ndarray):
                return arrays.constant(part, like)
            if backend.library(part):
                return arrays.cast(arrays.as_floats(part, "an array", like), like)
            return part

        prior = Belief._make(map(cast, system.prior))
        prior = prior._replace(eps=max(prior.eps, arrays.epsilon(like)))
        self.system = System._make(map(cast, system))._replace(prior=prior)
        self._ys, self._controls = cast(data.ys), cast(data.controls)
        evidence.refuse_infinite(namespace(like).moveaxis(self._ys, -2, 0), system.readings)
        read = data.ys.shape[-2]
        self.kept = slice(read if ahead else 0, read + ahead)

        self._steps: list[Belief] = []
        self._loglik = arrays.zeros(data.batch, like)
        now = prior._replace(mean=prior.mean + self._loglik[..., None])
        for step in range(read + ahead):
            now = self._predict(now, step - 1) if step else now
            now = self._update(now, step) if step < read else now
            if keep != "nothing" and step >= self.kept.start:
                self._steps.append(now)
        if keep == "smoothed":
            for step in reversed(range(read - 1)):
                self._steps[step] = self._smooth(self._steps[step], self._steps[step + 1], step)

    def loglik(self) -> Array:
        return self._loglik

    def innovations(self) -> None:
        """The core takes a step's readings together, so it has none."""

    def belief(self) -> Belief:
        steps = [step.broadcast() for step in self._steps]

        def stack(parts: list[Array]) -> Array:
            width = max(part.shape[-1] for part in parts)
            return arrays.join(
                [arrays.widen(part, width)[..., None, :, :] for part in parts], -3, 3
            )

        flat = stack([step.factor[..., :0] if step.flat is None else step.flat for step in steps])
        mean = arrays.join([step.mean[..., None, :] for step in steps], -2)
        factor = stack([step.factor for step in steps])
        return Belief(mean, factor, flat if flat.shape[-1] else None, eps=steps[0].eps)

    def _noise(self, step: int) -> Belief:
        """What is added to the state on the way to the next step."""
        drift = arrays.apply(during(self.system.control, step), self._controls[..., step, :])
        return Belief(drift, during(self.system.push, step))

    def _predict(self, now: Belief, step: int) -> Belief:
        moved = beliefs.transform(now, during(self.system.transition, step))
        return beliefs.add(moved, self._noise(step))

    def _update(self, now: Belief, step: int) -> Belief:
        reading = Belief(self._ys[..., step, :], during(self.system.noise, step), eps=now.eps)
        try:
            update = condition.observe(now, during(self.system.observation, step), reading)
        except condition.Contradiction as clash:
            reason = evidence.explain(clash, self.system.readings, reading.mean)
            raise CovaryError(f"The readings of step {step} are impossible. {reason}") from None
        self._loglik = self._loglik + update.log_evidence
        return update.belief

    def _smooth(self, now: Belief, later: Belief, step: int) -> Belief:
        """Regress this state on the next, about which everything is known."""
        if now.flat is not None:
            raise CovaryError(
                f"The state is still flat at step {step}, and only NumPy arrays can be smoothed "
                "through that. Convert them, or use a wide prior."
            )
        moved, noise = (
            beliefs.transform(now, during(self.system.transition, step)),
            self._noise(step),
        )
        source = arrays.join([moved.factor, noise.factor], -1)
        target = arrays.widen(now.factor, source.shape[-1])
        slopes, rest = information.slopes(target, source, now.eps)
        mean = now.mean + arrays.apply(slopes, later.mean - moved.mean - noise.mean)
        return Belief(mean, compress(arrays.join([slopes @ later.factor, rest], -1)), eps=now.eps)
