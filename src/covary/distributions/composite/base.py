"""Evidence and affine maps, which act alike on a truncated Gaussian and on a mixture."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from covary.algebra import arrays, condition
from covary.algebra import belief as beliefs
from covary.algebra.backend import Array, cached, is_hidden, known_any, namespace, to_numpy
from covary.algebra.belief import Belief, marginal
from covary.algebra.step import Contradiction, Update
from covary.data import labelled
from covary.distributions import notebook
from covary.distributions.composite.bounds import Bounds
from covary.distributions.distribution import Constraint, Distribution
from covary.distributions.gaussian import Gaussian, affine, belief_of, evidence
from covary.distributions.summary import rounded, text_table
from covary.errors import CovaryError
from covary.names import Names, align, is_label, is_unnamed, listing, locate

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability

RTOL = 1e-3  # of the probability of three or more correlated ranges


class Screened(NamedTuple):
    """Evidence that every member of a batch can be conditioned on."""

    values: Array  # where the evidence is impossible, that member's own mean stands in
    log_possible: Array = 0.0  # minus infinity there
    rank: Array | None = None  # the dimension of each member's density, if they may differ


class Composite(Distribution):
    """A batch of beliefs, each perhaps within bounds.

    A bounded variable that a marginal or a map drops still shapes the others. It stays in the
    belief, after those that have names.
    """

    _belief: Belief
    _bounds: Bounds | None
    _log_evidence: Array
    _FIELDS: ClassVar[tuple[str, ...]] = ("belief", "bounds", "names", "scalar", "log_evidence")
    __array_ufunc__ = None  # so that `array @ m` comes here, instead of NumPy looping over m
    __pandas_priority__ = 5000  # and `series * m` too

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
        """The distribution once these facts are known. A variable that is given a range stays."""
        facts, ranges = evidence.merge_facts(facts, keywords), {}
        if evidence.first_constraint(facts) is not None:
            labelled.locate_once(self._names, list(facts))
            ranges = {key: fact for key, fact in facts.items() if isinstance(fact, Constraint)}
            facts = {key: fact for key, fact in facts.items() if key not in ranges}
        index, values = evidence.read_facts(self._names, facts, {}, self._belief.mean)
        known = set(index)
        if known_any(unseen := values != values):
            known -= {index[i] for i in arrays.true_columns(unseen)}
        rest = list(arrays.others(known, self._belief.size))
        if ranges:
            return self._on_host()._given(index, on_host(values), rest, ranges)
        return self._given(index, values, rest, ranges)

    def observe(
        self, y: Any, through: Any = None, *, cov: Any = None, sd: Any = None, corr: Any = None
    ) -> Self:
        """All the variables after a reading ``y = through @ x + noise``, as for a Gaussian."""
        like = self._belief.mean
        reading = evidence.read_reading(self._names, self._scalar, like, y, through, cov, sd, corr)
        return self._observe(*reading)

    def fuse(self, other: Gaussian) -> Self:
        """The normalised product with a Gaussian density over some or all of the variables."""
        theirs = self._other(other, "product of densities")
        if theirs.size < len(self._names) and not is_unnamed(other._names):
            return self._observe(locate(self._names, other._names), theirs)
        return self._observe(list(range(len(self._names))), self._aligned(other))

    def impute(self, x: Any) -> tuple[Any, Any]:
        """``(filled, sd)``: the mean and sd of each row's NaNs, given the rest of that row."""
        rows, everything = self._points(x), list(range(self._belief.size))
        after = self._with(scalar=False)._given(everything[: len(self._names)], rows, everything)
        seen = rows == rows
        filled = namespace(rows).where(seen, arrays.cast(rows, after.mean), after.mean)
        return self._like(x, filled), self._like(x, arrays.keep(~seen, after.sd))

    # Affine maps

    def __rmatmul__(self, matrix: Any) -> Self:
        """``A @ m``. A mapping of weights, or a vector, gives a scalar distribution."""
        weights = evidence.read_coefficients(self._names, matrix, "The matrix", self._belief.mean)
        scalar = weights.ndim == 1
        weights = weights[None, :] if scalar else weights
        return self._transform(weights)._with(names=range(weights.shape[-2]), scalar=scalar)

    def assign(self, derived: Mapping[Hashable, Any] | None = None, /, **keywords: Any) -> Self:
        """The same variables, and derived ones: each a mapping of weights."""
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

    def add_independent(self, other: Gaussian) -> Self:
        """The sum of this vector and an independent Gaussian one."""
        self._other(other, "sum")
        noise, ours = self._aligned(other).map(self._lift), self
        if self._bounds is not None:  # the bounds hold before the sum
            ours = self._transform(np.eye(noise.size))
            noise = beliefs.transform(noise, np.eye(ours._belief.size, noise.size))
        belief = ours._belief.promote(noise.mean)
        return ours._with(belief=beliefs.add(belief, noise.promote(belief.mean)))

    def __add__(self, shift: Any) -> Self:
        return self._shift(self._operand(shift, "shift", 0.0))

    def __sub__(self, shift: Any) -> Self:
        return self._shift(-self._operand(shift, "shift", 0.0))

    def __rsub__(self, shift: Any) -> Self:
        return (-self).__add__(shift)

    def __mul__(self, scale: Any) -> Self:
        return self._scale(self._operand(scale, "scale", 1.0))

    def __truediv__(self, scale: Any) -> Self:
        if known_any((scale := self._operand(scale, "scale", 1.0)) == 0):
            raise CovaryError(f"A {type(self).__name__} cannot be divided by zero.")
        return self._scale(1 / scale)

    def __neg__(self) -> Self:
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise CovaryError(f"A {type(self).__name__} is not an array: take its mean, or a sample.")

    # Printing

    def __repr__(self) -> str:
        title, rows = self._display()
        return f"{title}\n{text_table(rows)}" if rows else title

    def _repr_html_(self) -> str:
        title, rows = self._display()
        return notebook.table(rows, title)

    def _title(self) -> str:
        size = len(self._names)
        return f"{type(self).__name__} of {size} variable{'s' * (size != 1)}"

    def _display(self) -> tuple[str, list[list[str]]]:
        if self.batch_shape or is_hidden(self._belief.mean) or not self._names:
            batch = f", in a batch of shape {self.batch_shape}" * bool(self.batch_shape)
            return f"{self._title()}{batch}: {listing(self._names)}", []
        first = self[list(self._names[:20])] if len(self._names) > 20 else self
        mean, sd = (to_numpy(part).reshape(-1) for part in (first.mean, first.sd))
        rows = [[str(n), *rounded([mean[i], sd[i]], sd[i])] for i, n in enumerate(first._names)]
        more = [["..."] * 3] * (first is not self)
        return self._title(), [["variable", "mean", "sd"], *rows, *more]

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

    def _points(self, x: Any) -> Array:
        return self._read_points(x, self._belief.mean)

    @property
    def _named(self) -> Belief:
        """The belief about the variables that have names, leaving out the bounds."""
        size = len(self._names)
        return self._belief if self._belief.size == size else marginal(self._belief, range(size))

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
        labelled.batch_shape({f"the {type(self).__name__}": self.batch_shape, **shapes})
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
        return self._update(after, update, screened, [*labels, *(ranges or ())])

    def _observe(self, through: Any, reading: Belief) -> Self:
        """``through`` is a matrix, or the positions of the variables that were read."""
        belief, size = self._belief.promote(reading.mean), self._belief.size
        shapes = {f"the {type(self).__name__}": self.batch_shape, "y": reading.batch_shape}
        if direct := isinstance(through, list | range):
            about = self._labels(through)
        else:
            about = () if is_hidden(through) else self._labels(arrays.true_columns(through != 0))
            shapes["through"], belief = tuple(through.shape[:-2]), belief.promote(through)
            through = self._lift(arrays.widen(arrays.cast(through, belief.mean), size), 2)
        labelled.batch_shape(shapes)
        reading = reading.promote(belief.mean).map(self._lift)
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

    def _operand(self, value: Any, what: str, neutral: float) -> Array:
        if isinstance(value, Distribution):
            raise CovaryError(
                "Arithmetic on two distributions is ambiguous. Use add_independent(g) for the sum "
                "with an independent Gaussian, or fuse(g) for the product of their densities."
            )
        zeros = arrays.zeros((*self.batch_shape, len(self._names)), self._belief.mean)
        shaped = Belief(zeros, zeros[..., None])
        return affine.read_operand(shaped, self._names, self._scalar, value, what, neutral)[1]

    def _shift(self, by: Array) -> Self:
        by = self._over_belief(by, 0.0)
        bounds = self._bounds and Bounds(*(side + by for side in self._bounds))
        return self._with(belief=beliefs.shift(self._belief.promote(by), by), bounds=bounds)

    def _scale(self, by: Array) -> Self:
        if self._bounds is not None and not by.all():  # a zero would lose a bounded variable
            return self._transform(arrays.diagonal_matrix(by))
        by = self._over_belief(by, 1.0)
        bounds = self._bounds and Bounds(*np.sort([side * by for side in self._bounds], axis=0))
        return self._with(belief=beliefs.scale(self._belief.promote(by), by), bounds=bounds)

    def _over_belief(self, values: Array, neutral: float) -> Array:
        """A number for each named variable, with ``neutral`` for the belief's others."""
        return self._lift(
            arrays.scatter(values, range(len(self._names)), self._belief.size, neutral), 1
        )

    def _transform(self, matrix: Array) -> Self:
        """The belief about ``matrix @ x`` and the bounded variables. The caller sets the names."""
        shapes = {f"the {type(self).__name__}": self.batch_shape, "the matrix": matrix.shape[:-2]}
        labelled.batch_shape(shapes)
        matrix, bounds, size = self._lift(matrix, 2), self._bounds, self._belief.size
        if bounds is not None:
            count, kept = matrix.shape[-2], self._bounded
            selection = arrays.selection(kept, size, matrix)
            matrix = arrays.join([arrays.widen(matrix, size), selection], -2)
            places = range(count, count + len(kept))
            bounds = Bounds.open(places.stop).narrowed(places, *bounds.take(kept))
        return self._with(belief=affine.transform(self._belief, matrix), bounds=bounds)

    def _other(self, other: Any, task: str) -> Belief:
        if not isinstance(other, Gaussian):
            raise CovaryError(f"The {task} needs a Gaussian, not {type(other).__name__}.")
        theirs = belief_of(other)
        arrays.check_together(self._belief.mean, theirs.mean, "the Gaussian")
        shapes = {f"the {type(self).__name__}": self.batch_shape, "the Gaussian": other.batch_shape}
        labelled.batch_shape(shapes)
        return theirs

    def _aligned(self, other: Gaussian) -> Belief:
        """A Gaussian's belief, with its variables in our order."""
        if self._scalar and other._scalar:
            return belief_of(other)
        order = align(self._names, other._names, "The Gaussian")
        return belief_of(other) if order is None else marginal(belief_of(other), order)


def on_host(array: Array) -> np.ndarray:
    return to_numpy(array).astype(float, copy=False)
