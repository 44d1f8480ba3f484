"""How often a model's intervals hold the cells of rows that it has not seen."""

import warnings
from contextlib import suppress

import numpy as np

from covary import kernels
from covary.errors import CovaryError, CovaryWarning
from covary.models.answers.rows import (
    log_positions,
)
from covary.models.fitting import fit
from covary.models.model import Model

LEVEL = 0.95
_FOLDS = 5


def held_out(model: Model, rows: np.ndarray, fitted: bool) -> np.ndarray:
    """For each column, how many cells were inside their interval and how many were tried.

    If the model was ``fitted`` to these rows, each fifth is judged by a like fit to the others.
    """
    rng, tally = np.random.default_rng(0), np.zeros((2, rows.shape[1]))
    turn = rng.permutation(len(rows)) % _FOLDS
    options = {
        "log": log_positions(model),
        "shrink": model.shrink or "auto",
        "robust": bool(model.robust),
    }
    for fold in range(_FOLDS):
        with suppress(CovaryError):  # the other rows may be too few, and then nothing is tried
            judge = fit(rows[turn != fold], **options) if fitted else model  # type: ignore[arg-type]
            tally += _hide_cells(judge, rows[turn == fold], rng)
    return tally


def _hide_cells(model: Model, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Predict cells one at a time, each from the rest of its row."""
    size, cells = rows.shape[1], np.argwhere(~np.isnan(rows))
    row, column = rng.permutation(cells)[: max((kernels.LARGE - 1) // size, size)].T
    trials, hidden = rows[row], (np.arange(len(row)), column)
    trials[hidden] = np.nan
    with warnings.catch_warnings(action="ignore", category=CovaryWarning):
        low, high = (bound[hidden] for bound in model.impute(trials, LEVEL)[1:])
    inside, uncertain = (low <= rows[row, column]) & (rows[row, column] <= high), low < high
    return np.array(
        [np.bincount(column[which], minlength=size) for which in (inside & uncertain, uncertain)]
    )
