"""What a Gaussian shares with the distributions that are made of Gaussians."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, NoReturn, TypeVar

from covary.algebra import arrays, conversion
from covary.algebra.backend import Array, is_hidden, known_any, to_numpy
from covary.algebra.belief import Belief, marginal
from covary.algebra.factorize import check_finite
from covary.data import labelled
from covary.distributions import notebook
from covary.distributions.distribution import Distribution
from covary.distributions.gaussian.evidence import read_coefficients
from covary.distributions.summary import rounded, text_table
from covary.errors import CovaryError
from covary.names import align, listing

MOST_SHOWN = 20  # variables in a printed table

Result = TypeVar("Result", bound="GaussianBased[Any]")  # of an affine map


class GaussianBased(Distribution, Generic[Result]):
    """A distribution that holds a belief, and so has affine maps, and prints its means and sds."""

    _belief: Belief  # about the variables that have names, and perhaps then about others
    __array_ufunc__ = None  # so that `array @ g` comes here, instead of NumPy looping over g
    __pandas_priority__ = 5000  # and `series * g` too

    @abstractmethod
    def _shifted(self, belief: Belief, by: Array) -> Result:
        """The distribution of ``x + by``. ``belief`` is ours, in the type of ``by``."""

    @abstractmethod
    def _scaled(self, belief: Belief, by: Array) -> Result:
        """Like ``_shifted``, for ``x * by``."""

    @abstractmethod
    def _mapped(self, matrix: Array, scalar: bool) -> Result:
        """The distribution of ``matrix @ x``, whose variables have no names."""

    @abstractmethod
    def _as_vector(self) -> Result:
        """The same distribution, with a last axis of variables even if it is scalar."""

    def __rmatmul__(self, matrix: Any) -> Result:
        """``A @ g``. A mapping of weights, or a vector, gives a scalar distribution."""
        weights = read_coefficients(self._names, matrix, "The matrix", self._belief.mean)
        scalar = weights.ndim == 1
        return self._mapped(weights[None, :] if scalar else weights, scalar)

    def __add__(self, shift: Any) -> Result:
        return self._shifted(*self._operand(shift, "shift", 0.0))

    def __sub__(self, shift: Any) -> Result:
        belief, shift = self._operand(shift, "shift", 0.0)
        return self._shifted(belief, -shift)

    def __rsub__(self, shift: Any) -> Result:
        return (-self).__add__(shift)  # type: ignore[no-any-return]

    def __mul__(self, scale: Any) -> Result:
        return self._scaled(*self._operand(scale, "scale", 1.0))

    def __truediv__(self, scale: Any) -> Result:
        belief, scale = self._operand(scale, "scale", 1.0)
        if known_any(scale == 0):
            raise CovaryError("A distribution cannot be divided by zero.")
        return self._scaled(belief, 1 / scale)

    def __neg__(self) -> Result:
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__

    def __matmul__(self, matrix: Any) -> NoReturn:
        raise CovaryError("The matrix goes on the left of a distribution: A @ g.")

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise CovaryError(
            "A distribution is not an array: take its mean, sd or cov. For weights in pandas, "
            "write dict(weights) @ g."
        )

    def __repr__(self) -> str:
        title, rows = self._display()
        return f"{title}\n{text_table(rows)}" if rows else title

    def _repr_html_(self) -> str:
        title, rows = self._display()
        return notebook.table(rows, title)

    @property
    def _named(self) -> Belief:
        """The belief about the variables that have names."""
        return marginal(self._belief, range(len(self._names)))

    def _points(self, x: Any, what: str = "x") -> Array:
        return self._read_points(x, self._belief.mean, what)

    def _in_our_order(self, other: Distribution, theirs: Belief) -> Belief:
        """Another distribution's belief, with its variables lined up with ours."""
        if self._scalar and other._scalar:
            return theirs
        order = align(self._names, other._names, "The other distribution")
        return theirs if order is None else marginal(theirs, order)

    def _operand(self, value: Any, what: str, neutral: float) -> tuple[Belief, Array]:
        """The belief, and a number for each variable. A mapping leaves the others ``neutral``."""
        if isinstance(value, Distribution):
            raise CovaryError(
                "Arithmetic on two distributions is ambiguous. Use g.add_independent(h) for the "
                "sum of independent variables, g.fuse(h) for the product of their densities, or "
                "assign on their joint distribution if they are correlated."
            )
        names, like = self._names, self._belief.mean
        if isinstance(value, Mapping):
            labels, array = labelled.read(value, what, like)
            array = arrays.scatter(array, labelled.locate_once(names, labels), len(names), neutral)
        elif self._scalar:
            array = conversion.as_floats(value, what, like)[..., None]
        else:
            array = labelled.vector(value, names, what, like) + arrays.zeros((len(names),), like)
        check_finite(array, what)
        self._check_batch({f"the {what}": array.shape[:-1]})
        belief = self._belief.promote(array)
        return belief, arrays.cast(array, belief.mean)

    def _title(self) -> str:
        size = len(self._names)
        return f"{type(self).__name__} of {size} variable{'s' * (size != 1)}"

    def _display(self) -> tuple[str, list[list[str]]]:
        """A title, and a table of the first variables if there is just one distribution to show."""
        if self.batch_shape or is_hidden(self._belief.mean):
            batch = f", in a batch of shape {self.batch_shape}" * bool(self.batch_shape)
            return f"{self._title()}{batch}: {listing(self._names)}", []
        first = self[:MOST_SHOWN] if len(self._names) > MOST_SHOWN else self
        mean, sd = (to_numpy(part).reshape(-1) for part in (first.mean, first.sd))
        rows = [[str(n), *rounded([mean[i], sd[i]], sd[i])] for i, n in enumerate(first._names)]
        more = [["..."] * 3] * (first is not self)
        return self._title(), [["variable", "mean", "sd"], *rows, *more]
