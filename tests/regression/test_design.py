"""Text, categories and booleans as predictors."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import covary as cv


@pytest.fixture(scope="module")
def penguins(penguins_csv):
    table = pd.read_csv(penguins_csv)[["species", "sex", "flipper_length_mm", "body_mass_g"]]
    return table.dropna().assign(sex=lambda t: t.sex == "male").reset_index(drop=True)


def indicators(table, drop_first=True):
    dummies = pd.get_dummies(table.species, drop_first=drop_first)
    return np.c_[dummies, table.sex, table.flipper_length_mm].astype(float)


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        lambda table: table.astype({"species": "category"}),
        lambda table: table.to_dict("list"),
        pl.from_pandas,
        lambda table: pl.from_pandas(table).lazy(),
        pa.Table.from_pandas,
    ],
    ids=["pandas", "categorical", "mapping", "polars", "lazy", "arrow"],
)
def test_each_level_but_the_first_gets_a_weight(penguins, form):
    fit = cv.regress(form(penguins), "body_mass_g")
    expected = cv.regress(indicators(penguins), penguins.body_mass_g)
    assert fit.weights.names[1:4] == ("species=Chinstrap", "species=Gentoo", "sex")
    assert_allclose(fit.summary().high, expected.summary().high)
    gentoo = penguins[penguins.species == "Gentoo"].reset_index(drop=True)[:3]
    at = np.c_[[0] * 3, [1] * 3, gentoo.sex, gentoo.flipper_length_mm]
    assert_allclose(fit.predict(form(gentoo)).sd, expected.predict(at).sd)


def test_one_row_and_a_separate_y_and_an_update(penguins):
    X, y = penguins.drop(columns="body_mass_g"), penguins.body_mass_g
    fit = cv.regress(X, y[::-1])
    for row in X.iloc[5], dict(X.iloc[5]):
        assert_allclose(fit.predict(row).mean, fit.predict(X).mean[5])
    parts = cv.regress(X[::2], y[::2]).update(penguins[1::2], "body_mass_g")
    assert_allclose(parts.weights.mean, fit.weights.mean)


def test_without_an_intercept_the_first_category_keeps_every_level(penguins):
    fit = cv.regress(penguins, "body_mass_g", intercept=False)
    expected = np.linalg.lstsq(indicators(penguins, drop_first=False), penguins.body_mass_g)[0]
    assert_allclose(fit.weights.mean, expected)


def test_what_can_explain_nothing_is_skipped_with_a_note(penguins):
    table = penguins.assign(site="Palmer", day=pd.Timestamp("2020-01-01"), spare=np.nan)
    table.loc[table.species == "Adelie", "body_mass_g"] = np.nan
    fit = cv.regress(table, "body_mass_g")
    assert fit.weights.names == ("intercept", "species=Gentoo", "sex", "flipper_length_mm")
    assert all(repr(name) in repr(fit) for name in ("site", "day", "spare"))


def test_refusals(penguins):
    with pytest.raises(cv.CovaryError, match="'species' holds labels"):
        cv.regress(penguins, "species")
    with pytest.raises(cv.CovaryError, match=r"y has shape \(2,\)"):
        cv.regress(penguins, [1, 2])
    with pytest.raises(cv.CovaryError, match=r"one of 'Adelie', .* in row 0, column 'species'"):
        cv.regress(penguins, "body_mass_g").predict(penguins[:1].assign(species="Emperor"))


def test_limits_are_refused_and_can_be_drawn_first():
    rng = np.random.default_rng(0)
    x = rng.normal(10, 1, 300)
    cells = [f"{value:.3f}" if value > 9.5 else "<9.5" for value in x]
    table = pd.DataFrame({"x": cells, "y": 2 * x + rng.normal(size=300)})
    with pytest.raises(cv.CovaryError, match=r"'x' has cells such as <0.5.*Draw them first"):
        cv.regress(table, "y")
    tables = cv.fit(table).impute(table, draws=10, rng=0)
    summary = cv.pool(cv.regress(each, "y") for each in tables).summary()
    assert summary.low[1] < 2 < summary.high[1]


def test_kinds_makes_numbers_a_category():
    table = {"arm": [1, 1, 2, 2, 3, 3], "y": [0.0, 2, 5, 7, 1, 5]}
    fit = cv.regress(table, "y", kinds={"arm": "category"})
    assert fit.weights.names == ("intercept", "arm=2", "arm=3")
    assert_allclose(fit.weights.mean, [1, 5, 2])
    assert_allclose(fit.predict({"arm": [3, 1]}).mean, [3, 1])


@pytest.mark.parametrize(
    "form",
    [
        lambda labels: pd.Series(labels, name="arm"),
        pd.Series,
        lambda labels: pl.Series("arm", labels),
        list,
        np.array,
        lambda labels: [{"arm": label} for label in labels],
    ],
)
def test_labels_need_no_frame(form):
    fit = cv.regress(form(list("aabbcc")), [0.0, 2, 5, 7, 1, 5])
    assert_allclose(fit.weights.mean, [1, 5, 2])
    assert_allclose(fit.predict(form(list("ca"))).mean, [3, 1])


def test_an_array_may_mix_labels_numbers_and_holes(penguins):
    X = penguins[["species", "flipper_length_mm"]].mask(np.eye(len(penguins), 2, dtype=bool))
    as_array, as_frame = (cv.regress(each, penguins.body_mass_g) for each in (X.to_numpy(), X))
    assert_allclose(as_array.weights.mean, as_frame.weights.mean)


def test_the_first_declared_category_is_the_reference():
    arm = pd.Categorical(list("aabbcc"), ["c", "unused", "a", "b"])
    fit = cv.regress(pd.DataFrame({"arm": arm, "site": 1.5, "y": [0.0, 2, 5, 7, 1, 5]}), "y")
    assert fit.weights.names == ("intercept", "arm=a", "arm=b")
    assert_allclose(fit.weights.mean, [3, -2, 3])
    assert "'site'" in fit.notes[0]
