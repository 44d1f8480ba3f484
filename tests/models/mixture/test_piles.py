"""Columns whose cells pile up at a limit, against the two-part law that made them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit

import covary as cv
from covary.models.mixture.piles import TwoParts


def spending(size, rng):
    """Two amounts, each of which is zero or lognormal, and independent of the other given x."""
    x = rng.normal(size=size)

    def amount(intercept):
        is_spent = rng.random(size) < expit(intercept + x)
        return is_spent * np.exp(0.3 * x + 0.6 * rng.normal(size=size))

    return pd.DataFrame({"x": x, "a": amount(-1), "b": amount(0), "c": rng.lognormal(0, 0.3, size)})


@pytest.fixture(scope="module", params=["alone", "parts of a total"])
def model(request):
    rng = np.random.default_rng(0)
    table = spending(15_000, rng)
    if request.param != "alone":
        table["total"] = table.a + table.b + table.c
    return cv.fit(table.mask(rng.random(table.shape) < 0.2))


@pytest.mark.parametrize("x", [-1, 0.5])
def test_zeros_and_amounts_have_their_true_chances(model, x):
    prediction, spent = model.given(x=x), expit([x - 1, x])
    assert prediction["a"].prob(upper=0).value == pytest.approx(1 - spent[0], abs=0.04)
    neither = prediction[["a", "b"]].prob(upper=[0, 0]).value
    assert neither == pytest.approx(np.prod(1 - spent), abs=0.04)
    assert prediction["b"].mean == pytest.approx(spent[1] * np.exp(0.3 * x + 0.18), rel=0.15)


def test_draws_probabilities_and_quantiles_agree(model):
    prediction = model.given(x=0.5)
    a, b = prediction[["a", "b"]].sample(20_000, rng=0).T
    for upper in 0, 1:
        share = prediction["a"].prob(upper=upper).value
        assert np.mean(a <= upper + 1e-9) == pytest.approx(share, abs=0.015)
        joint = prediction[["a", "c"]].prob(upper=[upper, 1e3]).value
        assert joint == pytest.approx(share, abs=1e-3)
    both = prediction[["a", "b"]].prob(lower=[0.01, 0.01]).value
    assert np.mean((a > 0.01) & (b > 0.01)) == pytest.approx(both, abs=0.015)
    summary = prediction["a"].summary()
    assert summary.low == 0
    assert prediction["a"].prob(upper=summary.high).value == pytest.approx(0.975, abs=1e-3)


@pytest.mark.parametrize("ends", [(0.01, np.inf), (0, 0.2), (2, np.inf)])
def test_a_range_of_amounts_is_a_fact(model, ends):
    rows = spending(400_000, np.random.default_rng(1))
    rows, prediction = rows[rows.a.between(*ends)], model.given(a=cv.between(*ends))
    assert prediction["x"].mean == pytest.approx(rows.x.mean(), abs=0.15)
    assert prediction["a"].mean == pytest.approx(rows.a.mean(), rel=0.1, abs=0.02)


@pytest.mark.parametrize("name", ["a", "c"])
def test_a_value_beyond_all_reach_has_no_chance(model, name):
    assert model.given(x=0)[name].prob(lower=1e300).value == 0


def test_a_saved_model_gives_the_same_bits(model, tmp_path):
    model.save(tmp_path / "model.json")
    first, second = (
        m.given(x=1).sample(9, rng=0) for m in (model, cv.load(tmp_path / "model.json"))
    )
    assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("key", "damage", "cause"),
    [
        ("piles", lambda piles: piles[:1], "must have 2 entries"),
        ("piles", lambda piles: [piles[0][:-1], piles[1]], r"but \(\d+,\) is needed"),
        ("piles", lambda piles: [[-a for a in piles[0]], piles[1]], "positive variances"),
        ("piled", lambda piled: [True, *piled[1:]], "must mark limits"),
    ],
)
def test_damaged_piles_are_refused(key, damage, cause, tmp_path):
    cv.fit(spending(200, np.random.default_rng(0))).save(path := tmp_path / "model.json")
    record = json.loads(path.read_text())
    record["mixture"][key] = damage(record["mixture"][key])
    path.write_text(json.dumps(record))
    with pytest.raises(cv.CovaryError, match=cause):
        cv.load(path)


def test_counts_keep_their_share_of_zeros_and_a_scale_both_its_ends():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 4))
    table = pd.DataFrame(x).add_prefix("x")
    table["visits"] = rng.negative_binomial(0.3, 0.3 / (0.3 + np.exp(0.5 * x[:, 0])))
    table["done"] = np.select(
        [x[:, 1] + rng.normal(size=4000) > 1, x[:, 2] < -0.5], [100, 0], rng.uniform(0, 100, 4000)
    )
    hidden = rng.random(4000) < 0.5
    holed = table.assign(visits=table.visits.mask(hidden), done=table.done.mask(hidden))
    draws = pd.concat([each[hidden] for each in cv.fit(holed).impute(holed, draws=10, rng=0)])
    for name, end in ("visits", 0), ("done", 0), ("done", 100):
        assert np.mean(draws[name] == end) == pytest.approx(np.mean(table[name] == end), abs=0.025)


def test_bayes_rule_against_quadrature():
    prior = TwoParts(*np.array([np.log([0.3, 0.7]), [0.8, -1], [0.5, 0]])[..., None])
    after = prior.times(np.array([0.9]), 1.7)

    def likelihood(y):
        return np.exp(0.9 * y - 1.7 * y * y / 2)

    density = stats.norm(0.8, 0.5**0.5).pdf
    mass, mean, square = (
        quad(lambda y, k=k: y**k * density(y) * likelihood(y), -9, 9)[0] for k in range(3)
    )
    shares = np.array([0.3 * mass, 0.7 * likelihood(-1)])
    assert_allclose(np.exp(after.log_share[:, 0]), shares / shares.sum())
    assert_allclose(after.mean[:, 0], [mean / mass, -1])
    assert_allclose(after.variance[:, 0], [square / mass - (mean / mass) ** 2, 0])
