"""The noise covariances that make some series most likely.

A fixed-point rule first finds the order of magnitude of each variance, whatever it started from.
Quasi-Newton steps on a factor of each covariance, with the exact gradient, then finish. Unlike EM
or steps in a log variance, they do not slow down where a variance belongs at zero.
"""

import warnings
from types import ModuleType
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from covary.algebra import arrays, backend, tolerances
from covary.errors import CovaryError, CovaryWarning
from covary.kernels.kalman.gradient import Score
from covary.kernels.loops import LINEAR
from covary.statespace.sweep import Sweep, work
from covary.statespace.system import Data, System

Form = Literal["full", "diagonal", "scale", "fixed"]

SEARCH = 6  # how many passes a search counts as, in the choice of loops
ROUGH_STEPS = 30
ROUNDS = 8
# In the units of `Family.recentred`, in which a step of one is about a standard error:
LEVEL = 1e-5  # a slope that is of no account
NUDGE = 0.3  # a start that is clear of zero, where the slope in a factor always vanishes


class Family(NamedTuple):
    """Covariances with the factor ``basis @ root``, in which ``root`` moves within this form."""

    form: Form
    basis: np.ndarray  # (steps or 1, size, rank)
    root: np.ndarray  # (rank, rank), lower triangular

    def factor(self) -> np.ndarray:
        return arrays.widen(self.basis @ self.root, self.basis.shape[1])  # type: ignore[no-any-return]

    def parameters(self, matrix: np.ndarray) -> np.ndarray:
        """The coordinates of a matrix like ``root`` along the directions that are free."""
        if self.form == "full":
            return matrix[np.tril_indices(len(matrix))]
        if self.form == "scale":
            return np.array([matrix.trace() / len(matrix) ** 0.5])
        return matrix.diagonal()[: len(matrix) if self.form == "diagonal" else 0]

    def at(self, parameters: np.ndarray) -> "Family":
        root, rank = self.root.copy(), len(self.root)
        if self.form == "full":
            root[np.tril_indices(rank)] = parameters
        elif self.form != "fixed":
            np.fill_diagonal(root, parameters / rank**0.5 if self.form == "scale" else parameters)
        return self._replace(root=root)

    def project(self, score: Score) -> Score:
        """The score in ``root @ rootᵀ``."""
        return Score(*((self.basis.mT @ part @ self.basis).sum(axis=0) for part in score))

    def slope(self, score: Score) -> np.ndarray:
        return self.parameters((score.pull - score.stiffness) @ self.root)

    def stretch(self, score: Score) -> np.ndarray:
        """For each variance of a diagonal root, its pull over its stiffness: one at the top."""
        pull, stiffness = self._pool(score.pull), self._pool(score.stiffness)
        ratio = np.maximum(pull / arrays.nonzero(stiffness), 1e-3)
        negligible = (ratio < 1) & (self.root.diagonal() ** 2 * stiffness < NUDGE**2)
        return np.where(negligible | (stiffness == 0) | (self.form == "fixed"), 1.0, ratio)

    def recentred(self, score: Score, nudge: float) -> "Family":
        """The same covariance in a basis of unit stiffness, with ``nudge`` as a further spread."""
        if self.form == "fixed":
            return self
        stiffness = self._pool(score.stiffness)
        # A direction that the readings say nothing about has no such unit, and stays as it is.
        unit, extra = np.diag(np.sqrt(arrays.nonzero(stiffness))), np.diag(nudge * (stiffness > 0))
        if self.form == "full":
            sd = unit.diagonal()
            sizes, directions = np.linalg.eigh(score.stiffness / sd / sd[:, None])
            felt = sizes > tolerances.support(arrays.DOUBLE)
            unit = (directions * np.sqrt(np.where(felt, sizes, 1))).T * sd
            extra = np.diag(nudge * felt)
        root = backend.lq_triangle(np.hstack([unit @ self.root, extra]))
        root = root if self.form == "full" else abs(root)
        return Family(self.form, self.basis @ np.linalg.inv(unit), root)

    def _pool(self, matrix: np.ndarray) -> np.ndarray:
        """The diagonal, averaged if its entries move together."""
        diagonal = np.maximum(matrix.diagonal(), 0)
        return np.full(len(matrix), diagonal.mean()) if self.form == "scale" else diagonal


def learn(system: System, data: Data, process: Form | None, noise: Form | None) -> System:
    """The system with the most likely covariances of these forms."""
    families = [
        _family(system.push, process, "process_cov", system),
        _family(system.noise, noise, "noise_cov", system),
    ]
    if all(family.form == "fixed" for family in families):
        return system
    search = _Search(system, data, LINEAR.choose(SEARCH * work(system, data)))
    families, loglik = search.rough(families), -np.inf
    for turn in range(ROUNDS):
        before, (families, loglik, moved) = loglik, search.refine(families, 0 if turn else NUDGE)
        if turn and (not moved or loglik - before < LEVEL**2 * data.ys.size):
            break
    else:
        warnings.warn(
            "The likelihood was still rising when learn stopped. It has no maximum if the model "
            "can fit the readings exactly; if so, hold a covariance fixed.",
            CovaryWarning,
            stacklevel=3,
        )
    return search.system_of(families)


class _Search(NamedTuple):
    system: System
    data: Data
    loops: ModuleType

    def system_of(self, families: list[Family]) -> System:
        return self.system._replace(push=families[0].factor(), noise=families[1].factor())

    def evaluate(self, families: list[Family]) -> tuple[float, list[tuple[Family, Score]]]:
        sweep = Sweep(self.system_of(families), self.data, "plans", self.loops)
        if not np.isfinite(sweep.innovations()).any():
            raise CovaryError(
                "There is nothing to learn from: every reading is NaN, already known, or spent on "
                "a flat prior. Pass a longer series."
            )
        pairs = zip(families, sweep.scores(), strict=True)
        return float(sweep.loglik().sum()), [(each, each.project(score)) for each, score in pairs]

    def rough(self, families: list[Family]) -> list[Family]:
        for _ in range(ROUGH_STEPS):
            stretches = [family.stretch(score) for family, score in self.evaluate(families)[1]]
            pairs = zip(families, stretches, strict=True)
            families = [each._replace(root=each.root * np.sqrt(by)) for each, by in pairs]
            if abs(np.log(np.concatenate(stretches))).max() < 0.1:
                break
        return families

    def refine(self, families: list[Family], nudge: float) -> tuple[list[Family], float, bool]:
        """One run of L-BFGS: where it ended, the log-likelihood there, and whether it moved."""
        from scipy.optimize import minimize

        families = [family.recentred(score, nudge) for family, score in self.evaluate(families)[1]]
        starts = [family.parameters(family.root) for family in families]

        def at(point: np.ndarray) -> list[Family]:
            return list(map(Family.at, families, np.split(point, [len(starts[0])])))

        def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
            loglik, pairs = self.evaluate(at(point))
            return -loglik, -np.concatenate([family.slope(score) for family, score in pairs])

        options: Any = {"ftol": 16 * arrays.DOUBLE, "gtol": LEVEL, "maxiter": 200, "maxcor": 30}
        found = minimize(cost, np.concatenate(starts), jac=True, method="L-BFGS-B", options=options)
        return at(found.x), -found.fun, found.nit > 0


def _family(factors: np.ndarray, form: Form | None, what: str, system: System) -> Family:
    varies = what in system.lengths
    if form is None:
        form = "scale" if varies else "full"
    if not isinstance(form, str) or form not in get_args(Form):
        raise CovaryError(f"{what} must be 'full', 'diagonal', 'scale' or 'fixed', not {form!r}.")
    if varies and form in ("full", "diagonal"):
        raise CovaryError(f"{what} varies by step, so it can only be 'scale' or 'fixed'.")
    if form == "diagonal":
        factors = arrays.diagonal_matrix(arrays.norms(factors))
    basis = factors[..., factors.any(axis=(0, 1))]
    return Family(form if basis.size else "fixed", basis, np.eye(basis.shape[-1]))
