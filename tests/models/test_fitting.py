"""``fit`` chooses its columns, and refuses bad input."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import covary as cv
from tests.models.tables import LIBRARIES, correlated, punch


@pytest.mark.parametrize("library", LIBRARIES, ids=["pandas", "polars", "arrow"])
def test_labels_are_skipped_and_measurements_never(library):
    rows, noise = np.arange(30), correlated(30, 3)
    skipped = {
        "Unnamed: 0": 2 * rows,
        "PassengerId": rows[::-1] + 100,
        "obs": rows + 1,
        "code": [f"{row:03}" for row in rows],
        "town": ["Ayr", None, "7"] * 9 + ["Rye"] * 3,
        "day": pd.date_range("2020-01-01", periods=30),
        "ok": rows % 2 == 0,
    }
    kept = {
        "dose": rows + 1,
        "index": 100 + rows**2,
        "acid": noise[:, 0],
        "n": rows % 7,
        "typed": [f"{value:.3f}" for value in noise[:, 1]],
    }
    model = cv.fit(table := library(pd.DataFrame(skipped | kept)), family="gaussian")
    assert model.names == tuple(kept)
    assert all(repr(name) in " ".join(model.notes) for name in [*skipped, "dose"])
    assert cv.fit(table, time=None).names == ("town", "ok", *kept)


TABLE = pd.DataFrame(punch(correlated(30, 2)), columns=["a", "b"])


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (TABLE[:0], {}, "no rows"),
        (TABLE, {"family": "mixture"}, "family is 'mixture'"),
        (TABLE, {"kinds": ["a"]}, "kinds must map"),
        (TABLE, {"kinds": {"a": "count"}}, "kind of 'a' is 'count'"),
        (TABLE, {"kinds": {"aa": "whole"}}, "Did you mean 'a'"),
        (TABLE, {"kinds": {"a": "whole"}}, "'a' cannot be whole: it holds"),
        (TABLE, {"kinds": {"a": "ordered"}, "family": "gaussian"}, "only numbers"),
        (TABLE.assign(c=["x", "y"] * 15), {"log": "c"}, "'c' is a category, so it has no log"),
        (pd.DataFrame({"a": [1, np.nan], "b": [np.nan, 2]}), {}, "'a', 'b': a column needs two"),
        (TABLE.dropna()[:1], {}, "1 row"),
        (TABLE.assign(c=[1] * 29 + [-np.inf]), {}, "'c' holds an infinite"),
        (TABLE.assign(c=["1.5"] * 29 + ["about 3"]), {}, "row 29: column 'c'.*'about 3'"),
        (TABLE.assign(c=["1,500"] * 30), {}, "row 0: column 'c'.*'1,500'"),
        (TABLE * 1e-200, {}, "'a' is too large or too small"),
        (TABLE.assign(a="x", b="y"), {"family": "gaussian"}, "no columns of numbers.*'a', 'b'"),
        (TABLE.set_axis(["a", "a"], axis=1), {}, "Duplicate name 'a'"),
        (TABLE, {"columns": ["A"]}, "Did you mean 'a'"),
        (TABLE, {"log": "b"}, "'b' holds -.*above zero"),
        (TABLE.assign(w=-1), {"weights": "w"}, "column 'w' is -1"),
        (TABLE, {"weights": [1, 2]}, r"\(2,\).*\(30,\)"),
        (TABLE, {"weights": [1e-200] * 30}, "Rescale"),
        (TABLE, {"shrink": 1.5}, "from 0 to 1"),
        (TABLE, {"ddof": 30}, "ddof=30"),
        (np.zeros(5), {}, r"shape \(5,\)"),
        (np.zeros((2, 50_001)), {}, "at most 50,000"),
    ],
)
def test_bad_input_is_refused_with_its_cause(table, options, words):
    with pytest.raises(cv.CovaryError, match=words):
        cv.fit(table, **options)


def test_a_small_table_does_not_import_numba():
    script = """
import sys, numpy as np, covary as cv
x = np.random.default_rng(0).normal(size=(5000, 6))
x[::3, 0] = np.nan
cv.fit(x).impute(x, 0.95)
sys.exit("numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
