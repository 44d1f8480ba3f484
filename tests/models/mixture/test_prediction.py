"""Every verb of a mixture's prediction describes one distribution."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary as cv


@pytest.fixture(scope="module")
def table(penguins_csv):
    return pd.read_csv(penguins_csv)


@pytest.fixture(scope="module")
def model(table):
    return cv.fit(table)


@pytest.mark.parametrize(
    "facts",
    [
        {"flipper_length_mm": 205},
        {"island": "Biscoe", "delta13c": cv.below(-26)},
        {"bill_length_mm": cv.between(40, 48), "body_mass_g": cv.above(4000)},
    ],
    ids=["value", "level and range", "two ranges"],
)
def test_draws_agree_with_the_other_verbs(model, facts):
    prediction = model.given(facts)[["bill_depth_mm", "body_mass_g", "delta13c"]]
    draws, sd = prediction.sample(8000, rng=0), prediction.sd
    assert_allclose((draws.mean(axis=0) - prediction.mean) / sd, 0, atol=0.04)
    assert_allclose(draws.std(axis=0), sd, rtol=0.04)
    assert_allclose(np.corrcoef(draws.T), prediction.corr, atol=0.04)
    assert_allclose(np.mean(draws <= prediction.quantile(0.1), axis=0), 0.1, atol=0.015)
    assert_allclose(np.sqrt(prediction.cov.diagonal()), sd)
    depth, mass, _ = prediction.median
    both = prediction.prob(lower={"bill_depth_mm": depth}, upper={"body_mass_g": mass})
    counted = np.mean((draws[:, 0] >= depth) & (draws[:, 1] <= mass))
    assert both.value == pytest.approx(counted, abs=0.015)


def test_the_density_integrates_to_the_probabilities(model):
    depth = model.given(flipper_length_mm=205)["bill_depth_mm"]
    grid = np.linspace(8, high := depth.quantile(0.3), 2001)
    assert np.trapezoid(np.exp(depth.logpdf(grid)), grid) == pytest.approx(0.3, abs=1e-3)
    assert depth.prob(upper=high).value == pytest.approx(0.3, abs=1e-3)


def test_levels_and_ranges_match_the_rows_that_have_them(model, table):
    heavy = table[table.body_mass_g >= 4500]
    prediction = model.given(body_mass_g=cv.above(4500))
    shares = prediction["species"].probabilities
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["Gentoo"] == pytest.approx(np.mean(heavy.species == "Gentoo"), abs=0.04)
    assert prediction["flipper_length_mm"].mean == pytest.approx(
        heavy.flipper_length_mm.mean(), abs=1.5
    )
    assert prediction["body_mass_g"].summary().low >= 4500
    assert np.exp(prediction.log_evidence) == pytest.approx(len(heavy) / 342, abs=0.02)
    assert np.exp(model.given(island="Dream").log_evidence) == pytest.approx(124 / 344, abs=0.02)
    assert list(prediction["year"].probabilities) == [2007, 2008, 2009]
    assert set(prediction["sex"].sample(50, rng=0)) == {"female", "male"}


def test_given_and_impute_give_one_answer(model, table):
    row = table.iloc[[10]].assign(species=None, bill_depth_mm=np.nan)
    filled, prediction = model.impute(row, 0.9).iloc[0], model.given(row.iloc[0].dropna())
    summary, shares = prediction["bill_depth_mm"].summary(0.9), prediction["species"].probabilities
    found = filled[["bill_depth_mm", "bill_depth_mm_low", "bill_depth_mm_high"]].astype(float)
    assert_allclose(found, np.ravel([summary.estimate, summary.low, summary.high]))
    assert filled.species == max(shares, key=shares.get)


def test_a_batch_equals_a_loop(model):
    lengths, sexes = [185, 200, np.nan], ["male", None, "female"]
    batch = pickle.loads(pickle.dumps(model)).given(flipper_length_mm=lengths, sex=sexes)
    for i, (length, sex) in enumerate(zip(lengths, sexes, strict=True)):
        one = model.given(flipper_length_mm=length, sex=sex)
        assert batch["body_mass_g"].mean[i] == pytest.approx(one["body_mass_g"].mean)
        assert batch["island"].probabilities["Dream"][i] == pytest.approx(
            one["island"].probabilities["Dream"]
        )
        assert batch.prob(lower={"delta15n": 9}).value[i] == pytest.approx(
            one.prob(lower={"delta15n": 9}).value
        )
    assert batch["flipper_length_mm"].sd[0] == 0
    assert batch.sample(4, rng=0).shape == (4, 3, len(batch.names))
    assert batch.cov.shape == (3, 7, 7)


def test_the_gaussian_is_the_same_under_either_family(model, table):
    plain = cv.fit(table, family="gaussian")
    assert_allclose(model.gaussian.cov, plain.gaussian.cov)
    first, second = model.given(year=2008, sex="male"), plain.given(year=2008)
    assert_allclose(first.gaussian.mean, second.gaussian.mean)


def test_a_combination_far_from_every_row_is_an_extrapolation(model, table):
    facts = {
        "flipper_length_mm": 235,
        "body_mass_g": 2500,
        "bill_depth_mm": 22,
        "species": "Gentoo",
    }
    with pytest.warns(cv.CovaryWarning, match="far from the fitted rows.*extrapolation"):
        model.given(facts)
    with pytest.warns(cv.CovaryWarning, match="far from the fitted rows.*extrapolation"):
        model.impute(table.iloc[[3]].assign(**facts))


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda m: m.given(species="Gento"), "'species'.*Did you mean 'Gentoo'"),
        (lambda m: m.given(species=cv.below(1)), "is a category, so it has no range"),
        (lambda m: m.given(body_mass_g=cv.below(-5)), "has no probability"),
        (lambda m: m.given(year=cv.between(2007.2, 2007.8)), "has no probability"),
        (lambda m: m.given(body_mass_g=np.inf), "infinite"),
        (lambda m: m.given()["species"].mean, "Read its .probabilities"),
        (lambda m: m.given()["delta15n"].probabilities, "Only one category or ordered column"),
    ],
)
def test_a_bad_question_is_refused(model, ask, words):
    with pytest.raises(cv.CovaryError, match=words):
        ask(model)


def test_draws_of_a_lopsided_scale_have_its_probabilities():
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    rating = 1 + np.digitize(x + noise / 2, [-2, -1.5, -1, 0])
    prediction = cv.fit({"x": x, "w": x + noise, "rating": rating}).given()["rating"]
    counts = np.bincount(prediction.sample(20_000, rng=0).astype(int))[1:]
    assert_allclose(counts / 20_000, list(prediction.probabilities.values()), atol=0.01)
