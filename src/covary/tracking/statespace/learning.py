"""The noise covariances that make some series most likely.

Each covariance moves within a family, as ``basis @ root @ rootᵀ @ basisᵀ``. A fixed-point rule
first finds the order of magnitude of each variance, whatever it started from. Quasi-Newton steps
on the entries of ``root``, with the exact gradient, then finish; a variance may end at zero.
"""

import warnings
from typing import Literal, NamedTuple, get_args

import numpy as np

from covary.algebra import arrays
from covary.algebra.rotate import triangulate
from covary.errors import CovaryError, CovaryWarning
from covary.kernels.kalman_score import Score
from covary.tracking.statespace.sweep import Sweep
from covary.tracking.statespace.system import Data, System

Form = Literal["full", "diagonal", "scale", "fixed"]

ROUGH_STEPS = 40
ROUNDS = 12
SETTLED = 1e-7  # a gain in log-likelihood that is of no account


class Family(NamedTuple):
    """Covariances with the factor ``basis @ root``, where ``root`` has this form."""

    form: Form
    basis: np.ndarray  # (steps or 1, size, rank)

    def free(self) -> np.ndarray:
        """For each parameter, the entries of ``root`` that it is. Unused entries are -1."""
        rank = self.basis.shape[-1]
        if self.form == "full":
            index = np.full((rank, rank), -1)
            index[np.tril_indices(rank)] = range(rank * (rank + 1) // 2)
            return index
        each = {"diagonal": np.arange(1, rank + 1), "scale": np.ones(rank, int)}
        return np.diag(each.get(self.form, np.zeros(rank, int))) - 1

    def project(self, score: Score) -> Score:
        """The score of ``root @ rootᵀ``."""
        return Score(*((self.basis.mT @ part @ self.basis).sum(axis=0) for part in score))

    def sizes(self, matrix: np.ndarray) -> np.ndarray:
        """The diagonal, pooled if its entries move together."""
        diagonal = np.maximum(matrix.diagonal(), 0)
        return diagonal * 0 + diagonal.mean() if self.form == "scale" and len(matrix) else diagonal


def learn(system: System, data: Data, process: Form | None, noise: Form | None) -> System:
    """The system with the most likely covariances of these forms."""
    families = [
        _family(system.push, process, "process_cov", system),
        _family(system.noise, noise, "noise_cov", system),
    ]
    search = _Search(system, data)
    if any(family.free().max(initial=-1) >= 0 for family in families):
        families, loglik = search.rough(families), -np.inf
        for _ in range(ROUNDS):
            before, (families, loglik) = loglik, search.refine(families)
            if loglik - before < SETTLED:
                break
        else:
            warnings.warn(
                "The likelihood was still rising when learn stopped. It has no maximum if the "
                "model can fit the readings exactly; if so, hold a covariance fixed.",
                CovaryWarning,
                stacklevel=3,
            )
    return _with_factors(system, [family.basis for family in families])


class _Search:
    def __init__(self, system: System, data: Data) -> None:
        self.system, self.data = system, data
        self.count = max(np.count_nonzero(~np.isnan(data.ys)), 1)

    def evaluate(
        self, families: list[Family], factors: list[np.ndarray]
    ) -> tuple[float, list[Score]]:
        sweep = Sweep(_with_factors(self.system, factors), self.data, "plans")
        if not np.isfinite(sweep.history.innovations).any():
            raise CovaryError(
                "There is nothing to learn from: every reading is NaN, already known, or spent on "
                "a flat prior. Pass a longer series."
            )
        scores = [
            family.project(score) for family, score in zip(families, sweep.scores(), strict=True)
        ]
        return float(sweep.loglik.sum()), scores

    def rough(self, families: list[Family]) -> list[Family]:
        """Scale each direction by the ratio of its pull to its stiffness, which is one at the top."""
        for _ in range(ROUGH_STEPS):
            _, scores = self.evaluate(families, [family.basis for family in families])
            ratios = [_ratio(*pair) for pair in zip(families, scores, strict=True)]
            families = [
                family._replace(basis=family.basis * np.sqrt(ratio))
                for family, ratio in zip(families, ratios, strict=True)
            ]
            if abs(np.log(np.concatenate(ratios))).max() < 0.05:
                break
        return families

    def refine(self, families: list[Family]) -> tuple[list[Family], float]:
        """One run of L-BFGS, in units in which the likelihood is about equally steep every way."""
        from scipy.optimize import minimize

        _, scores = self.evaluate(families, [family.basis for family in families])
        families, roots = map(list, zip(*map(self._recentre, families, scores), strict=True))
        indices, offset = [], 0
        for index in (family.free() for family in families):
            indices.append(np.where(index < 0, -1, index + offset))
            offset += index.max(initial=-1) + 1
        start = np.zeros(offset + 1)
        for index, root in zip(indices, roots, strict=True):
            start[index] = root

        def unpack(parameters: np.ndarray) -> list[np.ndarray]:
            return [
                np.where(i < 0, root, parameters[i]) for i, root in zip(indices, roots, strict=True)
            ]

        def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            tried = unpack(parameters)
            factors = [family.basis @ root for family, root in zip(families, tried, strict=True)]
            loglik, scores = self.evaluate(families, factors)
            gradient = np.zeros(offset + 1)
            for index, root, (pull, stiffness) in zip(indices, tried, scores, strict=True):
                np.add.at(gradient, index, (stiffness - pull) @ root)
            return -loglik, gradient[:-1]

        options = {"ftol": 0, "gtol": 1e-5, "maxiter": 200, "maxcor": 30, "maxls": 10}
        found = minimize(cost, start[:-1], jac=True, method="L-BFGS-B", options=options)
        pairs = zip(families, unpack(found.x), strict=True)
        return [family._replace(basis=family.basis @ root) for family, root in pairs], -found.fun

    def _recentre(self, family: Family, score: Score) -> tuple[Family, np.ndarray]:
        """The same covariance, as a basis with a stiffness of one and a root in that basis."""
        if family.form == "fixed":
            return family, np.eye(family.basis.shape[-1])
        root = np.sqrt(arrays.nonzero(family.sizes(score.stiffness)))
        return family._replace(basis=family.basis / root), np.diag(root)


def _ratio(family: Family, score: Score) -> np.ndarray:
    pull, stiffness = (family.sizes(part) for part in score)
    movable = (stiffness > 0) & (family.form != "fixed")
    return np.where(movable, np.maximum(pull / arrays.nonzero(stiffness), 1e-3), 1.0)


def _family(factors: np.ndarray, form: Form | None, what: str, system: System) -> Family:
    varies = what in system.lengths
    form = form or ("scale" if varies else "full")
    if form not in get_args(Form):
        raise CovaryError(f"{what} must be 'full', 'diagonal', 'scale' or 'fixed', not {form!r}.")
    if varies and form in ("full", "diagonal"):
        raise CovaryError(f"{what} varies by step, so it can only be 'scale' or 'fixed'.")
    if form == "diagonal":
        factors = arrays.diagonal_matrix(arrays.norms(factors))
    return Family(form, factors[..., factors.any(axis=(0, 1))])


def _with_factors(system: System, factors: list[np.ndarray]) -> System:
    push, noise = (arrays.widen(factor, factor.shape[-2]) for factor in factors)
    return system._replace(
        push=push, noise=noise, exact=system.exact or factors[1].shape[-1] < noise.shape[-1]
    )
