"""Kinds are recognised, and fills are values that their columns can hold."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import covary as cv


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(8, 400)) + rng.normal(size=400)
    columns = {
        "enzyme": np.exp(z[0]),
        "visits": pd.array(rng.poisson(np.exp(z[1])), "Int32"),
        "arm": np.array([1, 2, 10])[np.digitize(z[2], [-1, 1])],
        "dose": np.where(z[3] > 0, 0.25, 0.5),
        "smoker": pd.array(z[4] > 0, "boolean"),
        "size": pd.Categorical.from_codes(
            np.digitize(z[5], [-1, 1]), ["S", "M", "L"], ordered=True
        ),
        "percent": np.minimum(80 + 15 * z[6], 100),
        "zip": np.where(z[7] > 0, 10001, 94110),
    }
    return pd.DataFrame(columns).mask(rng.random((400, 8)) < 0.25)


def test_kinds_are_recognised_shown_and_overridden(table):
    kinds = ["number", "whole", "ordered", "ordered", "category", "ordered", "number", "ordered"]
    assert cv.fit(table).kinds == dict(zip(table, kinds, strict=True))
    model = cv.fit(table, kinds={"zip": "category", "visits": "number", "arm": "whole"})
    assert [model.kinds[name] for name in ("zip", "visits", "arm")] == [
        "category",
        "number",
        "whole",
    ]
    assert "zip" not in model.gaussian.names
    assert "category" in repr(model)


def test_fills_draws_and_ends_are_legal(table):
    model = cv.fit(table)
    filled = model.impute(table, 0.99)
    ends = [
        filled.filter(like=side).rename(columns=lambda n: n.rsplit("_")[0])
        for side in ("_low", "_high")
    ]
    for each in filled, *ends, *model.impute(table, draws=3, rng=0):
        assert not each.isna().any(axis=None)
        assert each.enzyme.min() >= 0
        assert each.visits.min() >= 0
        assert (each.visits % 1 == 0).all()
        assert each.percent.max() <= 100
        for name in "arm", "dose", "size", "zip":
            assert each[name].isin(table[name].dropna()).all()
    assert filled.dtypes[:8].equals(table.dtypes)
    pd.testing.assert_frame_equal(filled[table.columns].mask(table.isna()), table)
    assert model.impute(pl.from_pandas(table)).schema["visits"] == pl.Int32


def test_a_new_level_is_kept_and_noted(penguins_csv):
    table = pd.read_csv(penguins_csv)
    model, new = cv.fit(table), table.iloc[[0, 3]].assign(island="Anvers")
    with pytest.warns(cv.CovaryWarning, match="Anvers"):
        filled = model.impute(new)
    assert (filled.island == "Anvers").all()
    assert_array_equal(filled.delta15n, model.impute(new.drop(columns="island")).delta15n)


def test_a_rounded_gaussian_is_one_gaussian_with_whole_fills():
    x = (np.random.default_rng(0).normal(size=(300, 3)) @ np.tri(3) * 10 + 170).round()
    x[::4, 1] = np.nan
    model, plain = cv.fit(x), cv.fit(x, family="gaussian")
    assert model.mixture is None
    assert_array_equal(model.impute(x), plain.impute(x).round())
    height = model.given({0: 180})[1]
    assert height.prob(170, 170).value == pytest.approx(
        np.mean(height.sample(40_000, 0) == 170), abs=0.003
    )


def test_a_column_of_correlations_stays_within_one():
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    table = np.c_[x, np.where(np.arange(600) % 2, np.tanh(x + noise), np.nan)]
    drawn = np.array(cv.fit(table).impute(table, draws=10, rng=0))[..., 1]
    assert 0.99 < abs(drawn).max() <= 1
