from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import covary as cv

OUTCOMES = {"weather": ("sunny", "cloudy", "rainy"), "mood": ("grumpy", "neutral", "happy")}
CELLS = np.array([[0.05, 0.10, 0.30], [0.10, 0.15, 0.10], [0.15, 0.04, 0.01]])
DAY = cv.JointTable(CELLS, OUTCOMES)
SCORE = {"mood": {"grumpy": -1, "neutral": 0, "happy": 1}}


def test_every_way_to_state_a_table():
    frame = pd.DataFrame(CELLS, *(pd.Index(own, name=name) for name, own in OUTCOMES.items()))
    for table in (
        cv.JointTable(frame),
        cv.JointTable(frame.stack()),
        cv.JointTable(frame.iloc[::-1, ::-1], OUTCOMES),
        cv.JointTable(frame.T, OUTCOMES),
        cv.JointTable(frame.stack().to_dict(), ["weather", "mood"]),
        cv.JointTable.from_counts((CELLS * 100).round().astype(int), OUTCOMES),
    ):
        assert table.outcomes == OUTCOMES
        np.testing.assert_allclose(table.probabilities, CELLS)
    assert cv.JointTable(CELLS).given({0: 2}).probabilities == pytest.approx([0.75, 0.2, 0.05])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, dict])
def test_from_a_table(kind):
    rows = kind(
        {"a": ["y", "x", "y", None, "y"], "b": [2.0, 1, 1, 1, np.nan], "n": [1, 2, 5, 9, 9]}
    )
    table = cv.JointTable.from_table(rows, ["b", "a"])
    assert table.outcomes == {"b": (1, 2), "a": ("x", "y")}
    np.testing.assert_allclose(table.probabilities, np.array([[1, 1], [0, 1]]) / 3)
    assert "Left out 2 of 5 rows" in repr(table)
    assert cv.JointTable.from_table(rows, weights="n").prob(a="y", b=1) == pytest.approx(5 / 8)


COLUMNS = {
    "close integers": np.array([-128, -126, -128, -127], "int8"),
    "far integers": pd.array([2**64 - 1, 0, 2**64 - 1, 5], "uint64"),
    "huge close integers": pd.array([2**64 - 1, 2**64 - 2, 2**64 - 1, 2**64 - 1], "uint64"),
    "nullable integers": pd.array([2, None, 2, 1], "Int64"),
    "signed zeros": [0.0, -0.0, np.nan, 1.5],
    "booleans": [True, False, True, True],
    "categories": pd.Categorical(["b", None, "b", "a"], ["unused", "b", "a"]),
    "dates": pd.to_datetime(["2024-01-02", None, "2024-01-02", "2024-01-01"]),
}


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("column", COLUMNS)
def test_counts_are_those_of_a_counter(kind, column):
    rows = pd.DataFrame({"a": COLUMNS[column], "b": ["x", "y", "x", "x"]})
    counts = Counter(zip(*(rows.dropna()[name].tolist() for name in "ab"), strict=True))
    table = cv.JointTable.from_table(kind(rows))
    assert table.outcomes["a"] == tuple(sorted({a for a, _ in counts}))
    for (a, b), count in counts.items():
        assert table.prob(a=a, b=b) == pytest.approx(count / counts.total())


def test_three_variables():
    cells = np.random.default_rng(0).dirichlet(np.ones(24)).reshape(2, 3, 4)
    table = cv.JointTable(cells, ["a", "b", "c"])
    np.testing.assert_allclose(table[["c", "a"]].probabilities, cells.sum(axis=1).T)
    np.testing.assert_allclose(table.given(b=1).probabilities, cells[:, 1] / cells[:, 1].sum())
    assert table.prob(c=[0, 3], a=1) == pytest.approx(cells[1][:, [0, 3]].sum())
    assert table.given(a=np.nan, b=[0, 1], c=2).names == ("a", "b")
    assert table.entropy() == pytest.approx(stats.entropy(cells.ravel()))
    shared = table[["a", "c"]].entropy() + table["b"].entropy() - table.entropy()
    assert table.mutual_information(["a", "c"], "b") == pytest.approx(shared)
    assert table.mutual_information("a", "a") == pytest.approx(table["a"].entropy())
    grid = np.indices(cells.shape).reshape(3, -1)
    cov = np.cov(grid[0] - grid[2], grid[1], aweights=cells.ravel(), ddof=0)
    assert table.covariance(lambda c, a: a - c, "b") == pytest.approx(cov[0, 1])
    expected = table.expectation("b", given=["c", "a"])
    assert expected(3, a=1) == pytest.approx(np.average(range(3), weights=cells[1, :, 3]))


def test_conditional_independence():
    chain = np.einsum("a,ab,bc->abc", [0.2, 0.3, 0.5], *[CELLS / CELLS.sum(1, keepdims=True)] * 2)
    table = cv.JointTable(chain, ["a", "b", "c"])
    assert table.independent("a", "c", given="b")
    assert not table.independent("a", "c")


def test_draws_follow_the_table():
    draws = DAY.sample(20_000, rng=0)
    counted = cv.JointTable(pd.crosstab(*draws.T, normalize=True).rename_axis(None), OUTCOMES)
    np.testing.assert_allclose(counted.probabilities, CELLS, atol=0.01)
    assert DAY.sample(1, rng=0).shape == (1, 2)
    assert DAY["mood"].sample(5, rng=1).shape == (5,)
    assert DAY["mood"].sample(rng=1) in OUTCOMES["mood"]


def test_it_is_immutable():
    cells = CELLS.copy()
    table = cv.JointTable(cells)
    cells[0, 0] = 9
    assert table.probabilities[0, 0] == pytest.approx(0.05)
    assert not table.probabilities.flags.writeable


def test_a_large_table_prints_briefly():
    lines = repr(cv.JointTable.from_counts(np.ones((50, 40, 30)))).splitlines()
    assert len(lines) < 30
    assert lines[-1].split()[-2:] == ["...", "1"]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: cv.JointTable([0.5, 0.6]), "sum to 1.1, not 1"),
        (lambda: cv.JointTable([1.5, -0.5], {"a": ["x", "y"]}), "a='y' is -0.5.*negative"),
        (lambda: cv.JointTable([np.nan, 1]), "finite"),
        (lambda: cv.JointTable(CELLS[:2], OUTCOMES), r"shape \(2, 3\).*\(3, 3\)"),
        (lambda: cv.JointTable([0.5, 0.5], {"a": ["x", "x"]}), "Duplicate"),
        (lambda: cv.JointTable.from_counts([0, 0]), "counts sum to 0"),
        (lambda: cv.JointTable([1, 0], ["a"]).given(a=1), "a=1 has probability zero"),
        (lambda: cv.JointTable([1, 0], ["a"]).expectation("a", given="a")(1), "probability zero"),
        (lambda: DAY.given(weather="rany"), "Did you mean 'rainy'"),
        (lambda: DAY["mod"], "Did you mean 'mood'"),
        (lambda: DAY.expectation("mood"), "finite number, not 'grumpy'"),
        (lambda: DAY.expectation({"mood": {"happy": 1}}), "'grumpy' of 'mood' needs a score"),
        (lambda: DAY.expectation(SCORE, given="weather")(), "One outcome is needed"),
        (lambda: DAY.sample(-1), "needs a count"),
        (lambda: cv.JointTable.from_table({c: range(1000) for c in "abc"}), "1,000,000,000 cells"),
        (lambda: cv.JointTable.from_table({"a": [1], "n": [-1]}, weights="n"), "Row 0 of 'n'"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(cv.CovaryError, match=message):
        attempt()


def test_quantiles_of_numeric_outcomes():
    dice = cv.JointTable.from_counts(np.ones((10, 6)), {"a": range(10, 0, -1), "b": range(1, 7)})
    levels = np.array([0.01, 0.3, 0.5, 0.8, 0.81, 0.999])
    expected = [np.quantile(range(1, n + 1), levels, method="inverted_cdf") for n in (10, 6)]
    assert dice.quantile(levels).T.tolist() == np.array(expected).tolist()
    assert dice["b"].quantile(0.5) == 3
    with pytest.raises(cv.CovaryError, match="must be a finite number"):
        cv.JointTable([0.5, 0.5], {"sky": ["clear", "grey"]}).quantile(0.5)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.LazyFrame, pa.table])
def test_halves_of_a_long_table_may_have_other_outcomes(kind):
    rows = np.arange(120_000)
    table = {"a": rows // 50_000, "b": np.where(rows < 100_000, "y", "x").tolist(), "w": rows % 2}
    counted = cv.JointTable.from_table(kind(table), weights="w")
    assert counted.outcomes == {"a": (0, 1, 2), "b": ("x", "y")}
    np.testing.assert_allclose(12 * counted.probabilities, [[0, 5], [0, 5], [2, 0]])


@pytest.mark.parametrize("cells", [[], [None, None]])
def test_a_table_with_no_complete_row_is_refused(cells):
    with pytest.raises(cv.CovaryError, match="sum to 0"):
        cv.JointTable.from_table({"a": cells})
