import gzip
import io
import os
from datetime import date

import polars as pl
import pytest

from covary import CovaryError
from covary.data.files import atomic
from covary.data.files.atomic import whole_file
from covary.data.files.table import open_table
from covary.data.files.writer import as_text, write_table
from covary.data.streaming import read_numbers

FRAME = pl.DataFrame({"id": ["007", "=1+1", None], "x": [0.1, None, 1e-300]})
NAMES = ["t.csv", "t.tsv", "t.csv.gz", "t.parquet", "t.xlsx"]


@pytest.mark.parametrize("name", NAMES)
def test_batches_come_back_as_one_table(tmp_path, name):
    write_table([FRAME[:2], FRAME[2:]], tmp_path / name)
    table = open_table(tmp_path / name)
    assert table.first.cells["id"].to_list() == FRAME["id"].to_list()
    assert pl.Series(read_numbers(table, ["x"])[0][:, 0], nan_to_null=True).equals(FRAME["x"])


def test_a_workbook_holds_dates_as_dates_and_long_integers_as_text(tmp_path):
    frame = pl.DataFrame(
        {"day": [date(2024, 1, 31), None], "long": [2**60 + 1, 1], "x": [1e20, 1.5]}
    )
    write_table([frame], tmp_path / "t.xlsx")
    assert pl.read_excel(tmp_path / "t.xlsx").row(0) == (date(2024, 1, 31), str(2**60 + 1), 1e20)
    assert open_table(tmp_path / "t.xlsx").first.cells["day"].to_list() == ["2024-01-31", None]


def test_the_suffix_chooses_the_separator(tmp_path):
    write_table([FRAME], tmp_path / "t.tsv.gz")
    assert gzip.decompress((tmp_path / "t.tsv.gz").read_bytes()).startswith(b"id\tx\n007\t0.1\n")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("error", [CovaryError("late"), KeyboardInterrupt()])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name, error):
    def frames():
        yield FRAME
        raise error

    (path := tmp_path / name).write_text("old")
    with pytest.raises(type(error)):
        write_table(frames(), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("name", NAMES)
def test_a_full_disk_is_a_refusal(tmp_path, monkeypatch, name):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CovaryError, match="No space left"):
        write_table([FRAME], tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_a_disk_that_fills_part_way_ends_the_work(tmp_path, monkeypatch, name):
    class Full(io.RawIOBase):
        def write(self, _):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(atomic, "_draft_of", lambda _: Full())
    with pytest.raises(CovaryError, match="No space left"):
        write_table([FRAME] * 100, tmp_path / name)


def test_a_link_and_the_permissions_survive(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with whole_file(link) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_names_are_not_formulas():
    names = ["=cmd()", " +1", "-x", "@a", "mass"]
    assert list(map(as_text, names)) == ["'=cmd()", "' +1", "'-x", "'@a", "mass"]
