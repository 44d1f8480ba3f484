"""The Gaussian's public verbs. Each reads its arguments, and leaves the work to another module."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from covary.algebra import arrays, information
from covary.algebra import belief as beliefs
from covary.algebra.backend import (
    Array,
    cached,
    known_any,
    known_finite,
    library,
    namespace,
    to_numpy,
)
from covary.algebra.belief import Belief, marginal
from covary.algebra.covariance import ArrayMap, Diagonal
from covary.algebra.step import Update
from covary.data import frames, labelled
from covary.distributions import ellipsoids, flat
from covary.distributions.distribution import normal_scores
from covary.distributions.gaussian import affine, evidence, exponential, parameters, peers, pytree
from covary.distributions.gaussian.affine import Line
from covary.distributions.gaussian.base import GaussianBased
from covary.distributions.gaussian.evaluator import Evaluator, is_large
from covary.distributions.gaussian.exponential import Natural, Statistics
from covary.distributions.gaussian.pairs import Pair
from covary.distributions.gaussian.sampler import Sampler
from covary.errors import CovaryError
from covary.names import Names, is_label, is_unnamed

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability


class Gaussian(GaussianBased["Gaussian"]):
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

    # Stating one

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
        self._hold(parameters.read_spread(center, labels, *spreads), labels, scalar)

    @staticmethod
    def flat(variables: int | Iterable[Hashable], *, like: Any = None) -> "Gaussian":
        """No knowledge at all of these variables, in the array library of ``like``.

        >>> Gaussian.flat(["a", "b"]).observe({"a": 3}, sd=2).sd
        array([ 2., inf])
        """
        return Gaussian._from_belief(*parameters.read_flat(variables, like))

    @staticmethod
    def from_natural(
        eta1: Any, eta2: Any, *, names: Iterable[Hashable] | None = None
    ) -> "Gaussian":
        """The Gaussian with ``cov⁻¹ mean = eta1`` and ``-cov⁻¹ / 2 = eta2``.

        >>> print(Gaussian.from_natural(0.75, -0.125).mean)
        3.0
        """
        return Gaussian._from_belief(*exponential.read_natural(eta1, eta2, names))

    @staticmethod
    def from_scipy(frozen: Any, *, names: Iterable[Hashable] | None = None) -> "Gaussian":
        """The Gaussian of a frozen ``scipy.stats.multivariate_normal``.

        >>> from scipy import stats
        >>> print(Gaussian.from_scipy(stats.multivariate_normal([0, 1], [4, 9])).sd)
        [2. 3.]
        """
        return Gaussian(**peers.from_scipy(frozen), names=names)

    @staticmethod
    def from_torch(normal: Any, *, names: Iterable[Hashable] | None = None) -> "Gaussian":
        """The Gaussian of PyTorch's ``Normal`` or either multivariate normal, with gradients.

        >>> Gaussian.from_torch(Gaussian([0, 1], sd=2).to_torch()).sd.tolist()  # doctest: +SKIP
        [2.0, 2.0]
        """
        if hasattr(normal, "cov_factor"):
            noise = Gaussian(0 * normal.loc, sd=normal.cov_diag**0.5)
            factors = Gaussian(normal.loc, factor=normal.cov_factor, names=names)
            return factors.add_independent(noise)
        return Gaussian(**peers.from_torch(normal), names=names)

    def to_scipy(self) -> Any:
        """The same distribution as a frozen ``scipy.stats.multivariate_normal``.

        >>> print(Gaussian([0, 1], sd=2).to_scipy().mean)
        [0. 1.]
        """
        return peers.to_scipy(self._proper("SciPy distribution"))

    def to_torch(self) -> Any:
        """The same distribution as a ``torch.distributions.MultivariateNormal``, with gradients.

        Low rank plus diagonal over more than 2,000 variables gives a ``LowRankMultivariateNormal``.

        >>> Gaussian([0, 1], sd=2).to_torch().stddev.tolist()  # doctest: +SKIP
        [2.0, 2.0]
        """
        return peers.to_torch(self._proper("PyTorch distribution"))

    # Reading it

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes, which hold many Gaussians over the same variables."""
        return self._belief.batch_shape

    @cached
    def mean(self) -> Array:
        """The mean, of shape ``(..., d)``: NaN for a variable that is still flat."""
        return self._result(flat.where_flat(self._readable(), np.nan, self._belief.mean), 1)

    @cached
    def sd(self) -> Array:
        """The standard deviations, of shape ``(..., d)``: infinite for a flat variable."""
        return self._result(flat.where_flat(self._readable(), np.inf, self._belief.sd()), 1)

    @cached
    def cov(self) -> Array:
        """The covariance, of shape ``(..., d, d)``. Of a scalar Gaussian, the variance."""
        belief = self._readable()
        return self._result(flat.where_either_flat(belief, np.inf, belief.covariance.matrix), 2)

    @cached
    def corr(self) -> Array:
        """The correlations, of shape ``(..., d, d)``. A constant is correlated with nothing."""
        belief = self._readable()
        corr = information.corr(belief.covariance.matrix)
        return self._result(flat.where_either_flat(belief, 1.0, corr), 2)

    @cached
    def precision(self) -> Array:
        """The inverse covariance, which is zero along flat directions.

        >>> print(Gaussian([0, 0], sd=[1, 2]).precision.diagonal())
        [1.   0.25]
        """
        root = exponential.precision_root(self._belief, "precision")
        return self._result(arrays.gram(root.mT), 2)

    @property
    def partial_corr(self) -> Array:
        """The correlation of each two variables, given all the others.

        >>> print(Gaussian([0, 0, 0], sd=1, corr=0.5).partial_corr[0].round(3))
        [1.    0.333 0.333]
        """
        root = exponential.precision_root(self._belief, "partial correlations")
        return self._result(information.corr(arrays.gram(root.mT), sign=-1), 2)

    @cached
    def rank(self) -> Any:
        """The number of directions in which the Gaussian varies, flat ones included.

        >>> Gaussian([0, 0], cov=[[1, 2], [2, 4]]).rank
        1
        """
        rank, like = information.rank(self._belief), self._belief.mean
        if not self.batch_shape and (isinstance(rank, int) or known_any(rank >= 0)):
            return int(to_numpy(rank))
        ranks = rank + arrays.zeros(self.batch_shape, like)
        return self._result(arrays.cast(ranks, arrays.arange(0, like)), 0)

    def __getitem__(self, key: Any) -> "Gaussian":
        """The marginal of a list of variables, or of one as a scalar Gaussian."""
        index = labelled.locate_once(self._names, key)
        part = marginal(self._belief, index)
        return Gaussian._from_belief(part, self._labels(index), is_label(key))

    # Adding knowledge

    def given(self, facts: Any = None, /, **keywords: Any) -> "Posterior":
        """The other variables, once these are known exactly. Arrays of values give a batch.

        A NaN is not a fact, so its variable stays in the result. So does one that is given a range.

        >>> g = Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
        >>> g.given(height=190)
        Posterior of 1 variable
        variable   mean    sd
        weight    84.40  9.60
        """
        facts = evidence.merge_facts(facts, keywords)
        if (constraint := evidence.first_constraint(facts)) is not None:
            return constraint.condition(self, dict(facts))  # type: ignore[no-any-return]
        update, rest = evidence.given(self._belief, self._names, facts)
        return Posterior._after(update, self._labels(rest), False)

    def observe(
        self, y: Any, through: Any = None, *, cov: Any = None, sd: Any = None, corr: Any = None
    ) -> "Posterior":
        """All the variables, after a reading ``y = through @ x + noise``.

        ``through`` is a matrix, names, a mapping of weights, or a mapping from the name of each
        reading to its weights. Without it, ``y`` is a mapping by name or reads every variable.
        The noise has ``cov`` or ``sd``, and ``sd=0`` is exact.

        >>> g = Gaussian({"a": 0, "b": 0}, sd=1)
        >>> print(g.observe(3, through={"a": 1, "b": 1}, sd=1).mean)
        [1. 1.]
        """
        belief, names = self._belief, self._names
        reading = evidence.read_reading(names, self._scalar, belief.mean, y, through, cov, sd, corr)
        update = evidence.observe(belief, names, *reading)
        return Posterior._after(update, names, self._scalar)

    def fuse(self, other: "Gaussian") -> "Posterior":
        """The product of two densities, normalised. One may be about just some of the variables.

        ``log_evidence`` is the log of the normaliser, and ``surprise`` says how far they disagree.

        >>> print(Gaussian(0, sd=1).fuse(Gaussian(2, sd=1)).mean.round(9))
        1.0
        """
        pair = self._pair(other, "product of densities")
        if pair.theirs.size > pair.ours.size and not is_unnamed(self._names):
            return other.fuse(self)
        return Posterior._after(*pair.product(), self._scalar)

    # Deriving variables

    def assign(
        self, derived: Mapping[Hashable, Any] | None = None, /, **keywords: Any
    ) -> "Gaussian":
        """The same variables, and derived ones: each a mapping of weights, or a function.

        A function is propagated by sigma points. A name that is in use is replaced.

        >>> print(Gaussian({"a": 5, "b": 3}, sd=[4, 3]).assign(gap={"a": 1, "b": -1})["gap"].sd)
        5.0
        """
        belief, names, rules = self._belief, self._names, [*(derived or {}).items()]
        for name, rule in [*rules, *keywords.items()]:
            belief, names = affine.assign(belief, names, name, rule)
        return Gaussian._from_belief(belief, names, self._scalar and not (rules or keywords))

    def add_independent(self, other: "Gaussian") -> "Gaussian":
        """The sum of this vector and an independent one: means add, and so do covariances.

        A few factors plus independent noise stay in that form, at O(d k) memory.

        >>> print(Gaussian(1, sd=3).add_independent(Gaussian(2, sd=4)).sd)
        5.0
        """
        pair = self._pair(other, "sum")
        return Gaussian._from_belief(beliefs.add(*pair.aligned()), pair.names(), self._scalar)

    def regression(self, y: Any, on: Any) -> Line:
        """The line that the mean of ``y`` follows as the variables ``on`` vary.

        ``slopes`` has a row for each of ``y`` and a column for each of ``on``; a single name in
        place of a list drops that axis.

        >>> g = Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
        >>> print(*(part.round(2) for part in g.regression("weight", on="height")))
        0.72 -52.4 92.16
        """
        slopes, residual = affine.regress(self._belief, self._names, y, on)
        rest = Gaussian._from_belief(residual, scalar=is_label(y))
        slopes = slopes[..., 0, :] if is_label(y) else slopes
        return Line(slopes[..., 0][()] if is_label(on) else slopes, rest.mean, rest.cov)

    # Scoring, filling and drawing points

    def logpdf(self, x: Any) -> Array:
        """The log density at each point of ``x``, of shape ``(..., d)``.

        A singular density is taken on its support, and is ``-inf`` off it. A NaN is not observed:
        the density is that of the point's other cells.

        >>> g = Gaussian([0, 0], cov=[[1, 2], [2, 4]])
        >>> print(g.logpdf([[1, 2], [3, 1], [1, np.nan]]).round(3))
        [-2.224   -inf -1.419]
        """
        return self._score(x, log_density=True)

    def mahalanobis(self, x: Any) -> Array:
        """Distance of each point from the mean, in standard deviations.

        This is ``sqrt((x - mean)ᵀ cov⁻¹ (x - mean))``, for ``x`` of shape ``(..., d)``.
        It is infinite off the support.

        >>> print(Gaussian([1, 2], cov=[[2, 1.2], [1.2, 1]]).mahalanobis([3, 2]).round(3))
        2.673
        """
        return self._score(x, log_density=False)

    def impute(self, x: Any) -> tuple[Any, Any]:
        """``(filled, sd)``: each row's NaNs given the rest of that row. Seen cells have sd zero.

        >>> Gaussian([70, 170], sd=[12, 10], corr=0.6).impute([np.nan, 190])
        (array([ 84.4, 190. ]), array([9.6, 0. ]))
        """
        if self._evaluator.has_solver and not library(x) and frames.is_frame(x):
            columns = frames.Columns(x, frames.match(x, self._names))
            filled, sd = self._evaluator.fill_columns(self._belief, columns)
            return filled.table(), sd.table()
        rows = self._points(x)
        filled, sd = self._evaluator.fill(self._belief.promote(rows), rows)
        return self._like(x, filled), self._like(x, sd)

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> Array:
        """``n`` draws, of shape ``(n, ..., d)``; without ``n``, one draw of shape ``(..., d)``.

        ``rng`` is a seed, or a generator or key of the array library. A draw is a linear
        function of standard normal numbers, so gradients pass through it.

        >>> Gaussian([70, 170], sd=[12, 10], corr=0.6).sample(3, rng=0).shape
        (3, 2)
        """
        return self._unpack(self._sampler.sample(self._proper("sample"), n, rng))

    def colorize(self, z: Any) -> Array:
        """``mean + L z``, a draw if ``z`` is standard normal. ``L`` is the Cholesky factor.

        Near a singular covariance, where that factor jumps about, ``L`` is a steadier square root.
        For low rank plus diagonal it is a square root of that same form.

        >>> print(Gaussian([70, 170], sd=[12, 10], corr=0.6).colorize([1, 1]))
        [ 82. 184.]
        """
        belief = self._proper("colorize")
        return self._unpack(self._sampler.colorize(belief, self._points(z, "z")))

    def whiten(self, x: Any) -> Array:
        """The shortest ``z`` with ``colorize(z) = x``. Its length is the Mahalanobis distance.

        >>> print(Gaussian([70, 170], sd=[12, 10], corr=0.6).whiten([82, 184]))
        [1. 1.]
        """
        points = self._points(x)
        return self._unpack(self._sampler.whiten(self._proper("whiten").promote(points), points))

    # Regions

    def prob(self, lower: Any = None, upper: Any = None, *, rtol: float = 1e-3) -> "Probability":
        """The probability that ``lower <= x <= upper``: its ``value``, ``log`` and ``error``.

        A bound is a number, an array ``(..., d)`` with infinities, or a mapping that may leave
        variables out. The relative error is below 1e-8 where at most two bounded variables are
        correlated with each other, and otherwise below ``rtol``. Every call gives the same answer.

        >>> g = Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
        >>> print(g.prob(lower={"height": 180}, upper={"weight": 70}).value.round(6))
        0.021963
        """
        from covary.distributions.box.probability import of_box, read_box

        return of_box(self._belief, self._names, *read_box(self, lower, upper), rtol)

    def principal_axes(self, count: int | None = None) -> ellipsoids.PrincipalAxes:
        """The directions in which the variables vary independently, largest variance first.

        Of a fitted Gaussian this is PCA. It depends on units: ``g / g.sd`` removes them. ``count``
        keeps the first axes only. For low rank plus diagonal over more than 2,000 variables, it
        defaults to the number of factors.

        >>> axes = Gaussian([0, 0], cov=[[5, -2], [-2, 2]]).principal_axes()
        >>> print(axes.variances.round(3), axes.directions[0].round(3))
        [6. 1.] [ 0.894 -0.447]
        """
        return ellipsoids.PrincipalAxes.of(self._proper("principal axis"), self.names, count)

    def ellipsoid(
        self, mass: float | None = None, *, radius: float | None = None
    ) -> ellipsoids.Ellipsoid:
        """The smallest region that holds probability ``mass`` (0.95), or reaches ``radius`` sds.

        >>> print(Gaussian([0, 0, 0], sd=1).ellipsoid(0.95).contains([[1, 1, 1], [2, 2, 2]]))
        [ True False]
        """
        self._proper("ellipsoid")
        return ellipsoids.Ellipsoid.of(self, mass, radius)

    def ellipse(
        self, mass: float | None = None, *, radius: float | None = None
    ) -> ellipsoids.Ellipsoid:
        """The ellipsoid of two variables, which has an ``angle`` too.

        >>> print(Gaussian([0, 0], sd=[3, 1]).ellipse(0.95).semi_axes.round(3))
        [7.343 2.448]
        """
        if len(self._names) != 2:
            raise CovaryError(
                f"An ellipse needs 2 variables, not {len(self._names)}. Select two with "
                "g[[a, b]], or use g.ellipsoid() for all of them."
            )
        return self.ellipsoid(mass, radius=radius)

    # Information, and the exponential family

    def entropy(self) -> Array:
        """The differential entropy in nats. A singular one is taken on the support.

        >>> print(Gaussian(0, sd=1).entropy().round(4))
        1.4189
        """
        return self._result(information.entropy(self._proper("entropy")), 0)

    def kl(self, other: "Gaussian") -> Array:
        """The Kullback-Leibler divergence KL(self ‖ other): infinite unless the supports agree.

        >>> print(Gaussian(1, sd=1).kl(Gaussian(0, sd=1)))
        0.5
        """
        return arrays.plain(information.kl(*self._pair(other, "KL divergence").proper()))

    def wasserstein(self, other: "Gaussian") -> Array:
        """The 2-Wasserstein distance, not squared, in the units of the variables.

        >>> print(Gaussian(0, sd=1).wasserstein(Gaussian(3, sd=5)))
        5.0
        """
        pair = self._pair(other, "Wasserstein distance")
        return arrays.plain(information.wasserstein(*pair.proper()))

    def mutual_information(self, a: Any, b: Any) -> Array:
        """What the variables ``a`` tell about ``b``, in nats: infinite if they fix some of it.

        >>> print(Gaussian([0, 0], sd=1, corr=0.6).mutual_information(0, 1).round(4))
        0.2231
        """
        first, second = affine.two_marginals(self._belief, self._names, a, b, "mutual information")
        shared = information.mutual_information(first.factor, second.factor, first.eps)
        return self._result(shared, 0)

    @property
    def natural(self) -> Natural:
        """The natural parameters ``(eta1, eta2)``, which add when densities multiply.

        >>> print(*Gaussian(3, sd=2).natural)
        0.75 -0.125
        """
        root = exponential.precision_root(self._belief, "natural parameters")
        eta1 = arrays.apply(root.mT, arrays.apply(root, self._belief.mean))
        return Natural(self._result(eta1, 1), self._result(arrays.gram(root.mT) / -2, 2))

    def log_partition(self) -> Array:
        """``meanᵀ cov⁻¹ mean / 2 + log det cov / 2``, for the base measure ``(2π)^(-d/2)``.

        >>> print(Gaussian(2, sd=1).log_partition())
        2.0
        """
        belief = self._proper("log partition")
        white = arrays.apply(exponential.precision_root(self._belief, "log partition"), belief.mean)
        return self._result(arrays.squares(white) / 2 + belief.triangle.log_determinant(), 0)

    def sufficient_statistics(self, x: Any) -> Statistics:
        """``(x, x xᵀ)`` for each point: the log density is linear in them.

        >>> print(*Gaussian(0, sd=1).sufficient_statistics(3))
        3.0 9.0
        """
        x = self._points(x)
        if self._scalar:
            return Statistics(x[..., 0], x[..., 0] ** 2)
        return Statistics(x + 0, x[..., None] * x[..., None, :])

    def expected_statistics(self) -> Statistics:
        """``(mean, cov + mean meanᵀ)``, which is the gradient of the log partition.

        >>> print(*Gaussian(3, sd=2).expected_statistics())
        3.0 13.0
        """
        self._proper("expectation")
        return Statistics(self.mean, self.cov + self.sufficient_statistics(self.mean).second)

    # Copying

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A Gaussian is immutable, so {name} cannot be set. Make a new one.")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_belief, (self._belief, self._names, self._scalar)

    # Internals

    def _hold(self, belief: Belief, names: Names, scalar: bool) -> None:
        state = self.__dict__
        state["_belief"], state["_names"], state["_scalar"] = belief, names, scalar
        if type(belief.mean) is not np.ndarray and library(belief.mean) == "jax":
            pytree.register(self.__class__)

    @classmethod
    def _from_belief(cls, belief: Belief, names: Names | None = None, scalar: bool = False) -> Self:
        """Wrap a belief that is already valid, without copying it."""
        self = object.__new__(cls)
        self._hold(belief, range(belief.size) if names is None else names, scalar)
        return self

    def _with(self, belief: Belief) -> "Gaussian":
        """A plain Gaussian of the same variables."""
        return Gaussian._from_belief(belief, self._names, self._scalar)

    def _holding(self, belief: Belief, function: ArrayMap = lambda array, _: array) -> Self:
        """The same kind of Gaussian with this belief, and ``function`` of any further arrays."""
        return self._from_belief(belief, self._names, self._scalar)

    def _map(self, function: ArrayMap) -> Self:
        """The Gaussian with ``function`` applied to each of its arrays."""
        return self._holding(self._belief.map(function), function)

    def _pick(self, index: Any) -> Self:
        return self._map(lambda array, core: arrays.pick(array, core, self.batch_shape, index))

    @cached
    def _evaluator(self) -> Evaluator:
        return Evaluator(self._belief, self._names)

    @cached
    def _sampler(self) -> Sampler:
        return Sampler(self._belief)

    def _readable(self) -> Belief:
        """The belief whose parameters are about to be read. A subclass may refuse."""
        return self._belief

    def _proper(self, task: str) -> Belief:
        belief = self._belief
        return belief if belief.flat is None else flat.proper(belief, self._names, task)

    def _shifted(self, belief: Belief, by: Array) -> "Gaussian":
        return self._with(beliefs.shift(belief, by))

    def _scaled(self, belief: Belief, by: Array) -> "Gaussian":
        return self._with(beliefs.scale(belief, by))

    def _mapped(self, matrix: Array, scalar: bool) -> "Gaussian":
        return Gaussian._from_belief(affine.transform(self._belief, matrix), None, scalar)

    def _as_vector(self) -> "Gaussian":
        return Gaussian._from_belief(self._belief, self._names) if self._scalar else self

    def _display(self) -> tuple[str, list[list[str]]]:
        (title, rows), size = super()._display(), len(self._names)
        if rows and size <= 500 and self.rank < size:
            title += f", singular with rank {self.rank}"
        if rows and 1 < size <= 8 and not isinstance(self._belief.covariance, Diagonal):
            rows[0] += ["corr", *[""] * (size - 1)]
            for row, correlations in zip(rows[1:], to_numpy(self.corr), strict=True):
                row += [f"{value:z.2f}" for value in correlations]
        return title, rows

    def _result(self, array: Array, core: int) -> Array:
        """A parameter with ``core`` axes as users see it: over the whole batch, and read-only."""
        batch = self.batch_shape
        if type(array) is np.ndarray and array.shape[: array.ndim - core] == batch:
            array = array.view()  # as below, in a tenth of the time
            array.setflags(write=False)
        else:
            array = arrays.over_batch(array, core, batch)
            array = array.clone() if library(array) == "torch" else array
        if self._scalar and core:
            array = array[(..., *[0] * core)]
        return array if array.ndim else arrays.plain(array)

    def _quantile(self, levels: np.ndarray) -> Array:
        mean, sd = self.mean, self.sd
        xp, scores = namespace(mean), self._scores(levels, mean)
        if known_finite(sd):
            return arrays.plain(mean + scores * sd)
        spread = scores * xp.where(scores == 0, 0.0, sd)  # a flat variable has no median
        return arrays.plain(xp.where(xp.isinf(spread), spread, mean + spread))

    def _scores(self, levels: np.ndarray, mean: Array) -> Array:
        """How many sds from ``mean`` each quantile is, on axes ahead of its own."""
        return arrays.ahead_of(normal_scores(levels), mean)

    def _score(self, x: Any, *, log_density: bool) -> Array:
        table = type(x) is not np.ndarray and frames.is_frame(x) and hasattr(x, "__len__")
        if table and is_large(self._belief, (len(x), len(self._names))):
            columns = frames.Columns(x, frames.match(x, self._names))
            return self._evaluator.score_columns(self._proper("density"), columns, log_density)
        points = self._read_points(x, self._belief.mean)
        return self._evaluator.score(self._proper("density").promote(points), points, log_density)

    def _pair(self, other: Any, task: str) -> Pair:
        if not isinstance(other, Gaussian):
            kind = type(other).__name__
            advice = f" For a sum or a product, put the {kind} first."
            advice *= isinstance(other, GaussianBased)
            raise CovaryError(f"The {task} needs another Gaussian, not {kind}.{advice}")
        return Pair(self, other, task)


class Posterior(Gaussian):
    """A Gaussian after one step of evidence, which also knows how probable that evidence was.

    >>> after = Gaussian(0, sd=3).observe(10, sd=4)
    >>> print(after.mean.round(9), after.surprise.round(9), after.log_evidence.round(3))
    3.6 2.0 -4.528
    """

    _update: Update

    @property
    def log_evidence(self) -> Array:
        """The log density that the evidence had beforehand. A flat variable has density one."""
        return self._result(self._update.log_evidence, 0)

    @property
    def surprise(self) -> Array:
        """The Mahalanobis distance of the evidence from what was expected."""
        return self._result(arrays.root(self._update.squared_surprise), 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._after, (self._update, self._names, self._scalar)

    @classmethod
    def _after(cls, update: Update, names: Names, scalar: bool) -> Self:
        self = cls._from_belief(update.belief, names, scalar)
        vars(self)["_update"] = update
        return self

    def _holding(self, belief: Belief, function: ArrayMap = lambda array, _: array) -> Self:
        evidence = (function(array, 0) for array in self._update[1:])
        return self._after(Update(belief, *evidence), self._names, self._scalar)


def belief_of(gaussian: Gaussian) -> Belief:
    """The arrays behind a Gaussian, for the rest of covary."""
    return gaussian._belief
