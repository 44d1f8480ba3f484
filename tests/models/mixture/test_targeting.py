"""Fills of a column whose holes gather where it is high."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import covary as cv
from covary.models.mixture import fit

KINDS = "number", "amount", "flag", "category"


def table_and_holes(kind, seed, size=2000):
    """Among many columns, mixtures are too coarse for a sharp turn where few cells are seen."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(size, 12))
    x[:, -1] = x[:, -1] > 0
    signal = 3 * np.maximum(x[:, 0] - 0.5, 0) + rng.logistic(size=size) / 2
    y = {
        "number": signal + 2 * rng.normal(size=size),  # a tilt reaches about one residual sd
        "amount": (signal > 1) * rng.lognormal(0, 0.3, size),
        "flag": 1.0 * (signal > 1.5),
        "category": np.where(signal > 1.5, "high", rng.choice(["low", "other"], size)),
    }[kind]
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return table, table.assign(y=table.y.mask(rng.random(size) < expit(1.5 * x[:, 0] - 1)))


def bias(kind):
    """Of the mean of the drawn tables, in sds."""
    errors = []
    for seed in range(4):
        table, holed = table_and_holes(kind, seed)
        truth, *draws = (
            each.y == "high" if kind == "category" else each.y
            for each in [table, *cv.fit(holed).impute(holed, draws=10, rng=0)]
        )
        errors.append((np.mean(draws) - truth.mean()) / truth.std())
    return np.mean(errors)


@pytest.mark.parametrize("kind", KINDS)
def test_the_mean_is_right_though_the_mixtures_alone_miss_it(kind, monkeypatch):
    targeted = bias(kind)
    monkeypatch.setattr(fit, "targeted", lambda ensemble, *_: ensemble)
    assert abs(targeted) < 0.04 < abs(bias(kind))


def test_holes_at_random_leave_the_fit_as_it_is(monkeypatch):
    table, _ = table_and_holes("number", 0)
    holed = table.mask(np.random.default_rng(1).random(table.shape) < 0.3)
    filled = cv.fit(holed).impute(holed)
    monkeypatch.setattr(fit, "targeted", lambda ensemble, *_: ensemble)
    assert_array_equal(cv.fit(holed).impute(holed), filled)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_units_and_order_change_nothing(kind):
    _, holed = table_and_holes(kind, 0, 600)
    other = (holed * ([-1e6] + [1e-3] * 12)).sample(frac=1, random_state=0).iloc[:, ::-1]
    first, second = (cv.fit(each).impute(each).sort_index().y for each in (holed, other))
    assert_allclose(second * 1e3, first, rtol=1e-7, atol=1e-9)
