"""The predictive distribution of a Gaussian fit: Student's t in each column."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.algebra.belief import Belief
from covary.data import labelled
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.errors import CovaryError, option

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability


def too_few_rows() -> str:
    return (
        "The model has too few rows for an interval given so many columns: they fit its rows "
        f"exactly. Fit with {option('shrink', 'auto')}."
    )


def t_quantile(level: float, freedom: np.ndarray) -> np.ndarray:
    """Student's t for a central interval. It is infinite if there are no degrees of freedom."""
    from scipy.special import stdtrit

    distinct, which = np.unique(freedom, return_inverse=True)
    quantiles = np.where(distinct > 0, -stdtrit(distinct, (1 - level) / 2), np.inf)
    return quantiles[which].reshape(np.shape(freedom))


@np.errstate(all="ignore")
def _log_t_tail(t: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The log of the chance of passing ``t``, by Mills's ratio where that would underflow."""
    from scipy.special import betaln, stdtr

    growth = np.logaddexp(0, 2 * np.log(t) - np.log(freedom))
    far = (1 - freedom) / 2 * growth - betaln(freedom / 2, 0.5) - np.log(t * np.sqrt(freedom))
    far -= freedom / (freedom + 2) / t**2
    tail = stdtr(freedom, -t)
    return np.asarray(np.where((tail < 1e-300) & (t < np.inf), far, np.log(tail)))


@dataclass(frozen=True, eq=False)
class StudentPredictive:
    """A ``Predictive`` whose columns are joined by the Gaussian's correlations."""

    gaussian: Gaussian
    widening: np.ndarray  # (..., d): each standard error over the Gaussian's sd
    freedom: np.ndarray  # (..., d)
    distance: Any  # (...): of the facts from the mean, squared
    cells: np.ndarray  # (...): the degrees of freedom of that

    @property
    def notes(self) -> tuple[str, ...]:
        return (too_few_rows(),) if np.isinf(self.widening).any() else ()

    def __getitem__(self, key: Any) -> "StudentPredictive":
        part = self.gaussian[key]
        index = labelled.locate_once(self.gaussian.names, part.names)
        widening, freedom = self.widening[..., index], self.freedom[..., index]
        return replace(self, gaussian=part, widening=widening, freedom=freedom)

    @np.errstate(invalid="ignore", over="ignore")
    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        plain = self.gaussian.summary(level)
        sd = np.where(np.isinf(self.widening), np.inf, plain.sd * self.widening)
        reach = sd * t_quantile(level, self.freedom)
        return plain.estimate, sd, plain.estimate - reach, plain.estimate + reach

    def moments(self) -> Gaussian:
        return self._joint()[0]

    def sample(self, n: int | tuple[int, ...] | None, rng: np.random.Generator) -> np.ndarray:
        from scipy.special import chdtri

        gaussian, freedom = self._joint()
        offsets = np.asarray(gaussian.sample(n, rng) - gaussian.mean)
        offsets = offsets[..., None] if gaussian._scalar else offsets
        # One draw of how far the fit is off serves a whole row, which keeps exact relations exact.
        shared = freedom[..., :1] if (freedom == freedom[..., :1]).all() else freedom
        offsets *= np.sqrt(shared / chdtri(shared, rng.random((*offsets.shape[:-1], 1))))
        return offsets + belief_of(gaussian).mean  # type: ignore[no-any-return]

    def prob(self, lower: np.ndarray, upper: np.ndarray, rtol: float) -> "Probability":
        """Each bound is moved to where the Gaussian passes it as often as Student's t does."""
        from scipy.special import ndtri_exp

        from covary.distributions.box.probability import of_box

        gaussian, freedom = self._joint()
        mean, sd = belief_of(gaussian).mean, belief_of(gaussian).sd()

        @np.errstate(divide="ignore", invalid="ignore")
        def moved(bound: np.ndarray) -> np.ndarray:
            t = (bound - mean) / sd
            z = np.copysign(ndtri_exp(_log_t_tail(abs(t), freedom)), t)
            return np.where(sd > 0, mean + sd * z, bound)

        return of_box(belief_of(gaussian), gaussian.names, moved(lower), moved(upper), rtol)

    def _joint(self) -> tuple[Gaussian, np.ndarray]:
        """The Gaussian whose sds are the standard errors, and each column's degrees of freedom."""
        if self.notes:
            raise CovaryError(too_few_rows())
        belief, widening, freedom = belief_of(self.gaussian), self.widening, self.freedom
        if np.any(self.gaussian.rank < np.count_nonzero(belief.sd(), axis=-1)):
            # An exact relation survives only if all its columns are treated alike.
            widening, freedom = widening.max(-1, keepdims=True), freedom.min(-1, keepdims=True)
        wide = Belief(belief.mean, belief.covariance.scale(widening))
        return from_belief(wide, self.gaussian.names, self.gaussian._scalar), freedom
