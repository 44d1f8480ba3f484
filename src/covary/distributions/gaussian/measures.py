"""A Gaussian's verbs from information theory and the exponential family."""

from typing import Any, NamedTuple

from covary.algebra import arrays, density, information
from covary.algebra.backend import Array, namespace
from covary.algebra.belief import Belief, marginal
from covary.data import labelled
from covary.distributions.gaussian.state import State
from covary.errors import CovaryError
from covary.names import align


class Natural(NamedTuple):
    """``eta1 = cov⁻¹ mean`` and ``eta2 = -cov⁻¹ / 2``."""

    eta1: Array
    eta2: Array


class Statistics(NamedTuple):
    """``x`` and ``x xᵀ``, or their expectations."""

    first: Array
    second: Array


class Measures(State):
    __slots__ = ()

    @property
    def natural(self) -> Natural:
        """The natural parameters ``(eta1, eta2)``, which add when densities multiply."""
        root = self._precision_root("natural parameters")
        eta1 = arrays.apply(root.mT, arrays.apply(root, self._belief.mean))
        return Natural(self._result(eta1, 1), self._result(root.mT @ root / -2, 2))

    def log_partition(self) -> Array:
        """``meanᵀ cov⁻¹ mean / 2 + log det cov / 2``, for the base measure ``(2π)^(-d/2)``."""
        mean = self._proper("log partition").mean
        white = arrays.apply(self._precision_root("log partition"), mean)
        return self._result(arrays.squares(white) / 2 + self._triangle().log_determinant(), 0)

    def sufficient_statistics(self, x: Any) -> Statistics:
        """``(x, x xᵀ)`` for each point: the log density is linear in them."""
        x = self._points(x)
        if self._scalar:
            return Statistics(x[..., 0], x[..., 0] ** 2)
        return Statistics(x + 0, x[..., None] * x[..., None, :])

    def expected_statistics(self) -> Statistics:
        """``(mean, cov + mean meanᵀ)``, which is the gradient of the log partition."""
        self._proper("expectation")
        return Statistics(self.mean, self.cov + self.sufficient_statistics(self.mean).second)

    def entropy(self) -> Array:
        """The differential entropy in nats. A singular one is taken on the support."""
        self._proper("entropy")
        return self._result(information.entropy(self._triangle()), 0)

    def kl(self, other: State) -> Array:
        """The Kullback-Leibler divergence KL(self ‖ other): infinite unless the supports agree.

        >>> from covary import Gaussian
        >>> print(Gaussian(1, sd=1).kl(Gaussian(0, sd=1)))
        0.5
        """
        ours, theirs = self._pair(other, "KL divergence")
        triangle = other._triangle() if theirs is other._belief else density.triangle_of(theirs)
        return arrays.plain(information.kl(ours, theirs, triangle))

    def wasserstein(self, other: State) -> Array:
        """The 2-Wasserstein distance, not squared, in the units of the variables."""
        return arrays.plain(information.wasserstein(*self._pair(other, "Wasserstein distance")))

    def mutual_information(self, a: Any, b: Any) -> Array:
        """What the variables ``a`` tell about ``b``, in nats: infinite if they fix some of it.

        >>> from covary import Gaussian
        >>> print(Gaussian([0, 0], sd=1, corr=0.6).mutual_information(0, 1).round(4))
        0.2231
        """
        index = [labelled.locate_once(self._names, keys) for keys in (a, b)]
        both = index[0] + index[1]
        part = State._from_belief(marginal(self._belief, both), [self._names[i] for i in both])
        factor, count = part._proper("mutual information").dense().factor, len(index[0])
        shared = information.mutual_information(
            factor[..., :count, :], factor[..., count:, :], self._belief.eps
        )
        return self._result(shared, 0)

    @property
    def partial_corr(self) -> Array:
        """The correlation of each two variables, given all the others."""
        root = self._precision_root("partial correlations").mT
        unit = root / arrays.nonzero(arrays.norms(root))[..., None]
        identity = arrays.eye(self._belief.size, root) > 0
        return self._result(namespace(root).where(identity, 1.0, -unit @ unit.mT), 2)

    def _pair(self, other: Any, task: str, *, proper: bool = True) -> tuple[Belief, Belief]:
        """The two beliefs, in one type and with their variables lined up."""
        ours, theirs = self._meet(other, task)
        if proper and (ours.flat is not None or theirs.flat is not None):
            ours, theirs = self._proper(task).meet(theirs.mean), other._proper(task).meet(ours.mean)
        if self._scalar and other._scalar:
            return ours, theirs
        order = align(self._names, other._names, "The other Gaussian")
        return ours, theirs if order is None else marginal(theirs, order)

    def _meet(self, other: Any, task: str) -> tuple[Belief, Belief]:
        if not isinstance(other, State):
            raise CovaryError(f"The {task} needs another Gaussian, not {type(other).__name__}.")
        ours, theirs = self._belief, other._belief
        arrays.check_together(ours.mean, theirs.mean, "the other Gaussian")
        labelled.batch_shape({"this Gaussian": ours.batch_shape, "the other": theirs.batch_shape})
        return ours.meet(theirs.mean), theirs.meet(ours.mean)
