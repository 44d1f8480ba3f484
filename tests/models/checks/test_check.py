import numpy as np
import pandas as pd
import pytest
from scipy import stats

import covary as cv
from covary.models.checks import normality


def check(table, **options):
    return cv.fit(table, **{"family": "gaussian", **options}).check(table)


def normal(rows=600, size=3, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, size))


def test_shapes_are_scipys_whatever_the_units():
    x = np.exp(normal())
    x[::7, 1] = np.nan
    report = check(x * [1e-100, 1, 1e100] + [0, 1e3, 0])
    np.testing.assert_allclose(report.skew, stats.skew(x, nan_policy="omit"))
    np.testing.assert_allclose(report.kurtosis, stats.kurtosis(x, nan_policy="omit"))
    assert [record["seen"] for record in report.records()] == [600, 514, 600]


@pytest.mark.parametrize(("n", "d"), [(15, 1), (30, 10), (200, 4)])
def test_mardias_tests_hold_their_level(n, d):
    rng = np.random.default_rng(0)
    samples = (rng.normal(size=(n, d)) for _ in range(1000))
    p = np.array([normality.mardia(np.linalg.qr(x - x.mean(0))[0] * n**0.5) for x in samples])
    assert 0.02 < np.mean(2 * p.min(axis=1) < 0.05) < 0.08


@pytest.mark.parametrize("holes", [0, 0.15])
def test_a_gaussian_table_suits(holes):
    x = normal(size=5) @ np.triu(np.ones((5, 5)))
    x[np.random.default_rng(1).random(x.shape) < holes] = np.nan
    report = check(x)
    assert report.suitable
    assert report.coverage == pytest.approx(0.95, abs=0.015)
    assert "A Gaussian suits this table." in repr(report)
    expected, observed, low, high = report.quantiles
    assert (np.diff(expected) > 0).all()
    assert np.mean((low < observed) & (observed < high)) > 0.8


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: np.exp(x[:, 0]), "log=['b']"),
        (lambda x: -np.exp(x[:, 0] / 2), "'b' is skewed"),
        (lambda x: x[:, 0] ** 3, "'b' has more extreme values"),
        (lambda x: x[:, 0] + 4 * np.sign(x[:, 2]), "mixes groups"),
        (lambda x: x[:, 0] > 0.5, "'b' has few distinct values"),
        (lambda x: abs(x[:, 0]) * np.sign(x[:, 1]), "but not all together"),
    ],
)
def test_advice_names_the_fault(change, words):
    x = normal()
    report = check(table := pd.DataFrame({"a": x[:, 1], "b": change(x).astype(float)}))
    assert not report.suitable
    assert report.p_value < 0.01
    assert words in report.advice[0]
    # Its last advice is followed, and the result suits the table.
    assert "family='auto'" in report.advice[-1]
    assert check(table, family="auto").suitable


def test_a_needless_log_is_pointed_out():
    report = check(normal(3000) - normal(3000).min() + 0.01, log=[1])
    assert "1 is more nearly symmetric without the log" in report.advice[0]


def test_ozone_is_told_to_take_logs(shared):
    air = pd.read_csv(shared / "tables/airquality.csv").iloc[:, :4]
    assert "log=['Ozone']" in check(air).advice[0]
    assert "log=" not in repr(check(air, log="Ozone"))


def test_new_rows_try_the_models_own_intervals():
    model = cv.fit(normal(2000))
    report = model.check(2 * normal(seed=1))
    assert report.coverage == pytest.approx(2 * stats.norm.cdf(0.98) - 1, abs=0.03)
    assert "may differ from those of the fit" in report.advice[0]


def test_a_robust_model_is_judged_without_its_outliers():
    x = normal()
    x[:30, 0] += 15
    report = check(x, robust=True)
    assert report.suitable
    assert not check(x).suitable
    assert report.quantiles.observed[-30] > 2 * report.quantiles.high[-30]


def test_a_large_table_is_sampled():
    report = check(normal(15_000, 2))
    assert (report.n, report.notes) == (10_000, ("A random sample of 10,000 rows was checked.",))
    assert len(report.quantiles.expected) <= 500


def test_a_file_is_checked_like_its_table(penguins_csv):
    model = cv.fit(penguins_csv)
    assert repr(model.check(penguins_csv)) == repr(model.check(pd.read_csv(penguins_csv)))


def test_constant_and_duplicate_columns_are_ordinary():
    x = normal()
    report = check(np.column_stack([x, x[:, 0], np.full(600, 0.1)]))
    assert report.p_value == pytest.approx(check(x).p_value)
    assert report.cells()[-1] == ["4", "600", "0.00", "0.00", "-", "-", "-"]


def test_too_few_rows_give_no_verdict():
    report = check(normal(6, 8))
    assert np.isnan(report.p_value)
    assert not report.suitable
    assert "too few rows" in repr(report)


def test_a_table_without_numbers_is_refused():
    with pytest.raises(cv.CovaryError, match="nothing to check"):
        cv.fit(normal()).check(np.full((3, 3), np.nan))


def test_the_advised_family_mends_a_value_at_risk():
    rng = np.random.default_rng(0)
    returns = rng.normal(size=(24_000, 2)) @ [[1, 1], [0, 1]] / rng.chisquare(3, (24_000, 1)) ** 0.5
    past, future = returns[:4000], returns[4000:, 1]
    advice = " ".join(check(past).advice)
    assert "family='auto'" in advice
    assert "robust" not in advice
    plain, advised = (
        cv.fit(past, family=f).given()[1].quantile(0.001) for f in ("gaussian", "auto")
    )
    assert np.mean(future < plain) > 0.004
    assert np.mean(future < advised) == pytest.approx(0.001, abs=0.0009)


def test_a_column_of_zeros_and_ones_is_not_told_to_take_logs():
    x = normal(size=2)
    x[:, 1] = x[:, 0] > 0.5
    holed = np.where(np.arange(600)[:, None] % 5 == [9, 0], np.nan, x)
    with pytest.warns(cv.CovaryWarning, match="never negative.* Fit with family='auto'"):
        cv.fit(holed, family="gaussian").impute(holed)
    assert np.mean(cv.fit(holed).impute(holed)[::5, 1] == x[::5, 1]) > 0.95


@pytest.mark.parametrize("family", ["auto", "gaussian"])
def test_errors_are_those_of_held_out_cells(family):
    x = normal(1000)
    table = pd.DataFrame({"a": x[:, 0], "b": 10 * x[:, 0] + 5 * x[:, 1], "noise": x[:, 2]})
    report = check(table.assign(sign=np.where(x[:, 0] > 0.5, "+ve", "other")), family=family)
    records = {record["column"]: record for record in report.records()}
    assert records["b"]["error"] == pytest.approx(5, rel=0.06)
    assert records["b"]["baseline"] == pytest.approx(125**0.5, rel=0.06)
    assert 1 <= records["noise"]["error"] / records["noise"]["baseline"] < 1.04
    if family == "auto":
        assert records["sign"]["baseline"] == pytest.approx(np.mean(x[:, 0] > 0.5))
        assert records["sign"]["error"] < 0.03
