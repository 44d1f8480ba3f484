"""The noise covariances that make some series most likely.

A fixed-point rule first finds the order of magnitude of each variance, whatever it started from.
Quasi-Newton steps on a factor of each covariance, with the exact gradient, then finish. Unlike EM
or steps in a log variance, they do not slow down where a variance belongs at zero.
"""

import warnings
from types import ModuleType
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from covary.algebra import arrays, linalg, tolerances
from covary.errors import CovaryError, CovaryWarning
from covary.kernels.kalman.gradient import Score
from covary.kernels.loops import LINEAR
from covary.statespace.run import FilterRun, work
from covary.statespace.system import Observations, System

Form = Literal["full", "diagonal", "scale", "fixed"]

SEARCH = 6  # how many passes a search counts as, in the choice of loops
ROUGH_STEPS = 30
ROUNDS = 8
# In the units of `Parameterization.recentred`, in which a step of one is about a standard error:
FLAT_SLOPE = 1e-5  # a smaller slope counts as zero
OFFSET = 0.3  # a start that is clear of zero, where the slope in a factor always vanishes


class Parameterization(NamedTuple):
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

    def at(self, parameters: np.ndarray) -> "Parameterization":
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
        return self.parameters((score.outer - score.information) @ self.root)

    def ratio_to_optimum(self, score: Score) -> np.ndarray:
        """MacKay's fixed-point factor for each variance of a diagonal root: one at the maximum."""
        outer, information = self._pool(score.outer), self._pool(score.information)
        ratio = np.maximum(outer / arrays.nonzero(information), 1e-3)
        negligible = (ratio < 1) & (self.root.diagonal() ** 2 * information < OFFSET**2)
        return np.where(negligible | (information == 0) | (self.form == "fixed"), 1.0, ratio)

    def recentred(self, score: Score, offset: float) -> "Parameterization":
        """The same covariance in a basis of unit information, with ``offset`` as a further sd."""
        if self.form == "fixed":
            return self
        information = self._pool(score.information)
        # A direction that the readings say nothing about has no such unit, and stays as it is.
        unit, extra = (
            np.diag(np.sqrt(arrays.nonzero(information))),
            np.diag(offset * (information > 0)),
        )
        if self.form == "full":
            sd = unit.diagonal()
            sizes, directions = np.linalg.eigh(score.information / sd / sd[:, None])
            informed = sizes > tolerances.support(arrays.DOUBLE)
            unit = (directions * np.sqrt(np.where(informed, sizes, 1))).T * sd
            extra = np.diag(offset * informed)
        root = linalg.lq_triangle(np.hstack([unit @ self.root, extra]))
        root = root if self.form == "full" else abs(root)
        return Parameterization(self.form, self.basis @ np.linalg.inv(unit), root)

    def _pool(self, matrix: np.ndarray) -> np.ndarray:
        """The diagonal, averaged if its entries move together."""
        diagonal = np.maximum(matrix.diagonal(), 0)
        return np.full(len(matrix), diagonal.mean()) if self.form == "scale" else diagonal


def learn(system: System, data: Observations, process: Form | None, noise: Form | None) -> System:
    """The system with the most likely covariances of these forms."""
    parts = [
        _parameterize(system.process_factor, process, "process_cov", system),
        _parameterize(system.noise, noise, "noise_cov", system),
    ]
    if all(part.form == "fixed" for part in parts):
        return system
    search = _Search(system, data, LINEAR.choose(SEARCH * work(system, data)))
    parts, loglik = search.rough(parts), -np.inf
    for turn in range(ROUNDS):
        before, (parts, loglik, moved) = loglik, search.refine(parts, 0 if turn else OFFSET)
        if turn and (not moved or loglik - before < FLAT_SLOPE**2 * data.ys.size):
            break
    else:
        warnings.warn(
            "The likelihood was still rising when learn stopped. It has no maximum if the model "
            "can fit the readings exactly; if so, hold a covariance fixed.",
            CovaryWarning,
            stacklevel=3,
        )
    return search.system_of(parts)


class _Search(NamedTuple):
    system: System
    data: Observations
    loops: ModuleType

    def system_of(self, parts: list[Parameterization]) -> System:
        return self.system._replace(process_factor=parts[0].factor(), noise=parts[1].factor())

    def evaluate(
        self, parts: list[Parameterization]
    ) -> tuple[float, list[tuple[Parameterization, Score]]]:
        run = FilterRun(self.system_of(parts), self.data, "plans", self.loops)
        if not np.isfinite(run.innovations()).any():
            raise CovaryError(
                "There is nothing to learn from: every reading is NaN, already known, or needed to "
                "determine the unknown first state. Pass a longer series."
            )
        pairs = zip(parts, run.scores(), strict=True)
        return float(run.loglik().sum()), [(each, each.project(score)) for each, score in pairs]

    def rough(self, parts: list[Parameterization]) -> list[Parameterization]:
        for _ in range(ROUGH_STEPS):
            ratios = [part.ratio_to_optimum(score) for part, score in self.evaluate(parts)[1]]
            pairs = zip(parts, ratios, strict=True)
            parts = [each._replace(root=each.root * np.sqrt(by)) for each, by in pairs]
            if abs(np.log(np.concatenate(ratios))).max() < 0.1:
                break
        return parts

    def refine(
        self, parts: list[Parameterization], offset: float
    ) -> tuple[list[Parameterization], float, bool]:
        """One run of L-BFGS: where it ended, the log-likelihood there, and whether it moved."""
        from scipy.optimize import minimize

        parts = [part.recentred(score, offset) for part, score in self.evaluate(parts)[1]]
        starts = [part.parameters(part.root) for part in parts]

        def at(point: np.ndarray) -> list[Parameterization]:
            return list(map(Parameterization.at, parts, np.split(point, [len(starts[0])])))

        def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
            loglik, pairs = self.evaluate(at(point))
            return -loglik, -np.concatenate([part.slope(score) for part, score in pairs])

        options: Any = {
            "ftol": 16 * arrays.DOUBLE,
            "gtol": FLAT_SLOPE,
            "maxiter": 200,
            "maxcor": 30,
        }
        found = minimize(cost, np.concatenate(starts), jac=True, method="L-BFGS-B", options=options)
        return at(found.x), -found.fun, found.nit > 0


def _parameterize(
    factors: np.ndarray, form: Form | None, what: str, system: System
) -> Parameterization:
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
    return Parameterization(form if basis.size else "fixed", basis, np.eye(basis.shape[-1]))
