import os

import pytest

BILLS = "--columns", "bill_length_mm,bill_depth_mm"


@pytest.mark.parametrize(
    ("name", "magic"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_the_name_decides_the_format(covary, penguins_csv, tmp_path, name, magic):
    assert covary("plot", penguins_csv, *BILLS, "-o", tmp_path / name).status == 0
    assert (tmp_path / name).read_bytes().startswith(magic)


def test_a_saved_model_is_drawn_by_group_and_by_chosen_columns(covary, penguins_csv, tmp_path):
    model, figure = tmp_path / "model.json", tmp_path / "a.svg"
    covary("fit", penguins_csv, "--by", "species", "-o", model)
    assert covary("plot", model, *BILLS, "-o", figure).status == 0
    drawn = figure.read_text()
    assert "Gentoo" in drawn
    assert "bill_depth_mm" in drawn
    assert "body_mass_g" not in drawn


@pytest.mark.parametrize(
    ("name", "message"), [("a.doc", "must end in .png"), ("no/a.png", "folder does not exist")]
)
def test_a_figure_that_cannot_be_written_is_refused(covary, penguins_csv, tmp_path, name, message):
    run = covary("plot", penguins_csv, *BILLS, "-o", tmp_path / name)
    assert run.status == 1
    assert message in run.err
    assert not list(tmp_path.iterdir())


def test_a_table_from_a_pipe_is_read_once(covary, penguins_csv, tmp_path):
    out, into = os.pipe()
    with open(into, "wb") as pipe:
        pipe.write(penguins_csv.read_bytes()[:2000].rpartition(b"\n")[0])
    assert covary("plot", f"/dev/fd/{out}", *BILLS, "-o", tmp_path / "a.svg").status == 0
    os.close(out)
