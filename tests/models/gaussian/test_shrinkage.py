import numpy as np
import pytest

import covary as cv
from tests.models.tables import assert_same, correlated, punch


def test_a_number_shrinks_the_correlations_alone():
    x = correlated(40, 3) * [1, 1e3, 1e-3]
    cov, model = np.cov(x.T), cv.fit(x, shrink=0.25)
    assert_same(model.gaussian, x.mean(axis=0), 0.75 * cov + 0.25 * np.diag(cov.diagonal()), 1e-12)
    assert model.loglik == pytest.approx(cv.fit(x, ddof=0, shrink=0.25).gaussian.logpdf(x).sum())
    holed = punch(x)
    apart = np.nanmean(holed, axis=0), np.diag(np.nanvar(holed, axis=0))
    assert_same(cv.fit(holed, ddof=0, shrink=1).gaussian, *apart, 1e-8)


@pytest.mark.parametrize("share", [0, 0.15])
def test_more_columns_than_rows_are_shrunk_and_say_so(share):
    x = correlated(240, 30)
    model = cv.fit(punch(x[:20], share))
    assert model.gaussian.rank == 30
    assert f"shrunk by {100 * model.shrink:.2g}%" in repr(model)
    others = [cv.fit(punch(x[:20], share), shrink=amount) for amount in (0.08, 1)]
    best, *worse = (each.gaussian.logpdf(x[20:]).mean() for each in (model, *others))
    assert best > max(worse)


def test_an_unbounded_likelihood_is_shrunk_or_refused():
    x = correlated(300, 5)
    x[3:, 1] = np.nan
    assert cv.fit(x).shrink > 0
    with pytest.raises(cv.CovaryError, match=r"no maximum.*shrink"):
        cv.fit(x, shrink=0)
