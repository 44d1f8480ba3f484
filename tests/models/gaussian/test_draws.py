import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from tests.models.tables import correlated, fit


@pytest.mark.parametrize("shape", [(15, 3), (10, 8)], ids=["plain", "shrunk"])
def test_draws_spread_as_the_intervals_do(shape):
    model = fit(correlated(*shape, 0, 0.7))
    row = np.r_[[1] * (shape[1] - 1), np.nan][None]
    found = np.concatenate(model.impute(row, draws=1000, rng=0))
    _, low, high = model.impute(row, 0.8)
    assert_array_equal(found[:, :-1], 1)
    assert ((low <= found) & (found <= high))[:, -1].mean() == pytest.approx(0.8, abs=0.04)


def test_draws_repeat_and_keep_exact_relations():
    x = correlated(60, 3, 0, 0.7)
    x[:, 2] = x[:, 0] + x[:, 1]
    model, x[::2, 1:] = fit(x), np.nan
    first, second = model.impute(x, draws=2, rng=5)
    assert_array_equal(first, model.impute(x, draws=1, rng=5)[0])
    assert (first != second)[::2, 1:].all()
    assert_allclose(first[:, 2], first[:, 0] + first[:, 1], atol=1e-12)


def test_pooled_intervals_cover_when_holes_depend_on_another_column():
    rng, count, hits = np.random.default_rng(0), 10, []
    for seed in range(150):
        x = correlated(100, 2, rng, 0.7)
        x[x[:, 1] > 0, 0] = np.nan
        columns = np.array(fit(x).impute(x, draws=count, rng=seed))[:, :, 0]
        between = (1 + 1 / count) * columns.mean(axis=1).var(ddof=1)
        total = between + columns.var(axis=1, ddof=1).mean() / 100
        reach = stats.t.ppf(0.975, (count - 1) * (total / between) ** 2) * np.sqrt(total)
        hits.append(abs(columns.mean()) < reach)
    assert 0.91 <= np.mean(hits) <= 0.99


def test_pooled_slopes_cover_when_the_fit_is_shrunk():
    rng, hits = np.random.default_rng(0), []
    for seed in range(25):
        x = correlated(30, 10, rng, 0.7)
        x[rng.random(x.shape) < 0.2] = np.nan
        model = fit(x)
        assert model.shrink
        tables = model.impute(x, draws=10, rng=seed)
        for column in range(9):
            slope = cv.pool(cv.regress(t[:, column], t[:, column + 1]) for t in tables).summary()
            hits.append(slope.low[1] < 0.7 < slope.high[1])
    assert 0.9 <= np.mean(hits) <= 0.99
