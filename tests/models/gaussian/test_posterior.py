"""Intervals include the error of the fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv
from tests.models.tables import correlated, fit


@pytest.mark.parametrize("ddof", [0, 1])
def test_complete_rows_give_the_regression_prediction_interval(ddof):
    x, facts = correlated(12, 5, 0, 0.7), np.array([2.0, -1, 0.5])
    design, point = np.column_stack([np.ones(12), x[:, :3]]), np.r_[1, facts]
    weights, misfit, *_ = np.linalg.lstsq(design, x[:, 3:])
    sd = np.sqrt(misfit / 8 * (1 + point @ np.linalg.solve(design.T @ design, point)))
    interval = stats.t.interval(0.9, 8, point @ weights, sd)
    model = fit(x, ddof=ddof)
    summary = model.given(dict(enumerate(facts))).summary(0.9)
    assert_allclose([summary.low, summary.high, summary.sd], [*interval, sd])
    _, low, high = model.impute([[*facts, np.nan, np.nan]], 0.9)
    assert_allclose([low[0, 3:], high[0, 3:]], interval)


def test_a_repeated_fact_costs_no_degree_of_freedom():
    x = correlated(10, 2, 0, 0.7)
    twice = fit(x[:, [0, 0, 1]]).given({0: 1, 1: 1})
    assert_allclose(twice.summary().high, fit(x).given({0: 1}).summary().high)


@pytest.mark.parametrize(
    ("count", "size", "missing", "repeats", "bounds"),
    [
        (20, 8, 0, 150, (0.93, 0.97)),
        (50, 20, 0, 40, (0.93, 0.97)),
        (20, 8, 0.15, 50, (0.93, 0.97)),
        (50, 20, 0.15, 15, (0.93, 0.97)),
        (180, 20, 0.15, 6, (0.93, 0.97)),
        (40, 60, 0, 8, (0.9, 0.99)),
        (40, 60, 0.15, 4, (0.9, 0.99)),
    ],
)
def test_intervals_hold_what_they_claim(count, size, missing, repeats, bounds):
    rng, held = np.random.default_rng(size), {"fitted": [], "new": []}
    for _ in range(repeats):
        truth = correlated(count + 150, size, rng, 0.7)
        hole = rng.random(truth.shape) < np.r_[[missing] * count, [0.15] * 150][:, None]
        x = np.where(hole, np.nan, truth)
        model = fit(x[:count])
        _, low, high = np.hstack([model.impute(part, 0.95) for part in np.split(x, [count])])
        inside = (low <= truth) & (truth <= high)
        held["fitted"] += inside[:count][hole[:count]].tolist()
        held["new"] += inside[count:][hole[count:]].tolist()
    for hits in filter(None, held.values()):
        assert bounds[0] <= np.mean(hits) <= bounds[1]


@pytest.mark.parametrize("options", [{}, {"shrink": 0.3}, {"robust": True}])
def test_the_fitted_table_is_recognised_after_loading(options, tmp_path):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((45, 6)) < 0.15, np.nan, correlated(45, 6, rng, 0.7))
    fit(x, **options).save(tmp_path / "model.json")
    model, hole = cv.load(tmp_path / "model.json"), np.isnan(x)
    own, new = model.impute(x[::-1], 0.95)[2][::-1], model.impute(np.tile(x, (2, 1)), 0.95)[2][:45]
    assert np.mean(own[hole] > new[hole] + 1e-6) > 0.8
