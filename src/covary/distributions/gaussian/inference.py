"""The Gaussian: stating one, selecting from it, telling it things, and transforming it."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from covary.algebra import arrays, backend, condition, information, tolerances
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array, certainly, namespace
from covary.algebra.belief import Belief, marginal
from covary.algebra.condition import Contradiction, Update
from covary.algebra.factorize import check_finite
from covary.distributions import labelled
from covary.distributions.gaussian import evidence, parameters
from covary.distributions.gaussian.measures import Measures
from covary.distributions.gaussian.pointwise import Pointwise
from covary.distributions.gaussian.regions import Regions
from covary.distributions.names import Names, as_names, is_label, is_unnamed, locate
from covary.errors import CovaryError


class Line(NamedTuple):
    """``E[y | x] = intercept + slopes @ x``, and the covariance of ``y`` about that line."""

    slopes: Array
    intercept: Array
    cov: Array


class Gaussian(Pointwise, Measures, Regions):
    """A multivariate Gaussian over named variables. It is immutable, and may be singular or flat.

    ``mean`` is a number, an array of shape ``(..., d)``, a mapping or a Series; leading axes are a
    batch. The spread is one of ``cov``, ``sd`` (with ``corr``, if they are correlated), ``factor``
    (any ``F`` with ``cov = F Fᵀ``) or ``precision``.

    >>> Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
    Gaussian of 2 variables
    variable   mean    sd  corr
    weight     70.0  12.0  1.00  0.60
    height    170.0  10.0  0.60  1.00
    """

    __slots__ = ()
    __array_ufunc__ = None  # so that `array @ g` comes here, instead of NumPy looping over g
    __iter__ = None

    def __init__(
        self,
        mean: Any,
        *,
        cov: Any = None,
        sd: Any = None,
        corr: Any = None,
        factor: Any = None,
        precision: Any = None,
        names: Iterable[Hashable] | None = None,
    ) -> None:
        spreads = cov, sd, corr, factor, precision
        center, labels, scalar = parameters.read_mean(mean, names, spreads)
        stated = parameters.read_spread(center, labels, *spreads)
        self._hold(stated.belief, labels, scalar)
        if stated.triangle is not None:
            self._known.update(_triangle=stated.triangle, stated_cov=stated.cov)

    @staticmethod
    def flat(variables: int | Iterable[Hashable], *, like: Any = None) -> "Gaussian":
        """No knowledge at all of these variables, in the array library of ``like``.

        >>> Gaussian.flat(["a", "b"]).observe({"a": 3}, sd=2).sd
        array([ 2., inf])
        """
        names = range(variables) if isinstance(variables, int | np.integer) else as_names(variables)
        if not names:
            raise CovaryError(
                f"A flat Gaussian needs names or a positive count, not {variables!r}."
            )
        mean = arrays.zeros((len(names),), arrays.as_floats(0.0 if like is None else like, "like"))
        return Gaussian._from_belief(beliefs.unknown(mean), names)

    @staticmethod
    def from_natural(
        eta1: Any, eta2: Any, *, names: Iterable[Hashable] | None = None
    ) -> "Gaussian":
        """The Gaussian with ``cov⁻¹ mean = eta1`` and ``-cov⁻¹ / 2 = eta2``."""
        eta1, labels, scalar = parameters.read_mean(eta1, names, (eta2,))
        if scalar:
            eta2 = arrays.as_floats(eta2, "eta2", eta1)[..., None, None]
        precision = -2 * labelled.matrix(eta2, labels, "eta2", eta1)
        try:
            belief = parameters.read_spread(eta1, labels, precision=precision).belief
        except CovaryError as cause:
            raise CovaryError(f"-2 * eta2 must be a precision matrix, and this {cause}") from None
        if belief.flat is not None:
            pull, size = (
                arrays.apply(f(belief.flat).mT, f(belief.mean)) for f in (lambda a: a, abs)
            )
            if certainly(abs(pull) > tolerances.support(belief.eps) * size):
                raise CovaryError(
                    "eta1 pulls along a direction in which eta2 is zero, so there is no mean."
                )
        mean = arrays.apply(belief.factor, arrays.apply(belief.factor.mT, belief.mean))
        return Gaussian._from_belief(belief._replace(mean=mean), labels, scalar)

    def __getitem__(self, key: Any) -> "Gaussian":
        """The marginal of a list of variables, or of one as a scalar Gaussian."""
        index = labelled.locate_once(self._names, key)
        return Gaussian._from_belief(
            marginal(self._belief, index), self._labels(index), is_label(key)
        )

    def __contains__(self, name: Hashable) -> bool:
        return name in self._names

    def given(self, facts: Any = None, /, **keywords: Any) -> "Posterior":
        """The other variables, once these are known exactly. Arrays of values give a batch.

        A NaN is not a fact, so its variable stays in the result.

        >>> g = Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
        >>> g.given(height=190)
        Posterior of 1 variable
        variable   mean    sd
        weight    84.40  9.60
        """
        index, values = evidence.read_facts(self._names, facts, keywords, self._belief.mean)
        belief, known = self._belief.meet(values), set(index)
        if values.ndim > 1:
            labelled.batch_shape({"the Gaussian": self.batch_shape, "the facts": values.shape[:-1]})
        if not backend.surely_finite(values) and certainly(
            unseen := ~namespace(values).isfinite(values)
        ):
            evidence.refuse_infinite(values, self._labels(index))
            holes = backend.to_numpy(unseen).reshape(-1, len(index)).any(axis=0)
            known -= {i for i, hole in zip(index, holes, strict=True) if hole}
        rest = [i for i in range(belief.size) if i not in known]
        try:
            update = condition.condition(belief, index, arrays.cast(values, belief.mean), rest)
        except Contradiction as clash:
            raise evidence.explain(clash, self._labels(index), values) from None
        return Posterior._after(update, self._labels(rest), False)

    def observe(
        self, y: Any, through: Any = None, *, cov: Any = None, sd: Any = None, corr: Any = None
    ) -> "Posterior":
        """All the variables, after a reading ``y = through @ x + noise``.

        ``through`` is a matrix, names, or a mapping of weights. Without it, ``y`` is a mapping by
        name or reads every variable. The noise has ``cov`` or ``sd``, and ``sd=0`` is exact.

        >>> g = Gaussian({"a": 0, "b": 0}, sd=1)
        >>> print(g.observe(3, through={"a": 1, "b": 1}, sd=1).mean)
        [1. 1.]
        """
        if cov is None and sd is None:
            raise CovaryError(
                "A reading needs its noise: pass sd= or cov=, or sd=0 if it is exact."
            )
        y, through, labels = evidence.read_sensor(
            self._names, self._scalar, y, through, self._belief.mean
        )
        reading = parameters.read_spread(y, labels, cov, sd, corr).belief
        belief = self._belief.meet(reading.mean)
        shapes = {"the Gaussian": self.batch_shape, "the reading": reading.batch_shape}
        if not isinstance(through, list):
            belief = belief.meet(through)
            through, shapes["through"] = arrays.cast(through, belief.mean), through.shape[:-2]
        labelled.batch_shape(shapes)
        return self._observe(belief, through, reading.meet(belief.mean))

    def fuse(self, other: "Gaussian") -> "Posterior":
        """The product of two densities, normalised. One may be about just some of the variables.

        ``log_evidence`` is the log of the normaliser, and ``surprise`` says how far they disagree.

        >>> print(Gaussian(0, sd=1).fuse(Gaussian(2, sd=1)).mean.round(9))
        1.0
        """
        ours, theirs = self._meet(other, "product of densities")
        if theirs.size > ours.size and not is_unnamed(self._names):
            return other.fuse(self)
        if theirs.size == ours.size or is_unnamed(other._names):
            ours, theirs = self._pair(other, "product of densities", proper=False)
            named = Gaussian._from_belief(ours, self._names_with(other), self._scalar)
            return named._observe(ours, list(range(ours.size)), theirs)
        return self._observe(ours, locate(self._names, other._names), theirs)

    def regression(self, y: Any, on: Any) -> Line:
        """The line that the mean of ``y`` follows as the variables ``on`` vary.

        ``slopes`` has a row for each of ``y`` and a column for each of ``on``; a single name in
        place of a list drops that axis.

        >>> g = Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
        >>> print(np.round(g.regression("weight", on="height"), 2))
        [  0.72 -52.4   92.16]
        """
        targets, index = (labelled.locate_once(self._names, keys) for keys in (y, on))
        both = self[[self._names[i] for i in targets + index]]._proper("regression line").dense()
        ours, theirs = (
            marginal(both, range(len(targets))),
            marginal(both, range(len(targets), both.size)),
        )
        slopes, left = information.slopes(ours.factor, theirs.factor, both.eps)
        intercept = ours.mean - arrays.apply(slopes, theirs.mean)
        rest = Gaussian._from_belief(Belief(intercept, left), scalar=is_label(y))
        slopes = slopes[..., 0, :] if is_label(y) else slopes
        return Line(slopes[..., 0][()] if is_label(on) else slopes, rest.mean, rest.cov)

    def assign(
        self, derived: Mapping[Hashable, Any] | None = None, /, **keywords: Any
    ) -> "Gaussian":
        """The same variables, and derived ones: each a mapping of weights, or a function.

        A function is propagated by sigma points. A name that is in use is replaced.

        >>> print(Gaussian({"a": 5, "b": 3}, sd=[4, 3]).assign(gap={"a": 1, "b": -1})["gap"].sd)
        5.0
        """
        result = self
        for name, rule in {**(derived or {}), **keywords}.items():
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
            result = Gaussian._from_belief(joint, names)
        return result

    def add_independent(self, other: "Gaussian") -> "Gaussian":
        """The sum of this vector and an independent one: means add, and so do covariances."""
        summed = beliefs.add(*self._pair(other, "sum", proper=False))
        return Gaussian._from_belief(summed, self._names_with(other), self._scalar)

    def __rmatmul__(self, matrix: Any) -> "Gaussian":
        """``A @ g``. A frame's index names the result, and a vector gives a scalar Gaussian."""
        weights = evidence.read_coefficients(self._names, matrix, "The matrix", self._belief.mean)
        labelled.batch_shape({"the Gaussian": self.batch_shape, "the matrix": weights.shape[:-2]})
        belief, scalar = self._belief.meet(weights), weights.ndim == 1
        weights = arrays.cast(weights[None, :] if scalar else weights, belief.mean)
        names = None if scalar else labelled.row_labels(matrix)
        return Gaussian._from_belief(beliefs.transform(belief, weights), names, scalar)

    def __add__(self, shift: Any) -> "Gaussian":
        return self._with(beliefs.shift(*self._operand(shift, "shift", 0.0)))

    def __sub__(self, shift: Any) -> "Gaussian":
        belief, shift = self._operand(shift, "shift", 0.0)
        return self._with(beliefs.shift(belief, -shift))

    def __rsub__(self, shift: Any) -> "Gaussian":
        return -self + shift

    def __mul__(self, scale: Any) -> "Gaussian":
        return self._with(beliefs.scale(*self._operand(scale, "scale", 1.0)))

    def __truediv__(self, scale: Any) -> "Gaussian":
        belief, scale = self._operand(scale, "scale", 1.0)
        if certainly(scale == 0):
            raise CovaryError("A Gaussian cannot be divided by zero.")
        return self._with(beliefs.scale(belief, 1 / scale))

    def __neg__(self) -> "Gaussian":
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__

    def _operand(self, value: Any, what: str, neutral: float) -> tuple[Belief, Array]:
        """The belief, and a number for each variable. A mapping leaves other variables alone."""
        if isinstance(value, Gaussian):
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

    def _observe(self, belief: Belief, through: Any, reading: Belief) -> "Posterior":
        try:
            update = condition.observe(belief, through, reading)
        except Contradiction as clash:
            if isinstance(through, list):
                raise evidence.explain(clash, self._labels(through), reading.mean) from None
            used = abs(clash.weights) @ abs(condition.member(through, clash.where, 2))
            labels = [f"y[{i}]" for i in range(reading.size)]
            raise evidence.explain(
                clash, labels, reading.mean, self._labels(np.flatnonzero(used))
            ) from None
        return Posterior._after(update, self._names, self._scalar)

    def _labels(self, index: Iterable[int]) -> Names:
        return tuple([self._names[i] for i in index])

    def _names_with(self, other: "Gaussian") -> Names:
        """The names for a result of two Gaussians that were lined up, of which one may have none."""
        named = is_unnamed(self._names) and set(other._names) != set(self._names)
        return other._names if named else self._names

    def _with(self, belief: Belief) -> "Gaussian":
        return Gaussian._from_belief(belief, self._names, self._scalar)

    def to_scipy(self) -> Any:
        """The same distribution as a frozen ``scipy.stats.multivariate_normal``."""
        from covary.distributions.gaussian import peers

        return peers.to_scipy(self._proper("SciPy distribution"))

    def to_torch(self) -> Any:
        """The same distribution as a ``torch.distributions.MultivariateNormal``, with gradients."""
        from covary.distributions.gaussian import peers

        return peers.to_torch(self._proper("PyTorch distribution"))

    @staticmethod
    def from_scipy(frozen: Any, *, names: Iterable[Hashable] | None = None) -> "Gaussian":
        """The Gaussian of a frozen ``scipy.stats.multivariate_normal``."""
        return Gaussian(frozen.mean, cov=frozen.cov, names=names)

    @staticmethod
    def from_torch(normal: Any, *, names: Iterable[Hashable] | None = None) -> "Gaussian":
        """The Gaussian of a ``torch.distributions.MultivariateNormal``, with gradients."""
        return Gaussian(normal.loc, factor=normal.scale_tril, names=names)


class Posterior(Gaussian):
    """A Gaussian after one step of evidence, which also knows how probable that evidence was."""

    _EXTRAS = __slots__ = ("_log_evidence", "_squared_surprise")
    _log_evidence: Array
    _squared_surprise: Array

    @classmethod
    def _after(cls, update: Update, names: Names, scalar: bool) -> Self:
        self = cls._from_belief(update.belief, names, scalar)
        self._log_evidence, self._squared_surprise = update[1:3]
        if update.triangle is not None:
            self._known["_triangle"] = update.triangle
        return self

    @property
    def log_evidence(self) -> Array:
        """The log density that the evidence had beforehand. A flat variable has density one."""
        return self._result(self._log_evidence, 0)

    @property
    def surprise(self) -> Array:
        """The Mahalanobis distance of the evidence from what was expected."""
        return self._result(arrays.root(self._squared_surprise), 0)

    def _pick(self, index: Any) -> Self:
        picked = super()._pick(index)
        for extra in self._EXTRAS:
            setattr(picked, extra, self._index(self._result(getattr(self, extra), 0), index))
        return picked
