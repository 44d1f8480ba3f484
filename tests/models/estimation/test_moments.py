import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary as cv
from tests.models.tables import correlated, fit


def test_moments_merge_by_name():
    frame = pd.DataFrame(correlated(90, 3) * [1e-3, 1, 1] + [1.7e9, 0, 0], columns=list("tab"))
    batches = frame[:0], frame[:1], frame[1:50][list("bta")], frame[50:]
    total = sum(map(cv.Moments, batches))
    assert_allclose(total.cov(), (frame - [1.7e9, 0, 0]).cov(), rtol=1e-11)
    assert_allclose(fit(total).given(a=1).sd, fit(frame).given(a=1).sd, rtol=1e-9)
    with pytest.raises(cv.CovaryError, match="'a' has a missing"):
        cv.Moments({"a": [1, np.nan], "b": [1, 2]})
