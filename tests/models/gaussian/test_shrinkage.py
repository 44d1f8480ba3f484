import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary as cv
from tests.models.tables import assert_same, correlated, fit, punch


def test_a_number_shrinks_the_correlations_alone():
    x = correlated(40, 3) * [1, 1e3, 1e-3]
    cov, model = np.cov(x.T), fit(x, shrink=0.25)
    assert_same(model.gaussian, x.mean(axis=0), 0.75 * cov + 0.25 * np.diag(cov.diagonal()), 1e-12)
    assert model.loglik == pytest.approx(fit(x, ddof=0, shrink=0.25).gaussian.logpdf(x).sum())
    holed = punch(x)
    apart = np.nanmean(holed, axis=0), np.diag(np.nanvar(holed, axis=0))
    assert_same(fit(holed, ddof=0, shrink=1).gaussian, *apart, 1e-8)


@pytest.mark.parametrize("share", [0, 0.15])
def test_more_columns_than_rows_are_shrunk_and_say_so(share):
    x = correlated(240, 30)
    model = fit(punch(x[:20], share))
    assert model.gaussian.rank == 30
    assert f"shrunk by {100 * model.shrink:.2g}%" in repr(model)
    others = [fit(punch(x[:20], share), shrink=amount) for amount in (0.08, 1)]
    best, *worse = (each.gaussian.logpdf(x[20:]).mean() for each in (model, *others))
    assert best > max(worse)


def test_an_unbounded_likelihood_is_shrunk_or_refused():
    x = correlated(300, 5)
    x[3:, 1] = np.nan
    with pytest.raises(cv.CovaryError, match=r"no maximum.*shrink='auto'"):
        fit(x, shrink=0)
    assert fit(x, shrink="auto").shrink > 0


def factor_rows(count, size, factors=3, seed=0):
    """Rows, and their covariance. The first factor is one that all columns share."""
    rng = np.random.default_rng(seed)
    loadings = np.c_[rng.uniform(0.6, 1.4, size), 0.5 * rng.normal(size=(size, factors - 1))]
    noise = rng.uniform(0.7, 1.5, size)
    x = rng.normal(size=(count, factors)) @ loadings.T + noise * rng.normal(size=(count, size))
    return x, cv.Gaussian(np.zeros(size), cov=loadings @ loadings.T + np.diag(noise**2))


@pytest.mark.parametrize("share", [0, 0.15])
@pytest.mark.parametrize("count", [30, 89, 91, 180])
def test_what_the_columns_share_is_kept_with_no_cliff(count, share):
    x, truth = factor_rows(count, 60)
    model, equal = fit(punch(x, share)), np.full(60, 1 / 60)
    assert "common factor" in model.notes[0]
    assert (equal @ model.gaussian).sd == pytest.approx(x.mean(axis=1).std(ddof=1), rel=0.05)
    toward_zero = min(truth.kl(fit(punch(x, share), shrink=s).gaussian) for s in (0.2, 0.5))
    assert truth.kl(model.gaussian) < toward_zero


def test_a_factor_prior_keeps_the_variances_and_ignores_the_order_of_columns():
    x = factor_rows(40, 30)[0]
    model, backwards = fit(x), fit(x[:, ::-1])
    assert_allclose(model.gaussian.sd, x.std(axis=0, ddof=1))
    assert_allclose(model.given({0: 1, 5: 2}).sd, backwards.given({29: 1, 24: 2}).sd[::-1])


@pytest.mark.parametrize("share", [0, 0.15])
def test_pairs_keep_the_correlation_that_no_factor_explains(share):
    (x, common), rng = factor_rows(60, 40, factors=1), np.random.default_rng(1)
    x += 1.5 * np.repeat(rng.normal(size=(60, 20)), 2, axis=1)
    model, units = fit(x := punch(x, share)), 10.0 ** rng.integers(-6, 7, 40)
    assert model.notes[0].count("linked pairs") == 1
    corr = model.gaussian.corr
    truth, unpaired = (
        cv.Gaussian(common.mean, cov=common.cov + 2.25 * pairs)
        for pairs in (np.kron(np.eye(20), np.ones((2, 2))), np.eye(40))
    )
    assert truth.kl(model.gaussian) < 0.75 * truth.kl(unpaired)
    assert_allclose(fit((x * units)[:, ::-1]).gaussian.corr[::-1, ::-1], corr, atol=1e-6)


def test_nothing_is_shrunk_with_many_rows_or_no_gain():
    assert fit(factor_rows(1200, 60)[0]).shrink == 0
    rng = np.random.default_rng(0)
    assert fit(rng.normal(size=(60, 20)) @ rng.normal(size=(20, 20))).shrink == 0


@pytest.mark.parametrize(("count", "share"), [(14, 0), (45, 0.15)])
def test_a_total_and_a_copy_stay_exact_when_the_rest_is_shrunk(count, share):
    x = correlated(count, 16) + 10
    x[:, 14], x[:, 15] = x[:, 0] + x[:, 7], 3 * x[:, 4]
    model = fit(holed := punch(x, share))
    assert (model.shrink > 0, model.gaussian.rank) == (True, 14)
    holed[:4] = np.nan
    drawn = model.impute(holed, draws=1, rng=0)[0]
    assert_allclose(drawn[:, 14:], np.c_[drawn[:, 0] + drawn[:, 7], 3 * drawn[:, 4]])


def test_stocks_fall_with_the_market(shared):
    returns = pd.read_csv(shared / "returns" / "stocks.csv")[:252]
    model = fit(returns.copy().assign(market=returns.mean(axis=1)))
    portfolio = np.full(220, 1 / 220) @ model.given(market=-300)
    assert portfolio.mean == pytest.approx(-300, rel=0.03)


def test_the_least_variance_portfolio_beats_ledoit_and_wolfs(shared):
    from sklearn.covariance import ledoit_wolf

    returns, ratios = pd.read_csv(shared / "returns" / "stocks.csv").to_numpy(float), []
    for start in range(0, 301, 100):
        past, future = np.split(returns[start : start + 276, :150], [150])
        estimates = fit(past).gaussian.cov, ledoit_wolf(past)[0]
        weights = np.linalg.solve(estimates, np.ones(150))
        ratios.append(np.divide(*(future @ weights.T / weights.sum(axis=1)).std(axis=0)))
    assert np.mean(ratios) < 0.93
