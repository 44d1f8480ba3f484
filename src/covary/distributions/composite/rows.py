"""Many rows with holes against a mixture: the row solver, for several components at once."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covary import kernels
from covary.algebra.belief import Belief
from covary.algebra.holes import Extras, Solved
from covary.data.frames import Columns
from covary.distributions.composite.weights import average, reweigh
from covary.distributions.holes import Solver, distances, fill, naming_row

_BLOCK = 2**20  # cells times components that are solved at a time


class Membership(NamedTuple):
    """What some rows say about the components that they came from."""

    log_density: np.ndarray  # (n,): of the seen cells; minus infinity if they are impossible
    responsibilities: np.ndarray  # (k, n): NaN for such a row
    solved: list[Solved]  # under each component

    def fills(self) -> Solved:
        """The first ``Solved``, with the mixture's mean and sd at each hole."""
        weights = self.responsibilities.take(self.solved[0].row, axis=1)
        means = np.array([each.mean for each in self.solved])
        mean = average(weights, means, axis=0)
        means -= mean
        variances = np.square(means, out=means)
        for variance, each in zip(variances, self.solved, strict=True):
            variance += each.sd**2
        return self.solved[0]._replace(
            mean=mean, sd=np.einsum("kn,kn->n", weights, variances) ** 0.5
        )


class MixtureRows:
    """Scores and fills columns under one NumPy mixture, and keeps its solvers for the next time."""

    def __init__(self, beliefs: Sequence[Belief], log_weights: np.ndarray) -> None:
        self.beliefs, self.log_weights = beliefs, log_weights
        self._solvers: dict[tuple[np.dtype, bool], _MixtureSolver] = {}

    def score(self, columns: Columns) -> np.ndarray:
        """The log density of each row."""
        solver = self._solver(columns)
        parts = columns.map(lambda _, block: solver.membership(block, holes=False).log_density)
        return np.concatenate(parts, dtype=np.result_type(columns.dtype(0), self.beliefs[0].mean))

    def fill(self, columns: Columns, refuse: Callable[[np.ndarray], Any]) -> tuple[Any, Any]:
        """The filled columns and their sds. ``refuse`` is called on a row that has no density."""
        solver = self._solver(columns)

        def solve(start: int, block: np.ndarray) -> Solved:
            found = solver.membership(block)
            for row in np.flatnonzero(~np.isfinite(found.log_density)).tolist():
                with naming_row(start + row if columns.count > 1 else None):
                    refuse(block[row])
            return found.fills()

        filled, sd = fill(columns, solve)
        return filled.table(), sd.table()

    def _solver(self, columns: Columns) -> "_MixtureSolver":
        """The solver for these columns, whose blocks it shortens to bound the memory."""
        count, size = len(self.beliefs), self.beliefs[0].size
        columns.step = min(columns.step, max(_BLOCK // (count * size), 64))
        single = np.float32 in set(map(columns.dtype, range(size)))
        coarsest = np.empty(0, np.float32 if single else np.float64)
        if (key := (coarsest.dtype, columns.size * count >= kernels.LARGE)) not in self._solvers:
            beliefs = [belief.promote(coarsest) for belief in self.beliefs]
            self._solvers[key] = _MixtureSolver(beliefs, self.log_weights, columns.size)
        return self._solvers[key]


class _MixtureSolver:
    """Solves blocks of rows under ``k`` components, in a job of so many ``numbers``."""

    def __init__(self, beliefs: Sequence[Belief], log_weights: np.ndarray, numbers: int) -> None:
        self.solvers = [Solver(belief, numbers * len(beliefs)) for belief in beliefs]
        self.log_weights = log_weights

    def membership(self, block: np.ndarray, *, holes: bool = True) -> Membership:
        """Each row's density, and the probability that it came from each component."""
        solved = self._solve(block, holes=holes, log_volume=True)
        logs = np.empty((len(solved), len(block)))
        for own, solver, each in zip(logs, self.solvers, solved, strict=True):
            np.subtract(solver.log_normalizer(block, each), distances(each) / 2, out=own)
        singular = any(each.status.size for each in solved)
        ranks = np.array([each.rank for each in solved]).T if singular else None
        log_shares, log_density = reweigh(self.log_weights, logs.T, ranks)
        return Membership(log_density, np.exp(log_shares.T), solved)

    def _solve(self, block: np.ndarray, **wanted: bool) -> list[Solved]:
        """``Solver.solve`` for each component, with the holes in the same order for all."""
        if self._stacked is not None:
            from covary.kernels import holes as kernel

            if solved := kernel.solve(self._stacked, block, Extras(**wanted), None):
                return [solved.pick(index) for index in range(len(self.solvers))]
        found = [solver.solve(block, None, **wanted) for solver in self.solvers]
        return found if self._are_alike else list(map(_in_order, found))

    @cached_property
    def _are_alike(self) -> bool:
        """Whether the same variables depend on the others in every component."""
        plans = [solver.plan for solver in self.solvers]
        return len({(plan.dependents.tobytes(), plan.noise.shape) for plan in plans}) == 1

    @cached_property
    def _stacked(self) -> tuple[np.ndarray, ...] | None:
        if not (self.solvers[0].compiled and self._are_alike):
            return None
        from covary.kernels import holes as kernel

        return kernel.stack([solver.plan for solver in self.solvers])


def _in_order(solved: Solved) -> Solved:
    order = np.lexsort((solved.column, solved.row))
    return Solved._make([*(part[order] for part in solved[:4]), *solved[4:]])
