"""A ``GaussianFit`` as a JSON object, as docs/model-file.md describes it."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from covary.algebra.belief import Belief
from covary.algebra.covariance import Dense, LowRank
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.models.gaussian.fitted import GaussianFit
from covary.models.gaussian.posterior import FitPosterior
from covary.models.records import read_list, read_numbers, require

_TINY, _HUGE = 1e-100, 2e154
_MOST_ENTRIES = 5000**2  # of a factor


def to_record(fit: GaussianFit) -> dict[str, Any]:
    belief, posterior = belief_of(fit.gaussian), fit.posterior
    covariance = belief.covariance
    factor, noise = covariance.parts() if isinstance(covariance, LowRank) else (belief.factor, None)
    return {
        "n": fit.n,
        "loglik": fit.loglik,
        "ddof": fit.ddof,
        "shrink": fit.shrink,
        "notes": list(fit.notes),
        "mean": belief.mean.tolist(),
        "factor": [np.trim_zeros(row, "b").tolist() for row in factor],
        "noise": None if noise is None else noise.tolist(),
        "signs": fit.signs.tolist(),
        "posterior": {
            field: None if value is None else np.asarray(value, float).tolist()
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
    n, factor = read_numbers(record, "n", (), 1), read_list(record, "factor")
    mean = read_numbers(record, "mean", (size,))
    covariance: Dense | LowRank
    if record.get("noise") is None:
        covariance = Dense(_factor(factor, size, size))
    else:
        width = max((len(row) for row in factor if isinstance(row, list)), default=0)
        noise = read_numbers(record, "noise", (size,), 0, _HUGE)
        covariance = LowRank(_factor(factor, size, max(width, 1)), noise)
    gaussian = from_belief(Belief(mean, covariance), names)
    is_first_version = "uncertainty" in record
    return GaussianFit(
        gaussian=gaussian,
        posterior=(
            _migrate(record["uncertainty"], gaussian, n)
            if is_first_version
            else _posterior(record["posterior"], size)
        ),
        n=int(n) if n.is_integer() else n,
        loglik=read_numbers(record, "loglik", ()),
        shrink=read_numbers(record, "shrink", (), 0, 1),
        ddof=read_numbers(record, "ddof", (), 0, np.nextafter(n, 0)),
        notes=tuple(notes),
        signs=read_numbers(record, "signs", (size,), -1, 1),
        robust=robust,
    )


def _factor(rows: list[Any], size: int, width: int) -> np.ndarray:
    require(len(rows) == size, f"'factor' must have {size} rows")
    require(size * width <= _MOST_ENTRIES, "'factor' is too large")
    factor = np.zeros((size, width))
    for target, row in zip(factor, rows, strict=True):
        fits = isinstance(row, list) and len(row) <= width
        require(fits, "'factor' has a row of the wrong length")
        target[: len(row)] = read_numbers({"factor": row}, "factor", (len(row),), -_HUGE, _HUGE)
    return factor


def _unshrunk_posterior(record: Any, size: int) -> FitPosterior:
    """The fields that both versions have."""
    require(isinstance(record, dict), "the error of the fit must be an object")
    return FitPosterior(
        read_numbers(record, "counts", (size,), 1, 1 / _TINY),
        read_numbers(record, "shared", (size,), _TINY, 1 / _TINY),
        read_numbers(record, "bias", (), _TINY, 1),
        read_numbers(record, "leverage", (), 0, 1),
    )


def _posterior(record: Any, size: int) -> FitPosterior:
    def curve(key: str, least: float) -> Any:
        return None if record[key] is None else read_numbers(record, key, (size,), least, 1 / _TINY)

    return replace(
        _unshrunk_posterior(record, size),
        rows_share=tuple(read_numbers(record, "rows_share", (2,), -1, 2).tolist()),
        parameters=curve("parameters", 0),
        residual=curve("residual", _TINY),
        shortfall=read_numbers(record, "shortfall", ()),
    )


def _migrate(record: Any, gaussian: Gaussian, n: float) -> FitPosterior:
    """Version 1 had one ``cost`` for each given column, and a ``stretch`` that was measured."""
    posterior = _unshrunk_posterior(record, size := len(gaussian.names))
    cost, leverage = read_numbers(record, "cost", (), 0, 1), posterior.leverage
    points = (max(len(read_list(record, "knots")), 1),)
    knots = read_numbers(record, "knots", points, 0, size)
    stretch = read_numbers(record, "stretch", points, _TINY**0.5, _TINY**-0.5)
    require(bool((np.diff(knots) > 0).all()), "'knots' must ascend")
    if leverage == 1:
        return posterior
    live, given = gaussian.sd > 0, np.arange(size)
    variances = np.linalg.eigvalsh(gaussian.corr[live][:, live]) if live.any() else np.ones(1)
    shares = np.clip(1 - (1 - leverage) / variances, 0, 1)
    return replace(
        posterior,
        rows_share=(float(shares.mean()), float(np.mean(shares**2))),
        parameters=cost * given,
        residual=np.interp(given, knots, stretch) ** 2,
        shortfall=n * gaussian.rank * (leverage - cost**0.5) / max(leverage, 0.01),
    )
