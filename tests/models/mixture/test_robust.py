"""Outliers under the default family: errors are found, and skew and groups are not errors."""

import numpy as np
import pandas as pd
import pytest

import covary as cv


def test_skew_groups_and_rare_values_are_not_errors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 4))
    skewed, grouped = np.exp(x + x[:, :1]), np.exp(x / 2) + 9 * (np.arange(1000) % 3 == 0)[:, None]
    for table in skewed, grouped, np.r_[x[:500], np.zeros((200, 4))], np.c_[x, x[:, 0] > 1.75]:
        assert cv.outliers(table).outlier.mean() <= 0.003
    with pytest.warns(cv.CovaryWarning, match="rows are outliers"):
        cv.outliers(skewed, family="gaussian")


def test_a_cell_that_is_wrong_only_for_its_group_is_found_and_corrected():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=600)
    table = pd.DataFrame({"kind": np.array(list("abc"))[kind], "x": rng.lognormal(size=600)})
    table["y"] = truth = np.array([0, 20, 10])[kind] + rng.normal(size=600)
    wrong = np.flatnonzero(kind == 0)[:3]
    table.loc[wrong, "y"] += 30
    scored = cv.outliers(table)
    assert np.flatnonzero(scored.outlier).tolist() == wrong.tolist()
    assert (scored.column[wrong] == "y").all()
    assert abs(scored.expected[wrong] - truth[wrong]).max() < 3


def test_one_wild_cell_does_not_excuse_another():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 1)) + rng.normal(size=(600, 3)), columns=list("abc"))
    table.loc[7] = -12, 12, 0
    scored = cv.outliers(table.assign(kind=rng.choice(["x", "y"], 600)))
    assert np.flatnonzero(scored.outlier).tolist() == [7]


def test_an_unlikely_combination_counts_and_a_rare_level_does_not():
    rng = np.random.default_rng(0)
    sex = rng.choice(["m", "f"], 1000)
    table = pd.DataFrame({"sex": sex, "pregnant": (sex == "f") & (rng.random(1000) < 0.4)})
    table = table.assign(age=rng.normal(40, 9, 1000), town=rng.choice(list("abc"), 1000))
    table.loc[5, ["sex", "pregnant"]], table.loc[6:8, "town"] = ("m", True), "rare"
    scored = cv.outliers(table)
    assert np.flatnonzero(scored.outlier).tolist() == [5]
    assert scored.column[5] in ("sex", "pregnant")


@pytest.mark.parametrize("factor", [1e3, 1e9, 1e200])
def test_a_wild_cell_is_blamed_and_not_those_that_it_contradicts(penguins_csv, factor):
    table = pd.read_csv(penguins_csv)
    model = cv.fit(table)
    table.loc[[10, 200], "bill_depth_mm"] *= factor
    scored = model.outliers(table).loc[[10, 200]]
    assert scored.outlier.all()
    assert (scored.column == "bill_depth_mm").all()


def test_errors_that_agree_get_no_component_beside_a_category(shared):
    hbk = pd.read_csv(next(shared.glob("*/hbk.csv"))).assign(half=np.arange(75) % 2 == 0)
    assert np.flatnonzero(cv.outliers(hbk).outlier).tolist() == list(range(14))


def test_fitted_rows_score_as_new_rows_do():
    rng = np.random.default_rng(0)
    x, new = np.exp(rng.normal(size=(2, 600, 5)) @ np.tri(5) / 3)
    model = cv.fit(x)
    own, other = (np.mean(model.outliers(rows).p_value < 0.2) for rows in (x, new))
    assert own == pytest.approx(other, abs=0.05)
    assert 0.1 < own < 0.22


def test_a_broken_total_is_infinitely_far():
    x = np.random.default_rng(0).lognormal(size=(300, 3))
    x[:, 2] = x[:, 0] + x[:, 1]
    model = cv.fit(x)
    x[7, 2] += 0.001
    assert np.flatnonzero(np.isinf(model.outliers(x).distance)).tolist() == [7]


@pytest.mark.parametrize("rows", [30, 50])
def test_short_skewed_tables_are_not_full_of_errors(rows):
    flags = []
    for seed in range(10):
        z = np.random.default_rng(seed).normal(size=(rows, 5))
        skewed = np.exp(z[:, :1] + z[:, 1:] / 2)
        for table in skewed, np.c_[z[:, :2], np.maximum(z[:, 0] + z[:, 2], 0) ** 2]:
            flags.append(cv.outliers(table).outlier.mean())
    assert np.mean(flags) < 0.02


@pytest.mark.parametrize(("rows", "size"), [(20, 3), (20, 5), (30, 8)])
def test_lognormal_tables_with_few_rows_a_column_are_not_either(rows, size):
    z = np.random.default_rng(0).normal(size=(30, rows, size + 1))
    tables = np.exp(0.7 * (z[..., :1] + z[..., 1:]))
    assert np.mean([cv.outliers(table).outlier.mean() for table in tables]) < 0.015


@pytest.mark.parametrize("labels", [("a", "b"), (5, 10)])
def test_a_small_group_with_its_own_label_is_no_error(labels):
    rare = np.arange(500) < 20
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)) + 8 * rare[:, None])
    assert cv.outliers(table.add_prefix("x").assign(site=np.where(rare, *labels))).outlier.sum() < 3


def test_a_code_in_a_rating_is_the_cell_to_blame():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    table = pd.DataFrame({"x": x, "w": np.exp(x + noise), "rating": (3 + x).round().clip(1, 5)})
    table.loc[:4, "rating"] = 99
    scored = cv.outliers(table)[:5]
    assert scored.outlier.all()
    assert (scored.column == "rating").all()
