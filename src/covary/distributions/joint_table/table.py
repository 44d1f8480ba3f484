"""A discrete joint distribution, with the verbs of a Gaussian."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from covary.algebra import arrays, tolerances
from covary.data.labelled import locate_once
from covary.distributions.distribution import read_levels
from covary.distributions.gaussian.evidence import merge_facts
from covary.distributions.joint_table import outcomes as stating
from covary.distributions.joint_table import printing, quantities
from covary.distributions.joint_table.outcomes import Outcomes
from covary.errors import CovaryError
from covary.names import as_list, is_label, listing


class JointTable:
    """The probability of each combination of outcomes of some named variables. It is immutable.

    ``probabilities`` has an axis for each variable, and ``variables`` maps their names to their
    outcomes, or just lists the names. A pandas object, or a mapping from tuples of outcomes,
    brings its own outcomes. A table has at most 50 million cells.

    >>> JointTable([[0.4, 0.1], [0.2, 0.3]], {"sky": ["clear", "grey"], "coat": ["off", "on"]})
    sky \\ coat  off   on  total
    clear       0.4  0.1    0.5
    grey        0.2  0.3    0.5
    total       0.6  0.4      1
    """

    __slots__ = ("_cells", "_notes", "_outcomes", "_scalar")
    __iter__ = None

    def __init__(self, probabilities: Any, variables: Any = None) -> None:
        cells, outcomes = stating.read_cells(probabilities, variables, "probabilities")
        if abs((total := cells.sum(dtype=float)) - 1) > tolerances.support(arrays.epsilon(cells)):
            raise CovaryError(
                f"The probabilities sum to {total:.10g}, not 1. For counts, weights or rounded "
                "figures, JointTable.from_counts divides by the total."
            )
        self._hold(cells, outcomes)

    @classmethod
    def from_counts(cls, counts: Any, variables: Any = None) -> Self:
        """The table whose probabilities are in proportion to ``counts``.

        >>> print(JointTable.from_counts([3, 1], {"sky": ["clear", "grey"]}).probabilities)
        [0.75 0.25]
        """
        return object.__new__(cls)._hold(*stating.read_cells(counts, variables, "counts"))

    @classmethod
    def from_table(cls, table: Any, columns: Any = None, *, weights: Hashable = None) -> Self:
        """The share of rows with each combination of values. ``weights`` names a count column.

        >>> print(JointTable.from_table({"sky": ["grey", "clear", "grey", "grey"]}).probabilities)
        [0.25 0.75]
        """
        from covary.distributions.joint_table.counting import tally

        return object.__new__(cls)._hold(*tally(table, columns, weights))

    def _hold(
        self, cells: Any, outcomes: Outcomes, notes: tuple[str, ...] = (), scalar: bool = False
    ) -> Self:
        if not 0 < (total := cells.sum(dtype=float)) < np.inf:
            raise CovaryError(f"The counts sum to {total:g}, so they give no probabilities.")
        self._cells = np.asarray(np.divide(cells, total, dtype=float))
        self._cells.flags.writeable = False
        self._outcomes, self._notes, self._scalar = outcomes, notes, scalar
        return self

    @property
    def probabilities(self) -> np.ndarray:
        """The cells, with an axis for each variable."""
        return self._cells

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(self._outcomes)

    @property
    def outcomes(self) -> Outcomes:
        """Each variable's outcomes, in the order of its axis."""
        return dict(self._outcomes)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._notes

    def __contains__(self, name: Hashable) -> bool:
        return name in self._outcomes

    def __getitem__(self, key: Any) -> "JointTable":
        """The marginal of one variable, or of a list of them."""
        axes = locate_once(self.names, key)
        cells = self._sum_to(axes).transpose([*axes, *self._others(axes)])
        shape = [self._cells.shape[axis] for axis in axes]
        return self._over(axes, cells.reshape(shape), is_label(key))

    def given(self, facts: Any = None, /, **keywords: Any) -> "JointTable":
        """The other variables, once these are known. A list means one of those outcomes.

        A variable that is given a list, or NaN or None for not observed, stays in the result.

        >>> print(JointTable([[0.4, 0.1], [0.2, 0.3]], ["a", "b"]).given(a=0).probabilities)
        [0.8 0.2]
        """
        facts = _merge(facts, keywords)
        cells, known = self._restrict(facts)
        if not cells.any():
            stated = ", ".join(f"{name}={value!r}" for name, value in facts.items())
            raise CovaryError(f"{stated} has probability zero, so nothing can be given it.")
        return self._over(self._others(known), cells.sum(axis=tuple(known)))

    def prob(self, event: Any = None, /, **keywords: Any) -> float:
        """The probability that each named variable has its outcome, or one of a list of them.

        >>> print(JointTable([0.5, 0.25, 0.25], ["a"]).prob(a=[0, 2]))
        0.75
        """
        return float(self._restrict(_merge(event, keywords))[0].sum())

    def sample(self, n: int | None = None, rng: Any = None) -> Any:
        """``n`` draws of outcomes, ``(n, d)``, or else one. ``rng`` is a seed or a generator.

        >>> print(JointTable([0, 1], {"sky": ["clear", "grey"]})["sky"].sample(2, rng=0))
        ['grey' 'grey']
        """
        try:
            drawn = np.random.default_rng(rng).choice(self._cells.size, n, p=self._cells.ravel())
        except (TypeError, ValueError) as cause:
            raise CovaryError(f"sample needs a count and a seed or generator: {cause}") from None
        labels = self._outcomes.values()
        numeric = all(type(label) in (int, float) for own in labels for label in own)
        columns = [np.array(own) if numeric else np.fromiter(own, object) for own in labels]
        index = np.unravel_index(np.ravel(drawn), self._cells.shape)
        rows = np.stack([column[i] for column, i in zip(columns, index, strict=True)], axis=-1)
        return rows.reshape(np.shape(drawn) + (() if self._scalar else (len(columns),)))[()]

    def quantile(self, q: Any) -> Any:
        """For each variable, the least outcome that it is at or below with probability ``q``.

        The outcomes must be numbers. The shape is ``(*q.shape, d)``.

        >>> print(JointTable([0.5, 0.3, 0.2], {"loss": [0, 10, 50]}).quantile([0.8, 0.95])[:, 0])
        [10. 50.]
        """
        levels, columns = read_levels(q), []
        for axis, name in enumerate(self.names):
            values, masses = self._quantity(name).ravel(), self._sum_to([axis]).ravel()
            order = np.argsort(values)
            below = masses[order].cumsum() * (1 + tolerances.cancellation(arrays.DOUBLE))
            columns.append(values[order][np.searchsorted(below, levels)])
        return columns[0] if self._scalar else np.stack(columns, axis=-1)

    def entropy(self) -> float:
        """``-Σ p log p``, in nats.

        >>> round(JointTable([0.5, 0.5], ["coin"]).entropy(), 4)
        0.6931
        """
        possible = self._cells[self._cells > 0]
        return float(0.0 - possible @ np.log(possible))

    def mutual_information(self, a: Any, b: Any) -> float:
        """What the variables ``a`` tell about ``b``, in nats.

        >>> round(JointTable([[0.5, 0], [0, 0.5]], ["a", "b"]).mutual_information("a", "b"), 4)
        0.6931
        """
        joint, product = self._joint_and_product(a, b, [])
        possible = joint > 0
        return max(float(joint[possible] @ np.log(joint[possible] / product[possible])), 0.0)

    def independent(self, a: Any, b: Any, *, given: Any = ()) -> bool:
        """Whether ``p(a, b) = p(a) p(b)`` up to round-off, whatever the variables ``given`` are.

        This asks about the table as it stands. It is not a significance test on counts.

        >>> JointTable([[0.1, 0.4], [0.1, 0.4]], ["a", "b"]).independent("a", "b")
        True
        """
        joint, product = self._joint_and_product(a, b, given)
        return bool((abs(joint - product) <= tolerances.validity(arrays.DOUBLE) * product).all())

    def expectation(self, of: Any, *, given: Any = None) -> "float | ConditionalExpectation":
        """The mean of a quantity, or with ``given`` its mean as a function of those variables.

        If ``given`` maps them to outcomes, the result is that function's value there.
        A quantity is the name of a variable whose outcomes are numbers, scores for one variable's
        outcomes as ``{name: {outcome: score}}``, or a function whose parameters name variables.

        >>> dice = JointTable.from_counts(np.ones((6, 6)), {"a": range(1, 7), "b": range(1, 7)})
        >>> print(round(dice.expectation(lambda a, b: a + b, given="a")(a=6), 9))
        9.5
        """
        if isinstance(given, Mapping):
            return self.expectation(of, given=list(given))(given)  # type: ignore[operator]
        weighted = self._cells * self._quantity(of)
        if given is None:
            return float(weighted.sum())
        known, axes = self[as_list(given)], locate_once(self.names, given)
        sums = weighted.transpose([*axes, *self._others(axes)]).reshape(*known._cells.shape, -1)
        values = sums.sum(axis=-1) / np.where(known._cells > 0, known._cells, np.nan)
        return ConditionalExpectation(known, values)

    def covariance(self, a: Any, b: Any) -> float:
        """The covariance of two quantities, which are stated as for ``expectation``.

        >>> JointTable([[0.5, 0], [0, 0.5]], ["a", "b"]).covariance("a", "b")
        0.25
        """
        first, second = (q - (self._cells * q).sum() for q in map(self._quantity, (a, b)))
        return float((self._cells * first * second).sum())

    def __repr__(self) -> str:
        return "\n".join([printing.with_margins(self._outcomes, self._cells), *self._notes])

    def _over(self, axes: list[int], cells: Any, scalar: bool = False) -> "JointTable":
        outcomes = {name: self._outcomes[name] for name in (self.names[axis] for axis in axes)}
        return object.__new__(JointTable)._hold(cells, outcomes, self._notes, scalar)

    def _others(self, axes: list[int]) -> list[int]:
        return [axis for axis in range(self._cells.ndim) if axis not in axes]

    def _sum_to(self, axes: list[int]) -> np.ndarray:
        """A marginal that broadcasts against the cells."""
        return np.asarray(self._cells.sum(axis=tuple(self._others(axes)), keepdims=True))

    def _restrict(self, facts: Mapping[Hashable, Any]) -> tuple[np.ndarray, list[int]]:
        """The cells that agree with the facts, and the axes that those fix."""
        cells, known = self._cells, []
        for axis, value in zip(locate_once(self.names, list(facts)), facts.values(), strict=True):
            name, labels = self.names[axis], self._outcomes[self.names[axis]]
            if not is_label(value):
                allowed = np.isin(range(len(labels)), stating.find(name, labels, value))
                cells = cells * np.expand_dims(allowed, self._others([axis]))
            elif value is not None and value == value:
                cells = cells.take(stating.find(name, labels, [value]), axis)
                known.append(axis)
        return cells, known

    def _joint_and_product(self, a: Any, b: Any, given: Any) -> tuple[np.ndarray, np.ndarray]:
        """``p(a, b, given)``, and what it would be if ``a`` and ``b`` were independent."""
        first, second, known = (locate_once(self.names, keys) for keys in (a, b, given))
        second_given = self._sum_to(second + known) / arrays.nonzero(self._sum_to(known))
        return self._sum_to(first + second + known), self._sum_to(first + known) * second_given

    def _quantity(self, stated: Any) -> np.ndarray:
        return quantities.evaluate(stated, self._outcomes, self._sum_to)


@dataclass(frozen=True, repr=False, eq=False)
class ConditionalExpectation:
    """A mean as a function of the ``known`` variables, which makes it a random variable itself."""

    known: JointTable
    values: np.ndarray  # shaped like the known variables' cells; NaN for an impossible one

    def __call__(self, *outcomes: Any, **facts: Any) -> float:
        """The mean at these outcomes of the known variables, in order or by name."""
        known = self.known.outcomes
        stated = _merge(dict(zip(known, outcomes, strict=False)), facts)
        if len(outcomes) > len(known) or self.known.given(stated).names:
            raise CovaryError(f"One outcome is needed for each of {listing(known)}.")
        index = (labels.index(stated[name]) for name, labels in known.items())
        return float(self.values[tuple(index)])

    @property
    def distribution(self) -> JointTable:
        """The probability of each of its values, as a table of the variable ``"expectation"``."""
        possible = self.known.probabilities > 0
        values, which = np.unique(self.values[possible], return_inverse=True)
        masses = np.bincount(which, self.known.probabilities[possible])
        return JointTable(masses, {"expectation": values})

    @property
    def mean(self) -> float:
        """Its own mean, which is the quantity's overall mean."""
        return float(np.nansum(self.known.probabilities * self.values))

    def __repr__(self) -> str:
        columns = {"probability": self.known.probabilities, "expectation": self.values}
        return printing.by_outcome(self.known.outcomes, columns)


def _merge(facts: Any, keywords: dict[str, Any]) -> dict[Hashable, Any]:
    if facts is not None and not hasattr(facts, "items"):
        raise CovaryError("Outcomes need names: weather='rainy', or {'weather': 'rainy'}.")
    return dict(merge_facts(facts, keywords).items())
