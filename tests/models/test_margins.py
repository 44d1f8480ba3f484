import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from tests.models.tables import correlated


def test_log_columns_answer_in_their_own_units():
    logs = pd.DataFrame(correlated(60, 3, 0, 0.7), columns=list("abc"))
    logs.loc[::4, "a"] = np.nan
    table = logs.assign(a=np.exp(logs.a), b=np.exp(logs.b))
    model, plain = cv.fit(table, log=["b", "a"]), cv.fit(logs)
    ours, theirs = model.given(b=np.e).summary(), plain.given(b=1).summary()
    for field in "estimate", "low", "high":
        assert_allclose(ours[field], [np.exp(theirs[field][0]), theirs[field][1]])
    assert "'a' are medians" in repr(ours)
    filled = model.impute(table, 0.95)
    assert_allclose(filled.a_low, np.exp(plain.impute(logs, 0.95).a_low))
    assert_array_equal(filled.a[table.a.notna()], table.a.dropna())
    exact = cv.fit(table, log=["a", "b"], ddof=0).distribution
    assert model.loglik == pytest.approx(exact.logpdf(table).sum())
    with pytest.raises(cv.CovaryError, match="'b' holds 0"):
        model.given(b=0)
