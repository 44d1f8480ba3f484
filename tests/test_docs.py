"""Runs the manual: `pycon` blocks as doctests, and `console` blocks as commands."""

import doctest
import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

import covary as cv

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)  # where the README installs
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize("page", pages_with("pycon"))
def test_python_examples(page):
    text = "\n".join(blocks(page, "pycon"))
    for optional in re.findall(r">>> import (torch|jax)", text):
        pytest.importorskip(optional)
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    with np.printoptions():
        assert not doctest.DocTestRunner(optionflags=FLAGS).run(examples).failed


@pytest.mark.parametrize("page", pages_with("console"))
def test_command_examples(page):
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, _, shown = example.partition("\n")
        printed = subprocess.check_output(command, shell=True, stderr=subprocess.STDOUT, text=True)
        assert not shown or doctest.OutputChecker().check_output(shown, printed, FLAGS), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_names_everything():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "reference.md").read_text("utf-8")))
    verbs = {name for name in dir(cv.Posterior) if not name.startswith("_")}
    assert {*cv.__all__, *verbs} - words == set()


def test_every_public_name_has_an_example():
    api = runpy.run_path(ROOT / "docs" / "site" / "api.py")
    paths = [path for page in api["PAGES"].values() for path in page]
    exported = {f"covary.{name}" for name in cv.__all__ if not inspect.ismodule(getattr(cv, name))}
    assert exported - set(paths) == set()

    paths += [f"{path}.{member}" for path in paths for member in api["members"](path)]
    called = [path for path in paths if callable(resolve_name(path))]
    assert [path for path in called if ">>>" not in (resolve_name(path).__doc__ or "")] == []
