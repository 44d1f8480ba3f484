"""A ``GaussianFit`` as a JSON object, as docs/model-file.md describes it."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from covary.algebra.belief import Belief
from covary.distributions.gaussian import belief_of, from_belief
from covary.models.gaussian.fitted import GaussianFit
from covary.models.gaussian.posterior import FitPosterior
from covary.models.records import read_list, read_numbers, require


def to_record(fit: GaussianFit) -> dict[str, Any]:
    belief, posterior = belief_of(fit.gaussian), fit.posterior
    return {
        "n": fit.n,
        "loglik": fit.loglik,
        "ddof": fit.ddof,
        "shrink": fit.shrink,
        "notes": list(fit.notes),
        "mean": belief.mean.tolist(),
        "factor": [np.trim_zeros(row, "b").tolist() for row in belief.factor],
        "signs": fit.signs.tolist(),
        "uncertainty": {
            field: np.asarray(value, float).tolist()
            for field, value in vars(posterior).items()
            if not field.startswith("_")
        },
        "robust": fit.robust,
    }


def from_record(record: dict[str, Any], names: tuple[Hashable, ...]) -> GaussianFit:
    size, notes, robust = len(names), read_list(record, "notes"), record["robust"]
    require(all(isinstance(note, str) for note in notes), "'notes' must be text")
    require(robust is None or isinstance(robust, dict), "'robust' must be null or an object")
    for key in robust or ():
        read_numbers(robust, key, ())
    n = read_numbers(record, "n", (), 1)
    belief = Belief(
        read_numbers(record, "mean", (size,)), _factor(read_list(record, "factor"), size)
    )
    return GaussianFit(
        gaussian=from_belief(belief, names),
        posterior=_posterior(record["uncertainty"], size),
        n=int(n) if n.is_integer() else n,
        loglik=read_numbers(record, "loglik", ()),
        shrink=read_numbers(record, "shrink", (), 0, 1),
        ddof=read_numbers(record, "ddof", (), 0, np.nextafter(n, 0)),
        notes=tuple(notes),
        signs=read_numbers(record, "signs", (size,), -1, 1),
        robust=robust,
    )


def _factor(rows: list[Any], size: int) -> np.ndarray:
    require(len(rows) == size, f"'factor' must have {size} rows")
    factor = np.zeros((size, size))
    for target, row in zip(factor, rows, strict=True):
        require(
            isinstance(row, list) and len(row) <= size, "'factor' has a row of the wrong length"
        )
        target[: len(row)] = read_numbers({"factor": row}, "factor", (len(row),), -2e154, 2e154)
    return factor


def _posterior(record: Any, size: int) -> FitPosterior:
    require(isinstance(record, dict), "'uncertainty' must be an object")
    curve, tiny = (max(len(read_list(record, "knots")), 1),), 1e-100
    knots = read_numbers(record, "knots", curve, 0, size)
    require(bool((np.diff(knots) > 0).all()), "'knots' must ascend")
    return FitPosterior(
        read_numbers(record, "counts", (size,), 1, 1 / tiny),
        read_numbers(record, "shared", (size,), tiny, 1 / tiny),
        read_numbers(record, "bias", (), tiny, 1),
        read_numbers(record, "leverage", (), 0, 1),
        read_numbers(record, "cost", (), 0, 1),
        tuple(knots.tolist()),
        tuple(read_numbers(record, "stretch", curve, tiny, 1 / tiny).tolist()),
    )
