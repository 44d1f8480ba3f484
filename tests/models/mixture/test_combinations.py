"""A column that decides another does so in every answer."""

import numpy as np
import pandas as pd
import pytest

import covary as cv


@pytest.fixture(scope="module")
def full():
    rng = np.random.default_rng(0)
    town = rng.integers(18, size=900)
    return pd.DataFrame(
        {
            "town": [f"t{i}" for i in town],
            "code": rng.permutation(900)[town],
            "county": np.array(list("abcd"))[town % 4],
            "rate": np.array([0.5, 1.25, 4])[town % 3],
            "y": town / 9 + rng.normal(size=900),
        }
    )


@pytest.fixture(scope="module")
def holed(full):
    return full.mask(np.random.default_rng(1).random(full.shape) < 0.3)


@pytest.fixture(scope="module")
def model(holed, tmp_path_factory):
    cv.fit(holed).save(path := tmp_path_factory.mktemp("model") / "towns.json")
    return cv.load(path)


def test_every_filled_row_is_one_of_the_towns(model, full, holed):
    towns = set(full.drop(columns="y").itertuples(index=False))
    for filled in model.impute(holed), *model.impute(holed, draws=3, rng=0):
        assert set(filled.drop(columns="y").itertuples(index=False)) == towns


def test_a_level_decides_its_parent_and_narrows_its_children(model, full):
    code = full.code[full.town == "t5"].iloc[0]
    assert model.given(town="t5")["county"].probabilities["b"] == 1
    assert model.given(code=code)["town"].probabilities["t5"] == 1
    shares = model.given(county="b", rate=4)["town"].probabilities
    assert {town for town, share in shares.items() if share} == {"t5", "t17"}


def test_a_new_row_in_the_wrong_county_is_an_outlier(model, full):
    rows = full[full.town == "t5"][:2].assign(county=["b", "c"], y=5 / 9)  # the town's mean
    assert model.outliers(rows).outlier.tolist() == [False, True]


def test_a_few_rows_that_happen_to_agree_rule_nothing_out():
    table = {"a": list("xy") * 8, "b": list("pq") * 8, "c": np.arange(16.0) ** 0.5}
    assert 0.5 < cv.fit(table).given(a="x")["b"].probabilities["p"] < 1
