"""How often a model's intervals hold the cells of rows that it has not seen."""

from contextlib import suppress

import numpy as np

from covary.data.memory import InMemory
from covary.data.rows import Block
from covary.errors import CovaryError
from covary.models.gaussian.fit import fit_gaussian
from covary.models.gaussian.fitted import GaussianFit
from covary.models.latent import LatentModel
from covary.models.margins import Margins

LEVEL = 0.95
_FOLDS = 5
_MOST_NUMBERS = 99_999  # in the trials of a fold: too few to wait for a kernel


def held_out(fit: GaussianFit, rows: np.ndarray, fitted: bool) -> np.ndarray:
    """For each column, how many cells were inside their interval and how many were tried.

    If the model was ``fitted`` to these latent rows, each fifth is judged by a fit to the rest.
    """
    rng, tally = np.random.default_rng(0), np.zeros((2, rows.shape[1]))
    turn = rng.permutation(len(rows)) % _FOLDS
    margins, shrink = Margins(tuple(range(rows.shape[1]))), fit.shrink or "auto"
    for fold in range(_FOLDS):
        with suppress(CovaryError):  # the other rows may be too few, and then nothing is tried
            others = InMemory(rows[turn != fold])
            own = fit_gaussian(others, margins, 1, shrink, bool(fit.robust)) if fitted else fit
            tally += _hide_cells(own, rows[turn == fold], rng)
    return tally


def _hide_cells(latent: LatentModel, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Predict cells one at a time, each from the rest of its row."""
    size, cells = rows.shape[1], np.argwhere(~np.isnan(rows))
    row, column = rng.permutation(cells)[: max(_MOST_NUMBERS // size, size)].T
    trials, hidden = rows[row], (np.arange(len(row)), column)
    trials[hidden] = np.nan
    fills, ends = (
        latent.filler(InMemory(trials), LEVEL)(Block(trials)),
        np.empty((2, *trials.shape)),
    )
    ends[:, fills.row, fills.column] = fills.values[1:]
    low, high = ends[:, *hidden]
    inside, uncertain = (low <= rows[row, column]) & (rows[row, column] <= high), low < high
    return np.array(
        [np.bincount(column[which], minlength=size) for which in (inside & uncertain, uncertain)]
    )
