"""From any format to any other, a cell that was not filled is as it was, or the run is refused."""

import csv
import errno
import json
import os
import signal
import subprocess
import sys
import time as clock
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import covary as cv
from covary.cli import application
from covary.data.files import query

FORMATS = ["csv", "tsv", "jsonl", "xlsx", "parquet", "arrow"]
X, Y = [1.0, 2.0, 3.0, 4.0, 6.0, 7.5], [3.1, 4.9, None, 9.2, 13.0, 15.8]
# Each type, some values, and the formats besides Parquet and Arrow that it is written in here.
PLAIN, SHEET = ("csv", "tsv", "jsonl", "xlsx"), ("xlsx",)
TYPES = {
    "words": (pa.string(), ["None", "-", "=1+1", 'a,"b"\tc', " é\n", "true"], PLAIN),
    "dashes": (pa.string(), ["None", "-"], PLAIN),
    "phone": (pa.string(), ["+49151230000", "+12025550100"], PLAIN),
    "version": (pa.string(), ["1.10", "1.1", "2.20"], PLAIN),
    "code": (pa.string(), ["1E5", "2E3"], PLAIN),
    "zip": (pa.large_string(), ["007", "120"], PLAIN),
    "small": (pa.int8(), [-128, 7], PLAIN),
    "long": (pa.uint64(), [2**63 + 1, 2**60 + 1], ("csv", "tsv")),
    "double": (pa.float64(), [0.1 + 0.2, 1e-300, -2.5e20], ("csv", "tsv", "jsonl")),
    "single": (pa.float32(), [0.1, 3.3], ()),
    "money": (pa.decimal128(25, 2), [Decimal("2.50"), Decimal("12345678901234567890.12")], ()),
    "ok": (pa.bool_(), [True, False], ("jsonl", "xlsx")),
    "day": (pa.date32(), [date(2024, 2, 29), date(1999, 1, 1)], SHEET),
    "ancient": (pa.date32(), [date(1850, 1, 1)], ()),
    "moment": (pa.timestamp("ms"), [datetime(2024, 1, 1), datetime(2024, 1, 1, 9, 5, 1)], SHEET),
    "zoned": (pa.timestamp("us", "UTC"), [datetime(2024, 1, 1, 1, 2, 3, 4, UTC)], ()),
    "hour": (pa.time32("ms"), [time(9, 30), time(23, 0, 1)], SHEET),
    "span": (pa.duration("ms"), [timedelta(hours=30), timedelta(seconds=1.5)], SHEET),
    "grade": (pa.dictionary(pa.int8(), pa.string(), True), ["low", "high"], ()),
    "tags": (pa.list_(pa.string()), [["a"], []], ("jsonl",)),
    "bytes": (pa.binary(), [b"\xff\0"], ()),
}


def random_table(rng, kind):
    columns = {"x": X, "y": Y}
    for name, (dtype, values, plain) in TYPES.items():
        rare = name in ("ancient", "zoned", "tags", "bytes")  # which most formats refuse
        if kind in ("parquet", "arrow", *plain) and rng.random() < (0.1 if rare else 0.8):
            picks = [*rng.permutation(len(values))[:5], *rng.integers(-1, len(values), 6)][:6]
            columns[name] = pa.array([None if i < 0 else values[i] for i in picks], dtype)
    return pa.table(columns, metadata={"origin": "a test"})


def write(table, path):
    rows, kind = [table.column_names, *(row.values() for row in table.to_pylist())], path.suffix[1:]
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(list(row))
        for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        book.save(path)
    elif kind == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    elif kind in ("csv", "tsv"):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="," if kind == "csv" else "\t").writerows(rows)
    else:
        (pq.write_table if kind == "parquet" else pa.feather.write_feather)(table, path)


def read(path):
    """An Arrow table, or else columns of Python values, by libraries that covary does not use."""
    kind = path.suffix[1:]
    if kind in ("parquet", "arrow"):
        return (pq.read_table if kind == "parquet" else pa.feather.read_table)(path)
    if kind == "jsonl":
        records = list(map(json.loads, path.read_text("utf-8").splitlines()))
        return {name: [record[name] for record in records] for name in records[0]}
    if kind == "xlsx":
        header, *rows = openpyxl.load_workbook(path).active.values
    else:
        with path.open(newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file, delimiter="," if kind == "csv" else "\t")
        rows = [[cell or None for cell in row] for row in rows]
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def is_same(before, after, dtype, as_text):
    """Text formats spell a value out, and a sheet has one type for days and moments."""
    if before is None or after is None or isinstance(before, str | list):
        return before == after
    if isinstance(before, bool):
        return after is before or (as_text and after == str(before).lower())
    if isinstance(before, int | float | Decimal):
        spelled = str(np.float32(before)) if dtype == pa.float32() else str(before)
        is_text = isinstance(after, str) and not as_text and len(spelled) < 16
        return Decimal(str(after)) == Decimal(spelled) and not is_text
    if isinstance(after, str) != as_text:
        return False
    if isinstance(before, timedelta):
        return pd.Timedelta(after) == before
    if isinstance(before, time):
        return time.fromisoformat(str(after)) == before
    return pd.Timestamp(after) == pd.Timestamp(before)


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("seed", range(2))
def test_every_pair_of_formats(covary, tmp_path, source, seed):
    table = random_table(np.random.default_rng([seed, FORMATS.index(source)]), source)
    write(table, path := tmp_path / f"in.{source}")
    for target in FORMATS:
        output = tmp_path / f"out.{target}"
        run = covary("impute", path, "--columns", "x,y", "-o", output)
        if run.status:
            assert any(repr(name) in run.err for name in ("ancient", "zoned", "tags", "bytes"))
            assert target not in ("parquet", "arrow")
            assert not output.exists()
            continue
        result = read(output)
        assert float(str(result["y"][2])) == pytest.approx(7, abs=0.1)
        if {source, target} <= {"parquet", "arrow"}:
            assert result.drop("y").equals(table.drop("y"))
            assert result.schema.metadata[b"origin"] == b"a test"
            continue
        result = result if isinstance(result, dict) else result.to_pydict()
        for name in table.column_names[2:]:
            for before, after in zip(table[name].to_pylist(), result[name], strict=True):
                same = is_same(before, after, table[name].type, target in ("csv", "tsv", "jsonl"))
                assert same, (target, name, before, after)


INDEXES = {
    "years": pd.RangeIndex(1980, 1986, name="yr"),
    "sliced": pd.RangeIndex(10, 22, 2),
    "repeating": pd.Index([5, 5, 7, 7, 9, 1], name="site"),
    "dates": pd.date_range("2020", periods=6, tz="Europe/Paris", name="at"),
    "two levels": pd.MultiIndex.from_product([[1, 2], list("abc")], names=["p", "q"]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_a_pandas_file_keeps_its_index_and_types(covary, tmp_path, index):
    grade = pd.Categorical(list("babbaa"), ["c", "b", "a"], ordered=True)
    month = pd.period_range("2020", periods=6, freq="M")
    frame = pd.DataFrame({"x": X, "y": Y, "grade": grade, "month": month}, index)
    frame.to_parquet(path := tmp_path / "t.parquet")
    for table in path, pa.table(frame.drop(columns="month")):
        assert cv.fit(table, family="gaussian").names == ("x", "y")
    covary("impute", path, "--draws", 2, "-o", tmp_path / "two.parquet")
    assert pd.read_parquet(tmp_path / "two.parquet").index.equals(index.append(index))
    assert covary("impute", path, "-o", path).status == 0
    after = pd.read_parquet(path)
    assert after.y.notna().all()
    expected = frame.assign(y=after.y)
    pd.testing.assert_frame_equal(after, expected, check_index_type=True, check_freq=False)


def test_keys_are_text_within_the_folder_and_replace_no_column(covary, tmp_path, monkeypatch):
    monkeypatch.setattr(query, "BATCH_CELLS", 0)
    root, keys = tmp_path / "run=7" / "t", ["007", "7", "1.1", "1.10"]
    for key in keys:
        (root / f"k={key}" / "y=5").mkdir(parents=True)
        pq.write_table(pa.table({"x": X, "y": Y}), root / f"k={key}" / "y=5" / "part.parq")
    records = covary("impute", root, "--by", "k", "--json").json
    assert sorted({record["k"] for record in records}) == sorted(keys)
    assert (list(records[0]), records[0]["y"]) == (["x", "y", "k"], 3.1)
    (tmp_path / "out").mkdir()
    assert covary("impute", root, "--ignore", "k", "-o", tmp_path / "out").status == 0
    part = pq.ParquetFile(tmp_path / "out" / "k=007" / "y=5" / "part.parq").read()
    assert (part.column_names, part["y"].null_count) == (["x", "y"], 0)


def test_decimals_and_the_widest_integers_keep_their_types(covary, tmp_path):
    frame = pl.DataFrame({"x": X, "y": Y}).cast({"x": pl.Int128, "y": pl.Decimal(5, 2)})
    for table in frame, frame.cast({"x": pl.Int64}):
        table.write_parquet(path := tmp_path / "t.parquet")
        assert covary("impute", path, "-o", path).status == 0
        assert (pl.read_parquet(path).schema, pl.read_parquet(path)["y"].count()) == (
            table.schema,
            6,
        )
    assert cv.fit(frame).impute(frame).schema == frame.schema


@pytest.mark.parametrize("name", ["z.sav", "z.pdf", "track.gpx", "z.parquet.gz"])
def test_a_name_that_promises_another_format_is_refused(covary, penguins_csv, tmp_path, name):
    assert "End its name in" in covary("impute", penguins_csv, "-o", tmp_path / name).err


@pytest.mark.parametrize(
    "text", ["x\ty\n1\t2\n", "# x y\n1 2\n", '"x" "y"\n"a" 1 2\n'], ids=["tabs", "NumPy", "R"]
)
def test_text_keeps_its_separator_unless_it_is_called_csv(covary, tmp_path, text):
    header, row = text.splitlines()
    lines = [row.replace("a", f"r{x}").replace("2", "Y").replace(" 1 ", f" {x} ") for x in "3456"]
    lines = [
        f"{x}{line[1:]}" if line[0] == "1" else line for x, line in zip("3456", lines, strict=True)
    ]
    body = (line.replace("Y", y) for line, y in zip(lines, ["6", "8.1", "NA", "12"], strict=True))
    (path := tmp_path / "t.txt").write_text("\n".join([header, *body]) + "\n")
    for name in "o.txt", "o.csv":
        assert covary("impute", path, "-o", tmp_path / name).status == 0
        assert cv.fit(tmp_path / name, ["x", "y"]).counts.tolist() == [4, 4]
    assert (tmp_path / "o.txt").read_text().startswith(header.replace('"', "") + "\n")
    assert (tmp_path / "o.csv").read_text().splitlines()[0].endswith("x,y")


def test_a_workbook_keeps_mixed_cells_and_errors(covary, tmp_path):
    book, mixed = openpyxl.Workbook(), [1, "1", True, "#DIV/0!", datetime(2020, 1, 1, 5), "x"]
    for row in [("x", "y", "m", "m"), *zip(X, Y, mixed, mixed, strict=True)]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    assert covary("impute", path, "--columns", "x,y", "-o", tmp_path / "o.xlsx").status == 0
    assert list(map(repr, read(tmp_path / "o.xlsx")["m"])) == list(map(repr, mixed))
    assert "two columns named 'm'" in covary("impute", path, "--ignore", "m", "--json").err


def test_a_typed_in_measurement_is_numbers_and_a_version_is_text(covary, tmp_path):
    rows = (f"{i / 10:.{1 + i % 2}f},{['1.10', '1.2'][i % 2]}\n" for i in range(30))
    (path := tmp_path / "t.csv").write_text("x,version\n" + "".join(rows))
    assert covary("impute", path, "--json").json[:2] == [
        {"x": 0, "version": "1.10"},
        {"x": 0.1, "version": "1.2"},
    ]


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_file_from_polars_is_filled_with_a_level_that_its_enum_lacks(covary, tmp_path, suffix):
    x = np.linspace(-3, 3, 600).round(2).tolist()
    sides = [["left", "right"][value > 0] for value in x]
    cv.fit({"x": x, "text": sides, "enum": sides}).save(saved := tmp_path / "model.json")
    enum = pl.Series(["left"] * 299 + [None] * 301, dtype=pl.Enum(["left"]))
    frame = pl.DataFrame({"x": x, "text": ["new", None, *sides[2:]], "enum": enum})
    write, read = (frame.write_parquet, pl.read_parquet)
    if suffix == "arrow":  # in which text is stored as views
        write, read = frame.write_ipc, pl.read_ipc
    write(path := tmp_path / f"t.{suffix}")
    assert covary("impute", path, "--model", saved, "-o", path).status == 0
    assert read(path).schema == frame.schema | {"enum": pl.Enum(["left", "right"])}
    assert read(path)["text"].to_list() == ["new", *sides[1:]]
    assert read(path)["enum"][-250:].to_list() == sides[-250:]


def test_a_closed_pipe_is_quiet_as_windows_reports_it(covary, penguins_csv, monkeypatch):
    def closed(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(application, "run", closed)
    assert covary("impute", penguins_csv) == (1, "", "")


def test_json_of_mixed_types_is_not_made_text(covary, tmp_path):
    records = [{"x": x, "y": y, "m": m} for x, y, m in zip(X, Y, [1, "a"] * 3, strict=True)]
    (path := tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert (
        "column 'm' has text and other" in covary("impute", path, "--ignore", "m", "-o", path).err
    )


@pytest.mark.skipif(sys.platform == "win32", reason="there is no /dev/stdout, and no SIGHUP")
class TestInAShell:
    COMMAND = (sys.executable, "-m", "covary", "impute")

    def test_a_log_is_added_to(self, penguins_csv, tmp_path):
        (log := tmp_path / "log").write_text("before\n")
        with log.open("a") as output:
            subprocess.run([*self.COMMAND, penguins_csv, "-o", "/dev/stdout"], stdout=output)
        assert log.read_text().startswith("before\nspecies,")

    def test_a_hang_up_leaves_no_draft(self, penguins_csv, tmp_path):
        command = [*self.COMMAND, penguins_csv, "--draws", "10000", "-o", tmp_path / "o.csv"]
        before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # which the command inherits
        run = subprocess.Popen(command)
        signal.signal(signal.SIGHUP, before)
        with run:
            while not os.listdir(tmp_path) and run.poll() is None:
                clock.sleep(0.01)
            run.send_signal(signal.SIGHUP)
        assert (run.returncode, os.listdir(tmp_path)) == (129, [])
