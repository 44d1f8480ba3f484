"""The posterior in a model file: that of version 1 migrates, and a damaged one is refused."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary as cv
from covary.models.gaussian import record
from tests.models.tables import correlated, fit, punch

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_first_version_with_measured_intervals_keeps_them(penguins_csv):
    """Its intervals were calibrated on held-out rows. The expected ones are the first release's."""
    model = cv.load(FIXTURES / "calibrated-version-1.json")
    rows = pd.read_csv(penguins_csv)[list(model.names)][::26].to_numpy(float)
    expected = json.loads((FIXTURES / "calibrated-version-1-intervals.json").read_text())
    x = punch(rows, 0.3)
    assert_allclose(np.array(model.impute(x, 0.95))[:, np.isnan(x)], expected, rtol=1e-9)


def test_every_damaged_field_of_a_posterior_is_refused():
    model = fit(punch(correlated(12, 8)))
    sound = record.to_record(model.latent)
    for key in sound["posterior"]:
        for damage in "x", [[{}]], float("nan"), [1.0] * 3:
            damaged = {**sound, "posterior": {**sound["posterior"], key: damage}}
            with pytest.raises(ValueError, match=key):
                record.from_record(damaged, model.names)
