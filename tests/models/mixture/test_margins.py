"""A shifted logarithm is a change of variables, and is chosen where it helps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv
from covary.models.mixture.margins import STRAIGHT, ShiftedLog


@pytest.mark.parametrize("logged", [False, True])
def test_it_inverts_and_has_the_slope_that_it_states(logged):
    rows = np.random.default_rng(0).gamma(3, size=(200, 3)) * [1e-9, 1, 1e9]
    margins = ShiftedLog.straight(rows, np.full(3, logged))
    margins = margins.fitted(rows, np.array([0.15, STRAIGHT, -0.1]))
    cells = np.geomspace(0.01, 100, 41)[:, None] * [1e-9, 1, 1e9]  # far past both ends
    latent = margins.to_latent(cells)
    assert_allclose(margins.to_cells(latent), cells, rtol=1e-9)
    steps = margins.to_latent(cells * (1 + 1e-6)) - margins.to_latent(cells * (1 - 1e-6))
    assert_allclose(np.exp(margins.log_slope(cells)), steps / (2e-6 * cells), rtol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_column_gets_its_quantiles(sign):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = sign * (np.exp(0.6 * x + 0.5 * rng.normal(size=3000)) - 7)
    levels = np.array([0.05, 0.5, 0.95])
    found = cv.fit({"x": x, "y": y}).given(x=1.0)["y"].quantile(levels if sign > 0 else 1 - levels)
    assert_allclose(sign * found + 7, stats.lognorm(0.5, scale=np.exp(0.6)).ppf(levels), rtol=0.07)


@pytest.mark.parametrize("noise", [1e-3, 0.2, 1])
@pytest.mark.parametrize("shape", [stats.expon(), stats.uniform(0, 8)], ids=["skewed", "flat"])
def test_a_straight_line_goes_on_past_the_data(shape, noise):
    rng = np.random.default_rng(0)
    x = shape.rvs(500, rng)
    model = cv.fit({"x": x, "y": 2 * x + 5 + rng.normal(0, noise, 500)})
    assert model.mixture is not None
    with pytest.warns(cv.CovaryWarning, match="'x' is outside.*extrapolation"):
        far = model.given(x=[15, 40])["y"]
    assert_allclose(far.mean, [35, 85], rtol=0.01 + noise / 10)
    assert model.given(x=1.0).sd == pytest.approx(noise, rel=0.2)
    assert "extrapolation" in far.summary().notes[0]


def test_a_point_mass_keeps_its_share_in_draws():
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, 2000))
    spent = np.where(z > 0.3, np.exp(z + noise), 0)
    table = {"income": z + rng.normal(size=2000), "spent": spent, "share": rng.beta(2, 0.6, 2000)}
    _, drawn, share = cv.fit(table).given().sample(4000, rng=0).T
    assert np.mean(drawn == 0) == pytest.approx(stats.norm.cdf(0.3), abs=0.06)
    assert drawn.min() == 0
    assert 0 <= share.min() < share.max() <= 1


def test_draws_reach_a_long_tail_that_is_mostly_missing():
    ratios = []
    for seed in range(25):
        z, noise, luck = (rng := np.random.default_rng(seed)).normal(size=(3, 300))
        y, hidden = np.exp(0.8 * z + 0.5 * noise), 1.2 * z - 1 > rng.logistic(size=300)
        table = np.c_[z, luck, np.where(hidden, np.nan, y)]
        drawn = np.array(cv.fit(table).impute(table, draws=4, rng=seed))
        ratios.append(drawn[..., 2].mean() / y.mean())
    assert np.mean(ratios) == pytest.approx(1, abs=0.025)


def test_a_column_and_its_logarithm_fill_each_other():
    logs, other = np.random.default_rng(0).normal(size=(2, 400))
    table = np.c_[np.exp(logs), logs, other]
    table[::5, 0] = table[1::5, 1] = np.nan
    filled = cv.fit(table).impute(table)
    assert np.median(abs(np.log(filled[:, 0]) - filled[:, 1])[::5]) < 0.03
