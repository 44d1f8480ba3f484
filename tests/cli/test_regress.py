import json

import pandas as pd
from numpy.testing import assert_allclose

import covary as cv


def test_the_command_gives_pythons_answer(covary, penguins_csv):
    found = pd.DataFrame(json.loads(covary("regress", penguins_csv, "BODY_MASS_G", "--json").out))
    fit = cv.regress(pd.read_csv(penguins_csv), "body_mass_g")
    assert tuple(found.variable) == fit.weights.names
    assert_allclose(found[["high", "p_value"]].T, [fit.summary().high, fit.weights.p_value])
    assert_allclose(found[["r_squared", "rows"]].iloc[0], [fit.r_squared, 342])


def test_predictors_are_chosen_and_notes_go_to_standard_error(covary, penguins_csv):
    run = covary(
        "regress", penguins_csv, "body_mass_g", "--columns", "sex,year", "--ignore", "year"
    )
    title, header, *rows = run.out.splitlines()
    assert title.startswith("body_mass_g, from 342 rows: R² 0.1")
    assert header.endswith("p-value")
    assert [row.split()[0] for row in rows] == ["intercept", "sex=male"]
    assert "Holes in 9 of 342 rows" in run.err


def test_refusals(covary, penguins_csv):
    for target, words in ("mass", "No column 'mass'"), ("species", "holds labels"):
        run = covary("regress", penguins_csv, target)
        assert (run.status, run.out) == (1, "")
        assert words in run.err


def test_kinds_gives_each_value_a_weight(covary, penguins_csv):
    run = covary("regress", penguins_csv, "body_mass_g", "--kinds", "year=category")
    assert "year=2009" in run.out
