"""A Gaussian's verbs for geometry and probability."""

from typing import TYPE_CHECKING, Any, cast

from covary.algebra.backend import Array
from covary.distributions.ellipsoids import Ellipsoid, PrincipalAxes
from covary.distributions.gaussian.state import State
from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability
    from covary.distributions.gaussian import Gaussian


class Regions(State):
    __slots__ = ()

    def principal_axes(self) -> PrincipalAxes:
        """The directions in which the variables vary independently, largest variance first.

        Of a fitted Gaussian this is PCA. It depends on units: ``g / g.sd`` removes them.

        >>> from covary import Gaussian
        >>> axes = Gaussian([0, 0], cov=[[5, -2], [-2, 2]]).principal_axes()
        >>> print(axes.variances.round(3), axes.directions[0].round(3))
        [6. 1.] [ 0.894 -0.447]
        """
        return PrincipalAxes.of(cast("Gaussian", self))

    def ellipsoid(self, mass: float | None = None, *, radius: float | None = None) -> Ellipsoid:
        """The smallest region that holds probability ``mass`` (0.95), or reaches ``radius`` sds.

        >>> from covary import Gaussian
        >>> print(Gaussian([0, 0, 0], sd=1).ellipsoid(0.95).contains([[1, 1, 1], [2, 2, 2]]))
        [ True False]
        """
        return Ellipsoid.of(cast("Gaussian", self), mass, radius)

    def ellipse(self, mass: float | None = None, *, radius: float | None = None) -> Ellipsoid:
        """The ellipsoid of two variables, which has an ``angle`` too.

        >>> from covary import Gaussian
        >>> print(Gaussian([0, 0], sd=[3, 1]).ellipse(0.95).semi_axes.round(3))
        [7.343 2.448]
        """
        if self._belief.size != 2:
            raise CovaryError(
                f"An ellipse needs 2 variables, not {self._belief.size}. Select two with "
                "g[[a, b]], or use g.ellipsoid() for all of them."
            )
        return self.ellipsoid(mass, radius=radius)

    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = 1e-3) -> "Probability":
        """The probability that ``lower <= x <= upper``: its ``value``, ``log`` and ``error``.

        A bound is a number, an array ``(..., d)`` with infinities, or a mapping that may leave
        variables out. The relative error is below 1e-8 where at most two bounded variables are
        correlated with each other, and otherwise below ``rtol``. Every call gives the same answer.

        >>> from covary import Gaussian
        >>> g = Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
        >>> print(g.prob(lower={"height": 180}, upper={"weight": 70}).value.round(6))
        0.021963
        """
        from covary.distributions.box import probability

        return probability.of_box(self, *probability.read_box(self, lower, upper), rtol)

    def cdf(self, x: Any, *, rtol: float = 1e-3) -> Array:
        """The probability that no variable is above its value in ``x``: ``prob(upper=x).value``."""
        return self.prob(upper=x, rtol=rtol).value
