"""How well a model predicts the cells of rows that it has not seen."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from covary.data.memory import InMemory
from covary.data.rows import Block
from covary.data.schema import Schema
from covary.errors import CovaryError
from covary.models.answers.legal import Legal
from covary.models.gaussian.fit import fit_gaussian
from covary.models.gaussian.fitted import GaussianFit
from covary.models.margins import Margins
from covary.models.mixture.fitted import MixtureFit, held_out

LEVEL = 0.95
_FOLDS = 5
_MOST_NUMBERS = 99_999  # in the trials of a fold: too few to wait for a kernel
_MOST_CELLS = 20_000  # that a mixture is tried on


class Scores(NamedTuple):
    """For each column. An error is a root mean square, or the share of wrong levels."""

    error: np.ndarray
    baseline: np.ndarray  # the error of the column's mean, or of its commonest level
    inside: np.ndarray  # how many cells were in their interval
    tried: np.ndarray  # of how many that had one


def by_gaussian(fit: GaussianFit, margins: Margins, rows: np.ndarray, fitted: bool) -> np.ndarray:
    """Estimates, low ends and high ends ``(3, n, d)`` of some cells, each from the rest of its row.

    If the model was ``fitted`` to these rows, each fifth is judged by a fit to the rest.
    """
    rng, found = np.random.default_rng(0), np.full((3, *rows.shape), np.nan)
    turn, latent = rng.permutation(len(rows)) % _FOLDS, margins.to_latent(rows)
    plain, shrink = Margins(tuple(range(rows.shape[1]))), fit.shrink or "auto"
    for fold in range(_FOLDS):
        cells = np.argwhere(~np.isnan(latent) & (turn == fold)[:, None])
        row, column = rng.permutation(cells)[: max(_MOST_NUMBERS // rows.shape[1], 200)].T
        trials = latent[row]
        trials[np.arange(len(row)), column] = np.nan
        with suppress(CovaryError):  # the other rows may be too few, and then nothing is tried
            others = InMemory(latent[turn != fold])
            own = fit_gaussian(others, plain, 1, shrink, bool(fit.robust)) if fitted else fit
            fills = own.filler(InMemory(trials), LEVEL)(Block(trials))
            hidden = fills.column == column[fills.row]
            found[:, row[fills.row[hidden]], fills.column[hidden]] = np.array(fills.values)[
                :, hidden
            ]
    return margins.to_cells(found)


def by_mixture(fit: MixtureFit, block: Block) -> np.ndarray:
    """The same, by the members that were not fitted to a cell's row."""
    found, wanted = np.full((3, *block.values.shape), np.nan), ~np.isnan(block.values)
    wanted &= wanted.cumsum(axis=0) <= _MOST_CELLS // block.values.shape[1]
    for row, cells in held_out(fit.ensemble.for_job(wanted.sum()), block, wanted):
        ends = map(cells.quantile, ((1 - LEVEL) / 2, (1 + LEVEL) / 2))
        found[:, row, cells.column] = cells.estimate(), *ends
    return found


def scores(schema: Schema, legal: Legal, rows: np.ndarray, found: np.ndarray) -> Scores:
    """How the predictions that were ``found`` compare with the rows."""
    tried, results = ~np.isnan(found[0]), np.full((4, rows.shape[1]), np.nan)
    results[2:] = 0
    exact = np.zeros(rows.shape, bool)
    for i in [] if legal.relations is None else legal.relations.columns.tolist():
        implied = legal.implied(np.where(np.arange(rows.shape[1]) == i, np.nan, rows))[:, i]
        exact[:, i] = ~np.isnan(implied)
        found[0, exact[:, i], i] = implied[exact[:, i]]
    for i in np.flatnonzero(tried.any(axis=0)).tolist():
        truth, column = rows[tried[:, i], i], np.full(tried[:, i].sum(), i)
        estimate, low, high = (legal.support.nearest(v, column) for v in found[:, tried[:, i], i])
        if schema.columns[i].is_category:
            commonest = np.bincount(truth.astype(np.intp)).max()
            results[:2, i] = np.mean(estimate != truth), 1 - commonest / len(truth)
        else:
            has_width = ~exact[tried[:, i], i] & (found[1] < found[2])[tried[:, i], i]
            inside = has_width & (low <= truth) & (truth <= high)
            error = np.sqrt(np.mean((estimate - truth) ** 2))
            results[:, i] = error, np.std(truth - truth[0]), inside.sum(), has_width.sum()
    return Scores(*results)
