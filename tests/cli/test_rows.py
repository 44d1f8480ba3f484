"""The commands that give rows back: impute and outliers."""

import csv
import datetime
import io
import logging
import subprocess
import sys
import threading
from unittest import mock

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import covary as cv
from covary.cli import progress
from covary.data.files import delimited

# y is 2x + 1 wherever it is seen, so its hole is 7.
TEXT = """\
code,long,day,note,x, y
007,12345678901234567890,31/01/2024,"a, ""b""\",1.0,3.00
008,12345678901234567891,01/02/2024,=1+1,2e0, 5
009,,NA,,3,NA
010,12345678901234567893,03/02/2024, c ,4,9
011,12345678901234567894,04/02/2024,"d
e",+6,13
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "t.csv").write_text(TEXT)
    return tmp_path / "t.csv"


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(600, 1)) + 0.5 * rng.normal(size=(600, 3))
    values[rng.random(values.shape) < 0.1] = np.nan
    values[[5, 500]] = [[0, 9, 0], [-9, 0, 0]]
    frame = pl.DataFrame(values, schema=["a", "b", "c"], nan_to_null=True).fill_nan(None)
    return frame.with_columns(kind=pl.Series(rng.choice(["u", "v"], 600)))


@pytest.fixture
def batched(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 4000)
    frame.write_csv(tmp_path / "b.csv")
    return tmp_path / "b.csv"


def cells(text, **options):
    return list(csv.reader(io.StringIO(text), **options))


def test_only_the_holes_change_even_in_place(covary, table):
    assert covary("impute", table, "-o", table).status == 0
    before, after = cells(TEXT), cells(table.read_text())
    assert float(after[3][5]) == pytest.approx(7)
    before[3][5] = after[3][5]
    assert after == before


def test_the_file_keeps_its_manner(covary, tmp_path):
    text = "wer;x;y\r\nJosé;1,5;4 kg\r\nb;2;5 kg\r\nc;2,25;\r\nd;4;9 kg\r\ne;5;11 kg\r\n"
    (path := tmp_path / "t.csv").write_bytes(text.encode("cp1252"))
    covary("impute", path, "--encoding", "cp1252", "-o", path)
    after = path.read_bytes().decode("cp1252")
    filled = cells(after, delimiter=";")[3][2]
    assert float(filled.removesuffix(" kg").replace(",", ".")) == pytest.approx(5.5)
    assert after == text.replace("2,25;", f"2,25;{filled}")


def test_typed_output_keeps_codes_as_text(covary, table, tmp_path):
    covary("impute", table, "-o", tmp_path / "o.parquet")
    result = pl.read_parquet(tmp_path / "o.parquet")
    assert result.row(0)[:3] == ("007", "12345678901234567890", "31/01/2024")
    assert result["y"].to_list() == pytest.approx([3, 5, 7, 9, 13])
    assert covary("impute", table, "--json").json == result.to_dicts()


def test_parquet_keeps_its_types(covary, tmp_path):
    before = pl.DataFrame(
        {
            "stamp": [2**60 + i for i in (0, 1, 2, 3)] + [None],
            "day": [datetime.date(2024, 1, 1)] * 5,
            "tags": [["a"]] * 5,
            "x": pl.Series([1, 2, 3, 4, 6], dtype=pl.Int8),
            "y": [3, 5, None, 9, 13],
        }
    )
    before.write_parquet(path := tmp_path / "t.parquet")
    assert covary("impute", path, "-o", path).status == 0
    assert_frame_equal(pl.read_parquet(path), before.with_columns(y=2.0 * pl.col("x") + 1))


def test_writing_over_a_title_is_refused(covary, table):
    table.write_text("Field notes\n" + TEXT)
    assert "would lose" in covary("impute", table, "-o", table).err
    assert table.read_text() == "Field notes\n" + TEXT


def test_batches_give_what_memory_gives(covary, frame, batched):
    filled = pl.read_csv(covary("impute", batched, "--level", 0.8).out.encode())
    assert_frame_equal(filled, cv.fit(frame).impute(frame, level=0.8), abs_tol=1e-7)
    scored = pl.DataFrame(covary("outliers", batched, "--json").json)
    assert_frame_equal(scored, cv.outliers(frame), check_dtypes=False, abs_tol=1e-6)


def test_each_group_is_filled_by_its_own_model(covary, frame, batched):
    frame[0, "kind"], frame[0, "a"] = None, None
    frame.write_csv(batched)
    filled = pl.read_csv(covary("impute", batched, "--by", "kind").out.encode())
    for label in "uv":
        part = frame.filter(kind=label)
        expected = cv.fit(part.drop("kind")).impute(part)
        assert_frame_equal(filled.filter(kind=label), expected, abs_tol=1e-7)
    assert_frame_equal(filled[:1], cv.fit(frame.drop("kind")).impute(frame[:1]), abs_tol=1e-7)


def test_a_saved_model_fills_a_table_that_spells_names_otherwise(covary, frame, tmp_path):
    (model := cv.fit(frame)).save(saved := tmp_path / "m.json")
    (path := tmp_path / "new.csv").write_text("C,A,B\n1,,\n")
    [row] = covary("impute", path, "--model", saved, "--json").json
    assert [row["A"], row["B"]] == pytest.approx(model.given(c=1).mean)
    path.write_text("a,b\n1,2\n")
    assert "needs 'c'" in covary("impute", path, "--model", saved).err


def test_draws_repeat_by_seed_and_differ_only_in_the_holes(covary, frame, batched):
    first, again, other = (covary("impute", batched, "--draws", 2, "--seed", s) for s in (1, 1, 2))
    assert first.out == again.out != other.out
    one, two = (part["a"] for part in pl.read_csv(first.out.encode()).partition_by("draw"))
    assert (one != two).to_list() == frame["a"].is_null().to_list()
    assert one.filter(frame["a"].is_null()).is_unique().all()


def test_outliers_are_listed_by_line(covary, batched):
    title, header, *rows = covary("outliers", batched).out.splitlines()
    assert title == "2 outliers among 600 rows"
    assert header.split() == ["line", "distance", "p_value", "column", "value", "expected"]
    assert sorted(row.split()[::3] for row in rows) == [["502", "a"], ["7", "b"]]


def test_outliers_are_listed_with_a_date_that_is_not_fitted(covary, frame, tmp_path):
    frame.with_row_index("Date", 20240101).write_csv(path := tmp_path / "t.csv")
    _, header, *rows = covary("outliers", path).out.splitlines()
    assert header.split()[:2] == ["line", "Date"]
    assert sorted(row.split()[1] for row in rows) == ["20240106", "20240601"]


def test_a_dash_is_standard_output(covary, table):
    assert covary("impute", table, "-o", "-").out == covary("impute", table).out != ""


def test_groups_that_differ_only_in_case_are_pointed_out(covary, frame, batched):
    frame.with_columns(pl.col("kind").replace("v", "U")).write_csv(batched)
    assert "'U', 'u' were kept apart" in covary("impute", batched, "--by", "kind").err


def test_a_name_never_becomes_a_formula(covary, frame, tmp_path):
    frame.rename({"b": "=cmd()", "kind": "distance"}).write_csv(path := tmp_path / "t.csv")
    covary("outliers", path, "-o", tmp_path / "o.csv")
    scored = pl.read_csv(tmp_path / "o.csv")
    assert (scored["column"][5], scored.columns[3:5]) == (
        "'=cmd()",
        ["distance", "covary_distance"],
    )
    assert "'=cmd()_low" in cells(covary("impute", path, "--level", 0.9).out)[0]


def test_a_models_level_never_becomes_a_formula(covary, frame, tmp_path):
    labelled = frame.with_columns(
        kind=pl.when(pl.col("a") > 0).then(pl.lit("=cmd()")).otherwise("kind")
    )
    cv.fit(labelled).save(saved := tmp_path / "m.json")
    (path := tmp_path / "new.csv").write_text("a,b,c,kind\n1,1,1,\n-1,-1,-1,u\n")
    assert cells(covary("impute", path, "--model", saved).out)[1][3] == "'=cmd()"


def test_a_folder_gives_a_folder(covary, frame, tmp_path):
    frame.write_parquet(tmp_path / "in", partition_by="kind")
    run = covary("impute", tmp_path / "in", "-o", tmp_path / "out")
    assert run.status == 0, run.err
    expected = cv.fit(frame).impute(frame).sort("kind", maintain_order=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "out"), expected, abs_tol=1e-7)
    assert "not an empty folder" in covary("impute", tmp_path / "in", "-o", tmp_path / "out").err


def test_an_empty_column_is_skipped_with_a_note(covary, tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y,z\n1,2,\n2,5,\n4,,\n3,3,\n")
    run = covary("impute", path)
    assert (run.status, run.out.split()[1]) == (0, "1,2,")
    assert "Skipped as empty, or seen in only one row: 'z'" in run.err


def test_any_damage_to_a_table_gets_an_answer_or_a_refusal(covary, penguins_csv, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "t.csv"
    lines = penguins_csv.read_text().splitlines()[:30]
    scraps = ["", "NA", "1e308", "-1e-320", "0", '"', ";", "x", "^.*$", "\n", "1,5", "*", "year"]
    for command in ["impute", "outliers", "given", "fit", "check"] * 8:
        rows = [line.split(",") for line in lines[: rng.choice([2, 4, 30])]]
        for _ in range(rng.integers(1, 4)):
            rows[rng.integers(len(rows))][rng.integers(10)] = rng.choice(scraps)
        path.write_text("\n".join(map(",".join, rows)))
        assert covary(command, path).status in (0, 1)


def test_long_work_shows_a_bar_on_a_terminal(covary, batched, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(progress.LOGGER, "handlers", [])
    assert "\x1b" not in covary("impute", batched, "-o", tmp_path / "o.csv").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "━" in covary("impute", batched, "-o", tmp_path / "o.csv").err


def test_a_step_that_reports_nothing_gets_a_bar_too(monkeypatch):
    bar, drawn = progress._Bar(), threading.Event()
    monkeypatch.setattr(progress, "PATIENCE", 0.2)
    monkeypatch.setattr(progress, "_start", lambda: drawn.set() or mock.MagicMock())
    bar.handle(logging.makeLogRecord({"msg": "Fitting", "done": None}))
    assert drawn.wait(10)


def test_a_pipe_in_and_a_closed_pipe_out(penguins_csv):
    command = [sys.executable, "-m", "covary", "impute", "-", "--draws", "20"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(penguins_csv.read_bytes())
        process.stdin.close()
        assert process.stdout.readline().startswith(b"species,")
        process.stdout.close()
        assert process.stderr.read() == b""
