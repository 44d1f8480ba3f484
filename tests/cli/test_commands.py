"""The commands that answer questions: given, prob, fit and check."""

import functools
import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import covary as cv
from covary.cli import prob
from covary.cli.application import COMMANDS

X, Y = np.array([1, 2, 3, 4, 5, 7.0]), np.array([2, 5, 6, 8, 11, 13.0])


@pytest.fixture
def doses(tmp_path):
    pl.DataFrame({"Dose mg": X, "effect": Y, "who": list("abcdef")}).write_csv(tmp_path / "d.csv")
    return tmp_path / "d.csv"


@pytest.fixture
def saved(penguins_csv, tmp_path):
    _fitted(penguins_csv).save(tmp_path / "m.json")
    return tmp_path / "m.json"


_fitted = functools.cache(cv.fit)


def test_given_is_the_regression_prediction_interval(covary, doses):
    line = stats.linregress(X, Y)
    residual = np.sqrt(np.sum((Y - line.intercept - line.slope * X) ** 2) / 4)
    sd = residual * np.sqrt(1 + 1 / 6 + (6 - X.mean()) ** 2 / np.sum((X - X.mean()) ** 2))
    estimate, reach = line.intercept + 6 * line.slope, sd * stats.t.ppf(0.95, 4)
    run = covary("given", doses, "dose_MG=6", "--level", 0.9, "--shrink", 0, "--json")
    expected = {"estimate": estimate, "sd": sd, "low": estimate - reach, "high": estimate + reach}
    assert run.json == [pytest.approx({"variable": "effect", **expected})]
    assert run.err == "Skipped as text: 'who'.\n"


def test_a_saved_model_answers_as_its_table(covary, penguins_csv, saved):
    answers = [covary("given", source, "flipper_length_mm=210") for source in (penguins_csv, saved)]
    assert answers[0] == answers[1]
    assert answers[0].out.startswith("Given flipper_length_mm = 210 (from 344 rows)\nvariable ")
    assert cv.load(saved).n == 344


def test_groups_are_fitted_apart(covary, penguins_csv, tmp_path):
    bills = ["bill_length_mm", "bill_depth_mm"]
    options = ["--columns", ",".join(bills), "--by", "Species"]
    records = covary("fit", penguins_csv, *options, "--json", "-o", tmp_path / "m.json").json
    frame = pl.read_csv(penguins_csv).drop_nulls(bills)
    expected = dict(frame.group_by("species").agg(pl.corr(*bills)).rows())
    assert {r["group"]: r["corr"][bills[1]] for r in records[::2]} == pytest.approx(expected)
    from_table = covary("given", penguins_csv, "bill_length_mm=45", *options, "--json").json
    assert covary("given", tmp_path / "m.json", "bill_length_mm=45", "--json").json == from_table


def test_weights_count_rows(covary, tmp_path):
    (path := tmp_path / "t.csv").write_text("x,N\n1,3\n5,1\n")
    [record] = covary("fit", path, "--weights", "n", "--json").json
    assert (record["mean"], record["sd"]) == pytest.approx((2, 2))


def test_a_log_column_and_the_note_that_suggests_it(covary, shared):
    question = ["given", shared / "tables" / "airquality.csv", "Wind=15", "Temp=60", "--json"]
    assert covary(*question).json[0]["low"] >= 0
    question += ["--family", "gaussian"]
    assert (plain := covary(*question)).json[0]["low"] < 0
    assert "--log Ozone" in plain.err
    logged = covary(*question, "--log", "ozone")
    assert logged.json[0]["low"] > 0
    assert "medians" in logged.err


def test_a_fact_in_the_wrong_units_gets_a_note(covary, saved):
    assert "Check the units" in covary("given", saved, "flipper_length_mm=21").err
    assert "Check the units" not in covary("given", saved, "flipper_length_mm=231").err


@pytest.mark.parametrize(
    ("conditions", "low", "high"),
    [
        (["effect>9"], 9, np.inf),
        (["9 <= Effect"], 9, np.inf),
        (["9>effect"], -np.inf, 9),
        (["-1<effect<=9"], -1, 9),
        (["9>effect>-1"], -1, 9),
        (["effect<9", "effect>-1", "effect<20"], -1, 9),
    ],
)
def test_prob(covary, doses, conditions, low, high):
    [record] = covary("prob", doses, "--json", "--family", "gaussian", "--", *conditions).json
    expected = np.diff(stats.t.cdf([low, high], 5, Y.mean(), Y.std(ddof=1) * (7 / 6) ** 0.5)).item()
    assert (record["value"], record["log"]) == pytest.approx((expected, np.log(expected)))


def test_prob_includes_the_error_of_the_fit(covary, tmp_path):
    a, b = np.arange(1.0, 6), [2.2, 3.1, 3.5, 5.4, 5.6]
    pl.DataFrame({"a": a, "b": b}).write_csv(path := tmp_path / "t.csv")
    line = stats.linregress(a, b)
    sd = line.stderr * np.sqrt(10 * (1 + 1 / 5) + (7 - 3) ** 2)
    expected = stats.t.sf(9.5, 3, line.intercept + 7 * line.slope, sd)
    assert covary("prob", path, "b>9.5", "a=7").out == f"P(b>9.5 | a=7) = {expected:.4g}\n"


def test_a_probability_too_small_for_a_float_is_still_printed():
    assert prob._text(np.log(2.5) - 2000 * np.log(10), 0) == "2.500e-2000"


def test_a_whole_number_may_equal_its_bound(covary, saved):
    over, from_on = (
        covary("prob", saved, c, "--json").json[0] for c in ("year>2008", "year>=2008")
    )
    assert (over["value"], from_on["value"]) == pytest.approx((120 / 344, 234 / 344), abs=0.03)


def test_given_takes_levels_and_ranges_as_python_does(covary, saved):
    run = covary("given", saved, "body_mass_g>=4000", "Island=biscoe", "--json")
    prediction = cv.load(saved).given(body_mass_g=cv.above(4000), island="Biscoe")
    records = {record["variable"]: record for record in run.json}
    assert [records[name]["estimate"] for name in prediction.names] == pytest.approx(
        prediction.mean
    )
    assert records["species"]["probabilities"] == pytest.approx(prediction["species"].probabilities)
    assert records["species"]["estimate"] == "Gentoo"
    assert re.search(
        r"species +Gentoo +0\.[89]", covary("given", saved, "flipper_length_mm=210").out
    )


def test_a_level_may_look_like_a_condition_and_kinds_make_a_category(covary, tmp_path):
    rows = "".join(
        f"{age},{code},{code + i / 50}\n"
        for i in range(20)
        for age, code in [("<=20", 1), (">20", 9)]
    )
    (path := tmp_path / "t.csv").write_text("age,zip,x\n" + rows)
    x, code = covary("given", path, "age=<=20", "--kinds", "ZIP=category", "--json").json
    assert (x["estimate"] < 2, code["estimate"]) == (True, 1)
    kinds = {
        r["variable"]: r["kind"]
        for r in covary("fit", path, "--kinds", "zip=category", "--json").json
    }
    assert kinds == {"x": "number", "age": "ordered", "zip": "category"}


def test_nines_are_settled_either_way(covary, tmp_path):
    (path := tmp_path / "t.csv").write_text("x\n44\n-999\n41\n-999\n47\n")
    assert covary("fit", path).status == 1
    assert covary("fit", path, "--missing", "-999", "--json").json[0]["mean"] == 44
    assert (
        covary("fit", path, "--kinds", "x=number", "-o", model := tmp_path / "m.json").status == 0
    )
    assert covary("impute", path, "--model", model).status == 1
    assert covary("impute", path, "--model", model, "--kinds", "x=number").status == 0


def test_check_tells_skewed_from_gaussian(covary, tmp_path):
    values = np.random.default_rng(0).normal(size=(400, 2))
    pl.DataFrame({"a": values[:, 0], "b": np.exp(values[:, 1])}).write_csv(tmp_path / "t.csv")
    one = ["--family", "gaussian"]
    assert "--log" in covary("check", tmp_path / "t.csv", *one).out
    covary("check", tmp_path / "t.csv", "--plot", tmp_path / "qq.svg")
    assert "<svg" in (tmp_path / "qq.svg").read_text()
    assert not covary("check", tmp_path / "t.csv", *one, "--json").json[0]["suitable"]
    assert covary("check", tmp_path / "t.csv", *one, "--log", "b", "--json").json[0]["suitable"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("given TABLE fliper_length_mm=1", "Did you mean 'flipper_length_mm'"),
        ("given TABLE year", "NAME=VALUE"),
        ("given TABLE year=2,007", "'2,007' is not a number"),
        ("given TABLE year=inf", "infinite"),
        ("given TABLE year=1 YEAR=2", "both 1 and 2"),
        ("given TABLE species=Adelie --family gaussian", "--by"),
        ("given MODEL species=Gento", "Did you mean 'Gentoo'"),
        ("given MODEL species>1", "is a category"),
        ("given TABLE --family normal", "auto or gaussian"),
        ("given TABLE --kinds year", "COLUMN=KIND"),
        ("given TABLE --kinds year=text", "Choose from 'number'"),
        ("given TABLE year=1 --columns year", "none is left"),
        ("given TABLE --level 95", "between 0 and 1"),
        (
            "given TABLE --columns species --family gaussian",
            "line 2: column 'species' must hold numbers",
        ),
        ("given TABLE --log delta13c", "'delta13c'"),
        ("given TABLE --by body_mass_g", "Where body_mass_g is '2700'"),
        ("given TABLE --encoding klingon", "unknown"),
        ("given MODEL --log year", "already fitted"),
        ("given nowhere.csv", "no file 'nowhere.csv'"),
        ("prob MODEL year=2008", "no condition"),
        ("prob MODEL 2<year<1", "year"),
        ("prob MODEL 1<year>2", "not a condition"),
        ("prob MODEL year>1 year=2", "both a value and a condition"),
        ("fit MODEL -o MODEL", "names the input"),
        ("fit TABLE -o nowhere/m.json", "folder does not exist"),
        ("impute MODEL", "is JSON"),
        ("impute TABLE -o t.xls", ".xlsx"),
    ],
)
def test_a_refusal_is_one_message_and_status_1(covary, penguins_csv, saved, arguments, cause):
    run = covary(*({"TABLE": penguins_csv, "MODEL": saved}.get(a, a) for a in arguments.split()))
    assert (run.status, run.out, run.err.count("Error: ")) == (1, "", 1)
    assert cause in run.err.splitlines()[-1]


def test_usage_help_and_version(covary):
    assert [covary(*words).status for words in (["given"], ["guess"], ["fit", "--x"])] == [2, 2, 2]
    assert covary("--version").out == f"covary {cv.__version__}\n"
    for command in COMMANDS:
        assert f"  covary {command}" in covary(command, "--help").out


def test_names_cannot_steer_the_terminal(covary, tmp_path):
    (path := tmp_path / "t.csv").write_text("[red]a\x1b[2J,b\n1,2\n2,5\n4,4\n")
    for command in "given", "fit":
        run = covary(command, path)
        assert r"[red]a\x1b[2J" in run.out
        assert "\x1b" not in run.out + run.err


def test_any_fact_gets_an_answer_or_a_refusal(covary, saved):
    scraps = ["year", "delta15n", "=", "<", ">", "<=", "1", "1e308", "-", ".5", "nan", "inf", " "]
    words = st.lists(st.sampled_from(scraps) | st.text(max_size=2), max_size=5).map("".join)
    wellformed = st.builds("year{}{}".format, st.sampled_from("=<>"), st.floats())

    @settings(max_examples=80)
    @given(st.sampled_from(["given", "prob"]), st.lists(words | wellformed, min_size=1, max_size=3))
    def check(command, typed):
        assert covary(command, saved, "--json", "--", *typed).status in (0, 1)

    check()


def test_any_damage_to_a_file_of_models_gets_an_answer_or_a_refusal(covary, penguins_csv, tmp_path):
    path = tmp_path / "m.json"
    covary("fit", penguins_csv, "--columns", "year,delta15n", "--by", "sex", "-o", path)
    text = path.read_text()

    @settings(max_examples=60)
    @given(st.randoms(), st.sampled_from([None, [], {}, "x", -1, 0, 1e308, [[1]], True]))
    def check(random, scrap):
        record = parent = json.loads(text)
        while True:
            key = random.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not isinstance(parent[key], dict | list) or not parent[key] or random.random() < 0.2:
                break
            parent = parent[key]
        parent[key] = scrap
        path.write_text(json.dumps(record))
        assert covary("given", path, "year=2008").status in (0, 1)

    check()


def test_a_plain_install_is_enough_and_small_tables_need_no_compiler(penguins_csv, tmp_path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["pandas", "dask", "numba", "rich", "scipy.stats"]))
from covary.cli import main
for words in (["impute", {str(penguins_csv)!r}, "-o", "t.xlsx"],
              ["impute", "t.xlsx", "-o", "t.parquet"],
              ["given", "t.parquet", "year=2008"]):
    try:
        sys.argv[1:] = words
        main()
    except SystemExit as stop:
        assert not stop.code
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert "body_mass_g" in run.stdout


def test_one_group_of_a_saved_file_opens_in_python(covary, penguins_csv, saved, tmp_path):
    covary("fit", penguins_csv, "--by", "species", "-o", path := tmp_path / "groups.json")
    gentoo = pl.read_csv(penguins_csv).filter(species="Gentoo")
    assert cv.load(path, group="Gentoo").gaussian.mean == pytest.approx(
        cv.fit(gentoo).gaussian.mean
    )
    with pytest.raises(cv.CovaryError, match=r"each species. Pass group= one of 'Adelie'"):
        cv.load(path)
    with pytest.raises(cv.CovaryError, match="no groups"):
        cv.load(saved, group="Gentoo")


def test_a_model_does_not_replace_another_table(covary, penguins_csv, doses):
    before = doses.read_bytes()
    assert ".json" in covary("fit", penguins_csv, "-o", doses).err
    assert doses.read_bytes() == before


def test_closed_streams_are_empty(covary, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert "standard input is empty" in covary("given", "-").err
    sys.stdin.close()


def test_an_interrupt_before_any_command_is_quiet(covary, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("covary.cli.application.run", interrupt)
    assert covary("--version") == (130, "", "")
