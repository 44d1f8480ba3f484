"""Mixtures that wrong cells have not shaped, by trimming and refitting."""

import numpy as np

from covary.data.rows import Block
from covary.models.mixture.ensemble import Ensemble
from covary.models.mixture.fit import Columns, fit_ensemble
from covary.models.mixture.fitted import cell_tails

_MOST_COMPONENTS = 16  # in a typical member, since each cell of a table is judged by them all
_FEWEST_IN_GROUP = 30  # rows, or else this share. Fewer that lie apart are taken for errors.
_LEAST_SHARE = 0.1
_GAP = 2  # how many times as far out as the next row the rows are that lie apart
_UNLIKELY = 0.01  # cells so unlikely that a clean table has this many are left out of the fit


def fit_robustly(block: Block, columns: Columns, distances: np.ndarray) -> tuple[Ensemble, int]:
    """The ensemble, and the cells that it ignores. ``distances`` are from a robust Gaussian.

    A lone error cannot mask itself, since no member that judges a row was fitted to it. But errors
    that agree would earn a component. So a few rows that lie apart are left out at first, and then
    only the cells that are unlikely without them.
    """
    count, seen = len(block.values), block.values == block.values
    detail = min(1, _MOST_COMPONENTS / (count / 2) ** 0.5)
    apart = np.zeros(seen.shape, bool)
    apart[_rows_apart(distances)] = True
    apart &= seen.sum(axis=0, where=~apart) > 2
    apart[:, list(columns.categories)] = False
    ensemble = fit_ensemble(block, columns, apart, detail)
    tails = np.nan_to_num(cell_tails(ensemble, block), nan=1)
    worst = tails == tails.min(axis=1, keepdims=True)
    ignored = (tails < _UNLIKELY / seen.sum()) & (worst | apart)
    if ignored.any() or apart.any():
        ensemble = fit_ensemble(block, columns, ignored, detail)
    return ensemble, int(ignored.sum())


def _rows_apart(distances: np.ndarray) -> np.ndarray:
    """The furthest rows, down to the last wide gap that has too few beyond it for a group."""
    count = len(distances)
    most = int(max(_LEAST_SHARE * count, min(count / 4, _FEWEST_IN_GROUP)))
    order = np.argsort(-distances, kind="stable")[: most + 1]
    gaps = np.flatnonzero(distances[order[:-1]] > _GAP * distances[order[1:]])
    return order[: gaps[-1] + 1 if len(gaps) else 0]
