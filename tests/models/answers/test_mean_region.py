import numpy as np
import pytest
from scipy import stats

import covary as cv
from covary.models.answers.mean_region import mean_region


def region(rows, level=0.95, ddof=1):
    fitted = cv.Gaussian(rows.mean(axis=0), cov=np.atleast_2d(np.cov(rows.T, ddof=ddof)))
    return mean_region(fitted, len(rows), level, ddof=ddof)


@pytest.mark.parametrize("ddof", [0, 1])
def test_one_column_gives_students_interval(ddof):
    rows = np.random.default_rng(0).normal(size=(7, 1))
    ours, theirs = region(rows, 0.9, ddof), stats.ttest_1samp(rows[:, 0], 0.3)
    assert ours.center + ours.semi_axes == pytest.approx(theirs.confidence_interval(0.9).high)
    assert ours.p_value([0.3]) == pytest.approx(theirs.pvalue)


def test_p_values_are_uniform_at_the_true_mean():
    samples = np.random.default_rng(0).normal(size=(500, 6, 3)) @ np.triu(np.ones((3, 3)))
    regions = [region(rows, 0.8) for rows in samples]
    p = np.array([each.p_value([0, 0, 0]) for each in regions])
    assert stats.kstest(p, "uniform").pvalue > 0.01
    assert [each.contains([0, 0, 0]) for each in regions] == (p > 0.2).tolist()


def test_a_repeated_column_changes_nothing():
    rows = np.random.default_rng(0).normal(size=(9, 2))
    assert region(rows[:, [0, 1, 1]]).p_value([0, 1, 1]) == pytest.approx(
        region(rows).p_value([0, 1])
    )


def test_it_says_what_it_is():
    assert "Confidence region for the mean of 0, 1, from 3 rows" in repr(region(np.eye(3)[:, :2]))


def test_refusals():
    with pytest.raises(cv.CovaryError, match="more rows than columns"):
        region(np.eye(3))
    with pytest.raises(cv.CovaryError, match="needs a value for each"):
        region(np.eye(3)[:, :2]).p_value({0: 1})
