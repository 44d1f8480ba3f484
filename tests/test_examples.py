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
