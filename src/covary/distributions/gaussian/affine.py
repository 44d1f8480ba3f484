"""A Gaussian's verbs for linear relations: maps, sums, derived variables and regression lines."""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from covary.algebra import arrays, information
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array, known_any
from covary.algebra.belief import Belief, marginal
from covary.algebra.factorize import check_finite
from covary.data import labelled
from covary.distributions.gaussian import evidence
from covary.distributions.gaussian.measures import Measures
from covary.errors import CovaryError
from covary.names import Names, is_label, is_unnamed

if TYPE_CHECKING:
    from covary.distributions.gaussian.inference import Gaussian


class Line(NamedTuple):
    """``E[y | x] = intercept + slopes @ x``, and the covariance of ``y`` about that line."""

    slopes: Array
    intercept: Array
    cov: Array


class Affine(Measures):
    __slots__ = ()
    __array_ufunc__ = None  # so that `array @ g` comes here, instead of NumPy looping over g
    __pandas_priority__ = 5000  # and `series * g` too
    _plain: Callable[..., "Gaussian"]  # wraps a belief as a plain Gaussian, whatever this one is

    def assign(
        self, derived: Mapping[Hashable, Any] | None = None, /, **keywords: Any
    ) -> "Gaussian":
        """The same variables, and derived ones: each a mapping of weights, or a function.

        A function is propagated by sigma points. A name that is in use is replaced.

        >>> from covary import Gaussian
        >>> print(Gaussian({"a": 5, "b": 3}, sd=[4, 3]).assign(gap={"a": 1, "b": -1})["gap"].sd)
        5.0
        """
        result = self._with(self._belief)
        for name, rule in [*(derived or {}).items(), *keywords.items()]:
            belief, names = result._belief, result._names
            if callable(rule):
                from covary.distributions.propagate import propagate

                new = propagate(result, name, rule)
            else:
                weights = evidence.read_coefficients(names, rule, repr(name), belief.mean)
                belief = belief.meet(weights)
                new = beliefs.transform(belief, arrays.cast(weights, belief.mean)[..., None, :])
            order = [len(names) if old == name else i for i, old in enumerate(names)]
            order, names = (
                (order, names) if name in names else ([*order, len(names)], (*names, name))
            )
            joint = marginal(beliefs.stack(belief, new), order)
            result = self._plain(joint, names)
        return result

    def add_independent(self, other: "Gaussian") -> "Gaussian":
        """The sum of this vector and an independent one: means add, and so do covariances."""
        summed = beliefs.add(*self._pair(other, "sum", proper=False))
        return self._plain(summed, self._names_with(other), self._scalar)

    def __rmatmul__(self, matrix: Any) -> "Gaussian":
        """``A @ g``. A mapping of weights, or a vector, gives a scalar Gaussian."""
        weights = evidence.read_coefficients(self._names, matrix, "The matrix", self._belief.mean)
        labelled.batch_shape({"the Gaussian": self.batch_shape, "the matrix": weights.shape[:-2]})
        belief, scalar = self._belief.meet(weights), weights.ndim == 1
        weights = arrays.cast(weights[None, :] if scalar else weights, belief.mean)
        return self._plain(beliefs.transform(belief, weights), None, scalar)

    def __matmul__(self, matrix: Any) -> NoReturn:
        raise CovaryError("The matrix goes on the left of a Gaussian: A @ g.")

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise CovaryError(
            "A Gaussian is not an array: take its mean, sd or cov. For weights in pandas, write "
            "dict(weights) @ g."
        )

    def __add__(self, shift: Any) -> "Gaussian":
        return self._with(beliefs.shift(*self._operand(shift, "shift", 0.0)))

    def __sub__(self, shift: Any) -> "Gaussian":
        belief, shift = self._operand(shift, "shift", 0.0)
        return self._with(beliefs.shift(belief, -shift))

    def __rsub__(self, shift: Any) -> "Gaussian":
        return (-self).__add__(shift)

    def __mul__(self, scale: Any) -> "Gaussian":
        return self._with(beliefs.scale(*self._operand(scale, "scale", 1.0)))

    def __truediv__(self, scale: Any) -> "Gaussian":
        belief, scale = self._operand(scale, "scale", 1.0)
        if known_any(scale == 0):
            raise CovaryError("A Gaussian cannot be divided by zero.")
        return self._with(beliefs.scale(belief, 1 / scale))

    def __neg__(self) -> "Gaussian":
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__

    def _operand(self, value: Any, what: str, neutral: float) -> tuple[Belief, Array]:
        """The belief, and a number for each variable. A mapping leaves other variables alone."""
        if isinstance(value, Affine):
            raise CovaryError(
                "Arithmetic on two Gaussians is ambiguous. Use g.add_independent(h) for the sum of "
                "independent variables, g.fuse(h) for the product of their densities, or assign on "
                "their joint Gaussian if they are correlated."
            )
        like = self._belief.mean
        if isinstance(value, Mapping):
            labels, array = labelled.read(value, what, like)
            index = labelled.locate_once(self._names, labels)
            array = arrays.scatter(array, index, len(self._names), neutral)
        elif self._scalar:
            array = arrays.as_floats(value, what, like)[..., None]
        else:
            array = labelled.vector(value, self._names, what, like) + arrays.zeros(
                like.shape[-1:], like
            )
        check_finite(array, what)
        labelled.batch_shape({"the Gaussian": self.batch_shape, f"the {what}": array.shape[:-1]})
        belief = self._belief.meet(array)
        return belief, arrays.cast(array, belief.mean)

    def regression(self, y: Any, on: Any) -> Line:
        """The line that the mean of ``y`` follows as the variables ``on`` vary.

        ``slopes`` has a row for each of ``y`` and a column for each of ``on``; a single name in
        place of a list drops that axis.

        >>> from covary import Gaussian
        >>> g = Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
        >>> print(*(part.round(2) for part in g.regression("weight", on="height")))
        0.72 -52.4 92.16
        """
        targets, index = (labelled.locate_once(self._names, keys) for keys in (y, on))
        both = (
            self._plain(marginal(self._belief, targets + index), self._labels(targets + index))
            ._proper("regression line")
            .dense()
        )
        ours = marginal(both, range(len(targets)))
        theirs = marginal(both, range(len(targets), both.size))
        slopes, left = information.slopes(ours.factor, theirs.factor, both.eps)
        intercept = ours.mean - arrays.apply(slopes, theirs.mean)
        rest = self._plain(Belief(intercept, left), scalar=is_label(y))
        slopes = slopes[..., 0, :] if is_label(y) else slopes
        return Line(slopes[..., 0][()] if is_label(on) else slopes, rest.mean, rest.cov)

    def _names_with(self, other: "Gaussian") -> Names:
        """The names for a result of two Gaussians, of which one may have none."""
        named = is_unnamed(self._names) and set(other._names) != set(self._names)
        return other._names if named else self._names

    def _with(self, belief: Belief) -> "Gaussian":
        return self._plain(belief, self._names, self._scalar)
