"""A table of very many columns gets a factor model, which answers as the same dense one would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.algebra.belief import Belief
from covary.distributions.holes import Solver
from covary.models.estimation.factor import FactorModel
from covary.models.gaussian.factors import FactorSolver
from tests.models.tables import fit, punch

SIZE = 6000


@pytest.fixture(scope="module")
def table():
    """80 rows to fit and 20 new ones: complete, with holes, and without their noise."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(100, 3)) @ rng.normal(size=(3, SIZE))
    truth = signal + rng.normal(size=signal.shape)
    truth[:, 5] = signal[:, 5] = 7
    return truth, punch(truth, 0.1), signal


@pytest.fixture(scope="module")
def model(table):
    return fit(table[1][:80])


@pytest.mark.parametrize("share", [0, 0.3])
def test_the_solver_equals_the_dense_one(share):
    rng = np.random.default_rng(0)
    mean, loadings, noise = rng.normal(size=9), rng.normal(size=(9, 2)), rng.uniform(0.5, 2, 9)
    ours = FactorSolver(FactorModel(mean, loadings, noise))
    dense = Solver(Belief(mean, np.c_[loadings, np.diag(noise)]), 0)
    x = punch(3 * rng.normal(size=(30, 9)), share)
    x[0] = np.nan if share else x[0]
    assert_allclose(ours.blame(x), dense.blame(x.copy()), atol=1e-12)
    found, expected = ours.solve(x), dense.solve(x)
    order = np.lexsort((expected.column, expected.row))
    assert_allclose(found[:4], np.array(expected[:4])[:, order])


def test_holes_are_filled_within_intervals_that_hold(model, table):
    truth, x, signal = table
    assert "3 common factors" in model.notes[0]
    for rows in slice(80), slice(80, None):
        (filled, low, high), hole = model.impute(x[rows], 0.95), np.isnan(x[rows])
        assert np.std((filled - signal[rows])[hole]) < 0.3  # against noise of 1
        inside = (low <= truth[rows]) & (truth[rows] <= high)
        assert inside[hole].mean() == pytest.approx(0.95, abs=0.007)
        assert_array_equal(filled[:, 5], 7)


def test_draws_spread_as_the_intervals_do(model, table):
    x = table[1][80:]
    drawn, (_, low, high) = model.impute(x, draws=1, rng=0)[0], model.impute(x, 0.8)
    assert ((low <= drawn) & (drawn <= high))[np.isnan(x)].mean() == pytest.approx(0.8, abs=0.015)


def test_a_prediction_is_the_fill_of_its_row(model):
    row = np.r_[[1.0, -2, 0.5], np.full(SIZE - 3, np.nan)]
    summary = model.given(dict(enumerate(row[:3]))).summary()
    filled = np.array(model.impute(row[None], 0.95))[:, 0, 3:]
    assert_allclose([summary.estimate, summary.low, summary.high], filled)


def test_a_wrong_cell_is_flagged_and_blamed(model, table):
    x = table[1][80:].copy()
    x[3, 11] = 60
    scores = model.outliers(x)
    assert (np.flatnonzero(scores.outlier).tolist(), scores.column[3]) == ([3], 11)
    assert not model.outliers(table[1][:80]).outlier.any()


def test_it_is_saved_in_its_own_form(model, table, tmp_path):
    model.save(path := tmp_path / "model.json")
    assert path.stat().st_size < 300 * SIZE
    x = table[1][80:]
    assert_array_equal(cv.load(path).impute(x, 0.9), model.impute(x, 0.9))


@pytest.mark.filterwarnings("ignore:.*never negative")
def test_units_never_matter(model, table):
    unit = 10.0 ** np.linspace(-6, 6, SIZE) * (-1) ** np.arange(SIZE)
    x = table[1][:80]
    assert_allclose(fit(x * unit).impute(x * unit) / unit, model.impute(x), atol=1e-7)


def test_a_number_for_shrink_is_refused(table):
    with pytest.raises(cv.CovaryError, match=r"Over 5,000 columns.*shrink='auto'"):
        fit(table[0], shrink=0.5)
