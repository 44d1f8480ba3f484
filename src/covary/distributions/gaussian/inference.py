"""The Gaussian: stating one, selecting from it, and telling it things."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from covary.algebra import arrays, backend, condition, tolerances
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array, known_any
from covary.algebra.belief import Belief, marginal
from covary.algebra.condition import Contradiction, Update
from covary.data import labelled
from covary.distributions.gaussian import evidence, parameters
from covary.distributions.gaussian.affine import Affine
from covary.distributions.gaussian.drawing import Drawing
from covary.distributions.gaussian.pointwise import Pointwise
from covary.distributions.gaussian.regions import Regions
from covary.errors import CovaryError
from covary.names import Names, as_names, is_label, is_unnamed, locate


class Gaussian(Affine, Drawing, Pointwise, Regions):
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
            if known_any(abs(pull) > tolerances.support(belief.eps) * size):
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
        if not backend.known_finite(values):
            evidence.refuse_infinite(values, self._labels(index))
            if known_any(unseen := values != values):
                known -= {index[i] for i in arrays.true_columns(unseen)}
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

    @staticmethod
    def _plain(belief: Belief, names: Names | None = None, scalar: bool = False) -> "Gaussian":
        return Gaussian._from_belief(belief, names, scalar)

    def _observe(self, belief: Belief, through: Any, reading: Belief) -> "Posterior":
        try:
            update = condition.observe(belief, through, reading)
        except Contradiction as clash:
            if isinstance(through, list):
                raise evidence.explain(clash, self._labels(through), reading.mean) from None
            used = abs(clash.weights) @ abs(arrays.member(through, clash.where, 2))
            labels = [f"y[{i}]" for i in range(reading.size)]
            raise evidence.explain(
                clash, labels, reading.mean, self._labels(arrays.true_columns(used != 0))
            ) from None
        return Posterior._after(update, self._names, self._scalar)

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
        if not hasattr(frozen, "cov"):
            raise CovaryError("from_scipy takes a frozen multivariate_normal. Pass others as sd=.")
        return Gaussian(frozen.mean, cov=frozen.cov, names=names)

    @staticmethod
    def from_torch(normal: Any, *, names: Iterable[Hashable] | None = None) -> "Gaussian":
        """The Gaussian of PyTorch's ``MultivariateNormal`` or ``Normal``, with gradients."""
        if hasattr(normal, "scale_tril"):
            return Gaussian(normal.loc, factor=normal.scale_tril, names=names)
        if type(getattr(normal, "base_dist", normal)).__name__ != "Normal" or hasattr(
            normal, "transforms"
        ):
            raise CovaryError(
                f"from_torch takes a normal distribution, not {type(normal).__name__}."
            )
        return Gaussian(normal.mean, sd=normal.stddev, names=names)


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
