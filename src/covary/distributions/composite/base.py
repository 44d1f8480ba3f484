"""Evidence and affine maps, which act alike on a truncated Gaussian and on a mixture."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from covary.algebra import arrays, condition, conversion
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array, cached, is_hidden, known_any, namespace, on_host
from covary.algebra.belief import Belief, marginal
from covary.algebra.step import Contradiction, Update
from covary.data import labelled
from covary.distributions.composite.bounds import Bounds
from covary.distributions.distribution import Constraint
from covary.distributions.gaussian import Gaussian, affine, evidence
from covary.distributions.gaussian.base import GaussianBased
from covary.errors import CovaryError
from covary.names import Names, is_label, is_unnamed, listing, locate

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability

RTOL = 1e-3  # of the probability of three or more correlated ranges


class Screened(NamedTuple):
    """Evidence that every member of a batch can be conditioned on."""

    values: Array  # where the evidence is impossible, that member's own mean stands in
    log_possible: Array = 0.0  # minus infinity there
    rank: Array | None = None  # the dimension of each member's density, if they may differ


class Composite(GaussianBased[Any]):
    """A batch of beliefs, each perhaps within bounds.

    A bounded variable that a marginal or a map drops still shapes the others. It stays in the
    belief, after those that have names.
    """

    _bounds: Bounds | None
    _log_evidence: Array
    _FIELDS: ClassVar[tuple[str, ...]] = ("belief", "bounds", "names", "scalar", "log_evidence")

    @property
    @abstractmethod
    def _moments(self) -> Gaussian:
        """The Gaussian with the same mean and covariance."""

    @abstractmethod
    def _weighed(self, log_likelihood: Array, rank: Array | None) -> Self:
        """This distribution, just conditioned, with each member's likelihood taken in."""

    def _lift(self, array: Array, core: int) -> Array:
        """An argument with ``core`` axes of its own, ready to broadcast against the belief."""
        return array

    def _screen(self, predicted: Belief, values: Array) -> Screened:
        """Evidence on variables with this belief, as it can be conditioned on."""
        return Screened(values)

    # Reading it

    @property
    def mean(self) -> Array:
        """The mean, of shape ``(..., d)``."""
        return self._moments.mean

    @property
    def sd(self) -> Array:
        """The standard deviations, of shape ``(..., d)``."""
        return self._moments.sd

    @property
    def cov(self) -> Array:
        """The covariance, of shape ``(..., d, d)``. Of a scalar distribution, the variance."""
        return self._moments.cov

    @property
    def corr(self) -> Array:
        """The correlations, of shape ``(..., d, d)``."""
        return self._moments.corr

    @property
    def log_evidence(self) -> Array:
        """The log density that the last evidence had beforehand: of ranges, the log probability."""
        return arrays.plain(self._log_evidence + arrays.zeros(self.batch_shape, self._belief.mean))

    def __getitem__(self, key: Any) -> Self:
        """The marginal of a list of variables, or of one as a scalar distribution."""
        index = labelled.locate_once(self._names, key)
        kept = [*index, *(i for i in self._bounded if i not in index)]
        return self._with(
            belief=marginal(self._belief, kept),
            bounds=self._bounds and self._bounds.take(kept),
            names=self._labels(index),
            scalar=is_label(key),
        )

    # Adding knowledge

    def given(self, facts: Any = None, /, **keywords: Any) -> Self:
        """The distribution once these facts are known. A variable that is given a range stays.

        >>> from covary import Mixture, above
        >>> either = Mixture(Gaussian([[0, 0], [4, 2]], sd=1, names=["x", "y"]))
        >>> print(either.given(x=above(2), y=1).weights.round(3))
        [0.023 0.977]
        """
        facts, ranges = evidence.merge_facts(facts, keywords), {}
        if evidence.first_constraint(facts) is not None:
            labelled.locate_once(self._names, list(facts))
            ranges = {key: fact for key, fact in facts.items() if isinstance(fact, Constraint)}
            facts = {key: fact for key, fact in facts.items() if key not in ranges}
        index, values = evidence.read_facts(self._names, facts, {}, self._belief.mean)
        rest = list(evidence.left_open(index, values, self._belief.size))
        if ranges:
            return self._on_host()._given(index, on_host(values), rest, ranges)
        return self._given(index, values, rest, ranges)

    def observe(
        self, y: Any, through: Any = None, *, cov: Any = None, sd: Any = None, corr: Any = None
    ) -> Self:
        """All the variables after a reading ``y = through @ x + noise``, as for a Gaussian.

        >>> from covary import Mixture
        >>> either = Mixture([Gaussian(-1, sd=1), Gaussian(1, sd=1)])
        >>> print(either.observe(1, sd=1).weights.round(3))
        [0.269 0.731]
        """
        like = self._belief.mean
        arguments = y, through, cov, sd, corr
        through, reading = evidence.read_reading(self._names, self._scalar, like, *arguments)
        shapes = {} if isinstance(through, Sequence) else {"through": through.shape[:-2]}
        self._check_batch({"y": reading.batch_shape, **shapes})
        return self._observe(through, reading.map(self._lift))

    def fuse(self, other: GaussianBased[Any]) -> Self:
        """The normalised product with another density, over some or all of the variables.

        >>> from covary import Mixture
        >>> either = Mixture([Gaussian(-1, sd=1), Gaussian(1, sd=1)])
        >>> print(either.fuse(Gaussian(1, sd=1)).weights.round(3))
        [0.269 0.731]
        """
        ours, theirs = self._beside(other, "product of densities")
        if theirs.size < len(self._names) and not is_unnamed(other._names):
            return ours._observe(locate(self._names, other._names), theirs)
        return ours._observe(list(range(len(self._names))), self._in_our_order(other, theirs))

    def impute(self, x: Any) -> tuple[Any, Any]:
        """``(filled, sd)``: the mean and sd of each row's NaNs, given the rest of that row.

        >>> from covary import above
        >>> known = Gaussian({"x": 0, "y": 0}, sd=1).given(x=above(0))
        >>> print(np.round(known.impute([np.nan, 1]), 3))
        [[0.798 1.   ]
         [0.603 0.   ]]
        """
        rows, everything = self._points(x), list(range(self._belief.size))
        after = self._as_vector()._given(everything[: len(self._names)], rows, everything)
        seen = rows == rows
        filled = namespace(rows).where(seen, arrays.cast(rows, after.mean), after.mean)
        return self._like(x, filled), self._like(x, arrays.keep(~seen, after.sd))

    # Deriving variables

    def assign(self, derived: Mapping[Hashable, Any] | None = None, /, **keywords: Any) -> Self:
        """The same variables, and derived ones: each a mapping of weights.

        >>> from covary import Mixture
        >>> either = Mixture(Gaussian([[0, 0], [4, 2]], sd=1, names=["x", "y"]))
        >>> print(either.assign(gap={"x": 1, "y": -1}).mean)
        [2. 1. 1.]
        """
        result = self
        for name, rule in [*(derived or {}).items(), *keywords.items()]:
            if callable(rule):
                raise CovaryError(
                    f"{name!r} is a function, and a {type(self).__name__} has a closed form only "
                    "for weighted sums. Apply the function to the draws of sample(n)."
                )
            names, like = result._names, result._belief.mean
            weights = evidence.read_coefficients(names, rule, repr(name), like)
            rows = arrays.join([arrays.eye(len(names), weights), weights[..., None, :]], -2)
            labels = names if name in names else (*names, name)
            order = [len(names) if label == name else i for i, label in enumerate(labels)]
            result = result._transform(arrays.take(rows, order, -2))
            result = result._with(names=labels, scalar=False)
        return result

    def add_independent(self, other: GaussianBased[Any]) -> Self:
        """The sum of this vector and an independent one.

        >>> from covary import Mixture
        >>> coin = Mixture([Gaussian(0, sd=0), Gaussian(1, sd=0)])
        >>> print(coin.add_independent(coin).components.mean)
        [0. 1. 1. 2.]
        """
        ours, noise = self._beside(other, "sum")
        noise = self._in_our_order(other, noise)
        if self._bounds is not None:  # the bounds hold before the sum
            ours = ours._transform(np.eye(noise.size))
            noise = beliefs.transform(noise, np.eye(ours._belief.size, noise.size))
        belief = ours._belief.promote(noise.mean)
        return ours._with(belief=beliefs.add(belief, noise.promote(belief.mean)))

    # Internals

    @classmethod
    def _of(cls, **fields: Any) -> Self:
        self = object.__new__(cls)
        vars(self).update({f"_{name}": fields[name] for name in cls._FIELDS})
        return self

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, f"_{name}") for name in self._FIELDS}

    def _with(self, **changes: Any) -> Self:
        return self._of(**self._fields() | changes)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self._with())  # without what is cached

    def _on_host(self) -> Self:
        """The distribution in NumPy, which is all that the integrals over ranges take."""
        return self._with(belief=self._belief.map(lambda array, _: on_host(array)))

    def _as_vector(self) -> Self:
        return self._with(scalar=False)

    @cached
    def _bounded(self) -> list[int]:
        return [] if self._bounds is None else self._bounds.bounded()

    @cached
    def _mass(self) -> "Probability":
        """The probability that each member gives to its bounds."""
        return self._probability(self._belief, self._bounds or Bounds.open(self._belief.size))

    def _probability(self, belief: Belief, bounds: Bounds, rtol: float = RTOL) -> "Probability":
        from covary.distributions.box.probability import of_box

        return of_box(belief, (*self._names, *range(belief.size)), *bounds, rtol)

    def _given(self, index: list[int], values: Array, rest: list[int], ranges: Any = None) -> Self:
        """The variables ``rest``, given these values of those at ``index``, and some ranges."""
        labels, shapes = self._labels(index), {"the facts": tuple(values.shape[:-1])}
        shapes |= {f"the range of {key!r}": ranges[key].low.shape for key in ranges or ()}
        self._check_batch(shapes)
        evidence.refuse_infinite(values, labels)
        belief = self._belief.promote(values)
        bounds = self._bounds or (Bounds.open(belief.size) if ranges else None)
        values = self._lift(arrays.cast(values, belief.mean), 1)
        update, screened = Update(belief, 0.0, 0.0), Screened(values)
        if index:
            screened = self._screen(marginal(belief, index), values)
            try:
                update = condition.condition(belief, index, screened.values, rest)
            except Contradiction as clash:
                raise evidence.explain(clash, labels, values) from None
        if bounds is not None:
            for key, each in (ranges or {}).items():
                sides = (self._lift(side[..., None], 1) for side in (each.low, each.high))
                bounds = bounds.narrowed(locate(self._names, [key]), *sides)
            inside = bounds.take(index).log_indicator(values)
            screened = screened._replace(log_possible=screened.log_possible + inside)
            bounds = bounds.take(rest)
        names = self._labels(i for i in rest if i < len(self._names))
        after = self._with(names=names, scalar=self._scalar and not index, bounds=bounds)
        seen = [] if is_hidden(values) else arrays.true_columns(values == values)
        about = [*(labels[i] for i in seen), *(ranges or ())]
        return self._update(after, update, screened, about)

    def _observe(self, through: Any, reading: Belief) -> Self:
        """``through`` is a matrix, or the positions of variables. ``reading`` is already lifted."""
        belief, size = self._belief.promote(reading.mean), self._belief.size
        if direct := isinstance(through, list | range):
            about = self._labels(through)
        else:
            about = () if is_hidden(through) else self._labels(arrays.true_columns(through != 0))
            belief = belief.promote(through)
            through = self._lift(arrays.widen(arrays.cast(through, belief.mean), size), 2)
        reading = reading.promote(belief.mean)
        screened = Screened(reading.mean)
        if reading.flat is None and reading.triangle.live is not None:  # else nothing is impossible
            noise = reading.replace(mean=arrays.zeros((reading.size,), belief.mean))
            matrix = arrays.selection(through, size, belief.mean) if direct else through
            predicted = beliefs.add(beliefs.transform(belief, matrix), noise)
            screened = self._screen(predicted, reading.mean)
        reading = reading.replace(mean=screened.values)
        update = evidence.observe(belief, self._names, through, reading)
        return self._update(self, update, screened, about)

    def _update(self, after: Self, update: Update, screened: Screened, about: Any) -> Self:
        """Bayes' rule: ``after``, with the conditioned belief and the evidence for each member."""
        log_likelihood, bounds = update.log_evidence + screened.log_possible, after._bounds
        if bounds is not None:
            log_mass = after._probability(update.belief, bounds).log
            log_likelihood = log_likelihood + log_mass - self._mass.log
            if (empty := np.isneginf(log_mass)).any():  # such members need moments, but no weight
                bounds = bounds.opened(empty[..., None])
        after = after._with(belief=update.belief, bounds=bounds)
        after = after._weighed(log_likelihood, screened.rank)
        if known_any(impossible := after._log_evidence == -np.inf):
            raise CovaryError(after._refusal(arrays.first_true(impossible), about))
        return after

    def _refusal(self, where: tuple[int, ...], about: Names, scope: str = "") -> str:
        row = f" in row {', '.join(map(str, where))}" if where else ""
        if self._bounds is not None:
            return (
                f"The facts about {listing(about)} leave a range with no probability{scope}{row}: "
                "it excludes an exact value, another range, or all that the variables can be. "
                "Check the range and its units."
            )
        return (
            f"The facts about {listing(about)} are impossible{scope}{row}: they contradict a "
            "constant or an exact relation. If they are measurements, use observe(..., sd=...)."
        )

    def _shifted(self, belief: Belief, by: Array) -> Self:
        by = self._over_belief(by, 0.0)
        bounds = self._bounds and Bounds(*(side + by for side in self._bounds))
        return self._with(belief=beliefs.shift(belief, by), bounds=bounds)

    def _scaled(self, belief: Belief, by: Array) -> Self:
        if self._bounds is not None and not by.all():  # a zero would lose a bounded variable
            return self._transform(arrays.diagonal_matrix(by))
        by = self._over_belief(by, 1.0)
        bounds = self._bounds and Bounds(*np.sort([side * by for side in self._bounds], axis=0))
        return self._with(belief=beliefs.scale(belief, by), bounds=bounds)

    def _mapped(self, matrix: Array, scalar: bool) -> Self:
        return self._transform(matrix)._with(names=range(matrix.shape[-2]), scalar=scalar)

    def _over_belief(self, values: Array, neutral: float) -> Array:
        """A number for each named variable, with ``neutral`` for the belief's others."""
        return self._lift(
            arrays.scatter(values, range(len(self._names)), self._belief.size, neutral), 1
        )

    def _transform(self, matrix: Array) -> Self:
        """The belief about ``matrix @ x`` and the bounded variables. The caller sets the names."""
        self._check_batch({"the matrix": matrix.shape[:-2]})
        matrix, bounds, size = self._lift(matrix, 2), self._bounds, self._belief.size
        if bounds is not None:
            count, kept = matrix.shape[-2], self._bounded
            selection = arrays.selection(kept, size, matrix)
            matrix = arrays.join([arrays.widen(matrix, size), selection], -2)
            places = range(count, count + len(kept))
            bounds = Bounds.open(places.stop).narrowed(places, *bounds.take(kept))
        return self._with(belief=affine.transform(self._belief, matrix), bounds=bounds)

    def _beside(self, other: Any, task: str) -> tuple[Self, Belief]:
        """This distribution, and another's belief in a batch that lines up with its members."""
        if not isinstance(other, Gaussian):
            raise CovaryError(
                f"The {task} needs a Gaussian, not {type(other).__name__}. Two mixtures have one "
                "too, unless the second was given a range."
            )
        self._check_other(other)
        return self, other._belief.map(self._lift)

    def _check_other(self, other: GaussianBased[Any]) -> None:
        conversion.check_together(self._belief.mean, other._belief.mean, "the other distribution")
        self._check_batch({"the other": other.batch_shape})
