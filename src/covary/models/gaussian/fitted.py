"""One Gaussian with its posterior, as a ``LatentModel``."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from covary import kernels
from covary.algebra import arrays, tolerances
from covary.algebra.belief import Belief
from covary.algebra.covariance import Dense, LowRank
from covary.algebra.holes import VIOLATED, Solved
from covary.data import labelled
from covary.data.rows import Block, Rows, refuse_infinite
from covary.distributions import holes
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.distributions.holes import Solver
from covary.errors import CovaryError, option
from covary.models.estimation.factor import FactorModel
from covary.models.gaussian import factors
from covary.models.gaussian.draws import ParameterSampler, fill_at_random
from covary.models.gaussian.posterior import FitPosterior
from covary.models.gaussian.predictive import StudentPredictive, too_few_rows
from covary.models.gaussian.significance import NullLaw
from covary.models.latent import Fills, RowScores, Signature

AnySolver = Solver | factors.FactorSolver
_FEW_ROWS = 10  # for each column. With more, one row's pull changes no interval by 1%.


@dataclass(frozen=True, eq=False, kw_only=True)
class GaussianFit:
    """The fields are those of the model file, and ``Model`` explains the public ones."""

    gaussian: Gaussian
    posterior: FitPosterior
    n: float
    loglik: float
    shrink: float
    ddof: float
    notes: tuple[str, ...]
    signs: np.ndarray  # of each column's least cell. The cell itself is someone's, and is not kept.
    robust: dict[str, float] | None = None
    _solvers: dict[tuple[float, bool], AnySolver] = field(default_factory=dict, init=False)
    _laws: dict[bool, NullLaw] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        # Only what a file keeps may affect an answer, so that a loaded model gives the same bits.
        belief = belief_of(self.gaussian)
        own = belief.covariance
        own = own if isinstance(own, LowRank) else Dense(own.factor)
        kept = Belief(belief.mean, own).map(lambda array, _: np.array(array, np.float64, order="C"))
        object.__setattr__(self, "gaussian", from_belief(kept, self.gaussian.names))

    def given(self, index: list[int], values: np.ndarray) -> StudentPredictive:
        names, rest, given, distance = self.gaussian.names, self.gaussian, np.zeros((), int), 0.0
        if labels := [names[i] for i in index]:
            rest = self.gaussian.given({name: values[..., i] for i, name in enumerate(labels)})
            given, distance = np.sum(values == values, axis=-1), np.square(rest.surprise)
            is_dense = not isinstance(belief_of(self.gaussian).covariance, LowRank)
            if is_dense and self.gaussian.rank < len(names):  # an implied fact costs nothing
                rows = values.reshape(-1, len(index)).astype(np.float64)
                solver = Solver(belief_of(self.gaussian[labels]), rows.size)
                given = solver.distance(rows)[1].reshape(given.shape)
        columns = np.array(labelled.locate_once(names, rest.names), int)
        return StudentPredictive(
            rest, *self.posterior.predictive(given, distance, columns), distance, given
        )

    def filler(self, rows: Rows, level: float | None) -> Callable[[Block], Fills]:
        few = level is not None and self.n <= rows.count <= _FEW_ROWS * len(rows.names)
        own = few and self.recognises(self.signature(rows))
        return partial(self._fill, self.solver(rows.size, rows.eps), level, own)

    def samplers(self, rows: Rows, seeds: Sequence[int]) -> Iterator[Callable[[Block, int], Fills]]:
        if isinstance(plug_in := self.solver(rows.size), factors.FactorSolver):
            return (plug_in.sampler(self.posterior, seed) for seed in seeds)
        sampler = ParameterSampler(self.gaussian, self.posterior, self.n, rows)
        fill = partial(fill_at_random, self.posterior, plug_in if self.shrink else None)
        return (partial(fill, Solver(sampler.draw(seed), rows.size), seed) for seed in seeds)

    def scorer(self, rows: Rows) -> Callable[[Block], RowScores]:
        return partial(_score, self.solver(rows.size, rows.eps))

    def p_value(self, distance: np.ndarray, cells: np.ndarray, fitted: bool) -> np.ndarray:
        if fitted and not self.shrink and self.gaussian.rank >= self.n - 1:
            raise CovaryError(
                f"{self.n:g} rows in {self.gaussian.rank} dimensions are all equally far from "
                "their mean, so none can stand out. Add rows, choose fewer columns, or use "
                f"{option('shrink', 'auto')}."
            )
        return self._law(fitted).p_value(distance, cells)

    def signature(self, rows: Rows) -> Signature:
        return rows.reduce(partial(_signature, self.solver(rows.size)))

    def recognises(self, signature: Signature) -> bool:
        """At the likelihood's maximum, the squared distances add up to the number of cells."""
        if self.robust is not None:
            rows, miss = self.robust.get("rows"), signature.capped - self.robust.get("distance", 0)
        else:
            total = (signature.cells - self.posterior.shortfall) * self.posterior.bias
            rows, miss = self.n, signature.distance - total
        return signature.rows == rows and abs(miss) <= tolerances.SAME_TABLE * signature.cells**0.5

    def solver(self, numbers: int, eps: float = arrays.DOUBLE) -> AnySolver:
        """A solver for a table of so many ``numbers``, which came in the precision ``eps``."""
        if (key := (eps, numbers >= kernels.LARGE)) not in self._solvers:
            belief = belief_of(self.gaussian).replace(eps=eps)
            self._solvers[key] = (
                factors.FactorSolver(FactorModel(belief.mean, *belief.covariance.parts()))
                if isinstance(belief.covariance, LowRank)
                else Solver(belief, numbers)
            )
        return self._solvers[key]

    def _law(self, fitted: bool) -> NullLaw:
        if fitted not in self._laws:
            self._laws[fitted] = (
                NullLaw.of_fitted_rows(self.posterior, self.n, self.robust or {})
                if fitted
                else NullLaw.of_new_rows(self.posterior)
            )
        return self._laws[fitted]

    def _fill(self, solver: AnySolver, level: float | None, own: bool, block: Block) -> Fills:
        solved = solver.solve(rows := block.values)
        suspects = holes.suspects(solved)
        refuse_infinite(rows[suspects], self.gaussian.names)
        suspects, broken = suspects[np.isnan(rows[suspects]).any(axis=1)], []
        if isinstance(solver, Solver):
            violated = (solved.status[suspects] == VIOLATED).any(axis=0)
            broken = solver.plan.dependents[violated].tolist()
        ends = [] if level is None else self._interval(solved, level, own)
        return Fills(
            solved.row, solved.column, [solved.mean, *ends], broken, solved.distance, solved.rank
        )

    def _interval(self, solved: Solved, level: float, own: bool) -> list[np.ndarray]:
        distance, posterior = solved.distance, self.posterior
        if own:  # a row draws the fit toward its seen cells, but teaches it nothing about its holes
            aside = self._law(fitted=True).sets_aside(distance, solved.rank)
            distance = np.where(aside, distance, posterior.as_if_left_out(distance, self.n))
        reach = posterior.reach(level, solved.rank, distance, solved.row, solved.column)
        if not np.isfinite(reach.max(initial=0)):
            name = self.gaussian.names[solved.column[reach.argmax()]]
            raise CovaryError(f"Column {name!r}: {too_few_rows()}")
        reach *= solved.sd
        return [solved.mean - reach, solved.mean + reach]


def _score(solver: AnySolver, block: Block) -> RowScores:
    return RowScores(*solver.blame(block.values))


def _signature(solver: AnySolver, block: Block) -> Signature:
    distance, cells = solver.distance(rows := block.values)
    return Signature.of(distance, cells, len(rows) - np.isnan(rows[cells == 0]).all(axis=1).sum())
