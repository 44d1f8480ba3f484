import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import covary as cv
from covary.data.memory import InMemory
from covary.models.answers import outliers


def correlated(rows, size, rng=0, holes=0.0):
    rng = np.random.default_rng(rng)
    lags = abs(np.subtract.outer(range(size), range(size)))
    x = rng.normal(size=(rows, size)) @ np.linalg.cholesky(0.6**lags).T
    x[rng.random(x.shape) < holes] = np.nan
    return x


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize(("n", "d"), [(8, 1), (12, 7), (50, 10), (3000, 3), (400, 60)])
def test_p_values_follow_the_exact_laws(n, d, ddof):
    x, new = correlated(n, d), correlated(300, d, 1) * np.linspace(0.01, 3, 300)[:, None]
    model, precision = cv.fit(x, ddof=ddof, shrink=0), np.linalg.inv(np.atleast_2d(np.cov(x.T)))
    own, other = (np.vecdot((y - x.mean(0)) @ precision, y - x.mean(0)) for y in (x, new))
    wilks = stats.beta.sf(own * n / (n - 1) ** 2, d / 2, (n - d - 1) / 2)
    hotelling = stats.f.sf(other * n * (n - d) / ((n * n - 1) * d), d, n - d)
    np.testing.assert_allclose(model.outliers(x).p_value, wilks, rtol=1e-5)
    np.testing.assert_allclose(model.outliers(new).p_value, hotelling, rtol=1e-5)
    np.testing.assert_allclose(model.outliers(x).distance ** 2, own * (n - ddof) / (n - 1))


@pytest.mark.parametrize(
    ("n", "d", "holes", "robust", "tables"),
    [
        (50, 10, 0, True, 100),
        (120, 3, 0, True, 20),
        (3000, 6, 0, True, 1),
        (120, 6, 0.15, True, 12),
        (120, 8, 0.15, False, 15),
        (40, 60, 0, False, 30),
    ],
)
def test_clean_rows_are_calibrated(n, d, holes, robust, tables):
    rng, rates, alarms = np.random.default_rng(n), [], 0
    for _ in range(tables):
        x = correlated(2 * n, d, rng, holes)
        model = cv.fit(x[:n], robust=robust)
        own, new = model.outliers(x[:n]), model.outliers(x[n:])
        rates.append([np.mean(scores.p_value < 0.025) for scores in (own, new)])
        alarms += own.outlier.any()
    np.testing.assert_allclose(np.mean(rates, axis=0), 0.0275, atol=0.0225)
    assert alarms <= stats.binom.ppf(0.999, tables, 0.01)


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"shrink": 0.3}, {"ddof": 0}])
@pytest.mark.parametrize("holes", [0, 0.1])
def test_a_model_recognises_its_own_rows(options, holes):
    x, other = (correlated(70, 4, seed, holes) for seed in (0, 1))
    model = cv.fit(x, **options)
    for rows, fitted in (x[::-1], True), (other, False):
        found = model.outliers(rows).p_value
        np.testing.assert_array_equal(found, model.outliers(rows, fitted=fitted).p_value)
        assert not np.allclose(found, model.outliers(rows, fitted=not fitted).p_value)


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.2])
def test_the_flag_is_benjamini_and_hochbergs(rate):
    x = correlated(2000, 3)
    x[:200, 0] += np.linspace(2, 6, 200)
    scores = cv.outliers(x, family="gaussian", false_discovery_rate=rate)
    adjusted = stats.false_discovery_control(scores.p_value)
    assert scores.outlier[adjusted < 0.998 * rate].all()
    assert not scores.outlier[adjusted > rate].any()
    assert scores.outlier.sum() > 50


def test_blame_is_the_cell_furthest_from_its_prediction():
    x = correlated(40, 4, holes=0.2)
    model = cv.fit(correlated(200, 4, 1))
    for row, scores in zip(x, model.outliers(x), strict=True):
        seen = np.flatnonzero(~np.isnan(row))
        guesses = [model.gaussian.given({j: row[j] for j in seen if j != i})[int(i)] for i in seen]
        worst = np.argmax([g.mahalanobis(row[i]) for i, g in zip(seen, guesses, strict=True)])
        assert scores.column == seen[worst]
        assert scores.expected == pytest.approx(guesses[worst].mean)
        assert scores.distance == pytest.approx(model.gaussian.mahalanobis(row))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("log", [(), ["body_mass_g"]])
def test_penguin_masses_typed_in_kilograms(penguins_csv, log, seed):
    table = pd.read_csv(penguins_csv)
    grams = table.body_mass_g.dropna().sample(34, random_state=seed)
    table.loc[grams.index, "body_mass_g"] /= 1000
    scored = cv.outliers(table, log=log)
    wrong = scored.loc[grams.index]
    assert wrong.outlier.all()
    assert (wrong.column == "body_mass_g").all()
    np.testing.assert_allclose(wrong.expected, grams, rtol=0.35)
    assert scored.outlier.sum() <= 38


@pytest.mark.parametrize("kind", [lambda t: t.set_axis(t.index[::-1]), pl.from_pandas, pa.table])
def test_the_table_comes_back_whole(penguins_csv, kind):
    original = pd.read_csv(penguins_csv)
    table = kind(original)
    scored = cv.outliers(table)
    assert type(scored) is type(table)
    if isinstance(table, pd.DataFrame):
        pd.testing.assert_frame_equal(scored[table.columns], table)
    scored, plain = pl.DataFrame(scored), cv.outliers(original)
    assert scored.columns == [*original.columns, *outliers.ADDED]
    np.testing.assert_allclose(scored["p_value"], plain.p_value)
    assert scored["column"].drop_nulls().to_list() == plain.column.dropna().tolist()


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_empty_row_has_no_scores_and_an_empty_table_no_rows(kind):
    model, table = cv.fit(correlated(30, 2), ["a", "b"]), kind({"a": [None, 1.0], "b": [None, 2.0]})
    assert pl.DataFrame(model.outliers(table)).row(0)[2:] == (None, None, False, None, None)
    assert len(model.outliers(table[:0])) == 0


def test_the_users_own_columns_are_kept():
    table = pd.DataFrame(correlated(60, 3), columns=["distance", "covary_distance", "time"])
    with pytest.warns(cv.CovaryWarning, match="named 'covary_covary_distance'"):
        scored = cv.outliers(table)
    pd.testing.assert_frame_equal(scored[table.columns], table)
    np.testing.assert_allclose(scored.covary_covary_distance, cv.outliers(table.values).distance)


def test_a_large_group_of_outliers_is_doubted():
    x = correlated(200, 3)
    x[:70] += 20
    with pytest.warns(cv.CovaryWarning, match="of 200 rows .* second group"):
        cv.outliers(x, family="gaussian")
    assert cv.outliers(x).outlier.sum() <= 1


@pytest.mark.parametrize("fitted", [None, True])
def test_batches_agree_with_the_whole(fitted):
    x = correlated(900, 3, holes=0.1)
    x[:60, 1] += np.linspace(2, 7, 60)
    model = cv.fit(x, robust=True)
    judge = pickle.loads(pickle.dumps(model.scoring(InMemory(x), fitted=fitted)))
    whole = model.outliers(x)
    batches = np.concatenate([InMemory(part).map(judge) for part in np.split(x, 9)])
    np.testing.assert_allclose(batches["p_value"], whole.p_value)
    np.testing.assert_array_equal(batches["outlier"], whole.outlier)
    assert judge.flagged == whole.outlier.sum() > 20


def test_a_file_is_scored_like_its_table(penguins_csv):
    lazy, eager = cv.outliers(penguins_csv).collect(), cv.outliers(pl.read_csv(penguins_csv))
    np.testing.assert_allclose(lazy["p_value"], eager["p_value"], rtol=1e-6)
    assert lazy["outlier"].to_list() == eager["outlier"].to_list()


def test_many_rows_score_like_few():
    model, x = cv.fit(correlated(80, 4), robust=True), correlated(70_000, 4, 1, holes=0.2)
    many, few = model.outliers(x)[-500:], model.outliers(x[-500:])
    for field in "distance", "p_value", "column", "expected":
        np.testing.assert_allclose(many[field], few[field], atol=1e-12)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"a": [1.0]}, {}, "lacks 'b'"),
        ({"a": [1.0], "b": ["heavy"]}, {}, "'b' must hold numbers"),
        ({"a": [1.0], "b": [np.inf]}, {}, "'b' holds an infinite"),
        ({"a": [0.0], "b": [1.0]}, {}, "'a' holds 0"),
        ({"a": [1.0], "b": [1.0]}, {"false_discovery_rate": 5}, "false_discovery_rate is 5"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    model = cv.fit(np.exp(correlated(30, 2)), ["a", "b"], log="a")
    with pytest.raises(cv.CovaryError, match=message):
        model.outliers(pd.DataFrame(table), **options)


def test_rows_that_are_all_equally_far_are_refused():
    x = correlated(4, 3)
    with pytest.raises(cv.CovaryError, match="equally far"):
        cv.fit(x, shrink=0).outliers(x)


def test_blame_in_a_matrix_is_a_position_in_that_matrix():
    x = correlated(100, 5)
    x[0, 3], x[1] = 20, np.nan
    assert cv.outliers(x, columns=[3, 1]).column[:2].tolist() == [3, -1]


@pytest.mark.parametrize("sentinel", [-999, 9.97e36, 1e300])
def test_a_fill_value_is_blamed_and_predicted(sentinel):
    x = correlated(100, 3)
    x[0, 1] = sentinel
    model = cv.fit(x, robust=True)
    scores = model.outliers(x)[0]
    assert (scores.outlier, scores.column) == (True, 1)
    assert scores.expected == pytest.approx(model.gaussian.given({0: x[0, 0], 2: x[0, 2]}).mean[0])


def test_blame_in_a_frame_is_the_frames_own_name():
    x = correlated(100, 2)
    x[0, 1] = 20
    assert cv.fit(x[1:]).outliers(pd.DataFrame(x, columns=["a", "b"])).column[0] == "b"
