"""The robust fit against scikit-learn and R, the cost of outlier scores, and their calibration."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.covariance import MinCovDet

import covary as cv
from benchmarks.harness import Row, duration, memory, race, seconds
from benchmarks.r import race_r

fit_gaussian = partial(cv.fit, family="gaussian")


def correlated(rng, count, size):
    lags = abs(np.subtract.outer(range(size), range(size)))
    return rng.normal(size=(count, size)) @ np.linalg.cholesky(0.6**lags).T


def with_holes(rng, x, share):
    return np.where(rng.random(x.shape) < share, np.nan, x)


def same_center(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=0.02)


def robust_fit(rng):
    x = correlated(rng, 20_000, 10)
    x[:2000] += 8
    work = "robust fit, 20,000 x 10"

    def ours():
        return fit_gaussian(x, robust=True).gaussian.mean

    peer = {"MinCovDet": lambda: MinCovDet(random_state=0).fit(x).location_}
    yield race(work, ours, peer, 100, same_center)
    yield race_r(work, ours, "robustbase", "covMcd", "covMcd(x)$center", x, 2, same_center)


def cost(work, model, table):
    model.outliers(table), model.impute(table)
    scoring, filling = seconds(lambda: model.outliers(table)), seconds(lambda: model.impute(table))
    figure = f"{scoring / filling:.2f} of impute ({duration(scoring)})"
    return Row(f"outlier scores, {work}, 15% missing", figure, "2 at most", scoring <= 2 * filling)


def calibration(rng, count, size, holes, tables):
    """What clean tables give under a robust fit: their own rows, and as many new ones."""
    results = []
    for _ in range(tables):
        own, new = np.split(with_holes(rng, correlated(rng, 2 * count, size), holes), 2)
        model = fit_gaussian(own, robust=True)
        own, new = model.outliers(own), model.outliers(new)
        results.append(
            [np.mean(own.p_value < 0.025), np.mean(new.p_value < 0.025), any(own.outlier)]
        )
    own, new, alarms = np.mean(results, axis=0)
    return Row(
        f"clean rows with p < 0.025, {count:,} x {size}, {holes:.0%} missing",
        f"{own:.1%} fitted, {new:.1%} new; a flag in {alarms:.0%} of {tables} tables",
        "0.5% to 5%",
        min(own, new) >= 0.005 and max(own, new) <= 0.05,
    )


def rows():
    rng = np.random.default_rng(0)
    yield from robust_fit(rng)
    for count, size in (2000, 8), (400_000, 8), (60_000, 48):
        x = with_holes(rng, correlated(rng, count, size), 0.15)
        model = fit_gaussian(x, robust=size == 8)
        for kind, table in ("array", x), ("pandas", pd.DataFrame(x)), ("Polars", pl.DataFrame(x)):
            yield cost(f"{kind} {count:,} x {size}", model, table)
    x = with_holes(rng, correlated(rng, 3_000_000, 4), 0.15)
    model = fit_gaussian(x[:1000])
    yield memory("outlier scores, 3,000,000 x 4", lambda: model.outliers(x))
    for case in (50, 10, 0, 200), (50, 10, 0.15, 30), (100, 30, 0, 50), (1000, 5, 0, 100):
        yield calibration(rng, *case)
