import json
import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_autoencoder_learns():
    pytest.importorskip("torch")
    before, after = runpy.run_path(EXAMPLES / "autoencoder.py")["train"](steps=150)
    assert after < 0 < before  # guessing the mean image scores about 15


def test_hyperparameters_are_learned_by_gradient():
    pytest.importorskip("jax")
    before, after, error = runpy.run_path(EXAMPLES / "mauna_loa.py")["learn"](first=1985)
    assert after > before + 100
    assert error < 3  # ppm, where repeating the last year is off by 5


def test_the_notebook_runs_and_its_conclusions_hold(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    names = {}
    for cell in json.loads(Path("penguins.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)

    assert not any(table.isna().any(axis=None) for table in [names["filled"], *names["tables"]])
    weights = names["pooled"].weights[["sex=male", "flipper_length_mm"]]
    assert weights.mean == pytest.approx([550, 20], rel=0.05)
    dropped, *imputed = names["slopes"].values()
    assert all(abs(slope.mean - dropped.mean) < dropped.sd for slope in imputed)


def test_the_notebook_stores_no_warning_error_or_path():
    text = (EXAMPLES / "penguins.ipynb").read_text("utf-8")
    assert not re.search(r'"stderr"|"traceback"|site-packages|[ "]/(home|tmp|Users)/', text)
