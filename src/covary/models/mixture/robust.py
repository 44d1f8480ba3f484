"""Mixtures that wrong cells have not shaped, by trimming and refitting."""

import numpy as np

from covary.data.rows import Block
from covary.models.mixture.ensemble import Ensemble
from covary.models.mixture.fit import Columns, fit_ensemble
from covary.models.mixture.fitted import cell_tails

_DETAIL = 0.4  # of the usual components, so that each has rows enough to judge a cell by
_MOST_COMPONENTS = 12  # in a typical member, since every cell of a table is judged by them all
_TRIMMED = 0.05  # the share of rows that the first fit may leave out, however many there are
_FEWEST_IN_GROUP = 30  # rows. Fewer that lie apart from the rest are taken for errors.
_UNLIKELY = 0.002  # a row's p-value below which its worst cell is left out of the fit


def fit_robustly(block: Block, columns: Columns, p_values: np.ndarray) -> tuple[Ensemble, int]:
    """The ensemble, and the cells that it ignores. ``p_values`` are under a robust Gaussian.

    The rows furthest from that Gaussian are left out at first, so that errors which agree with each
    other get no component. Then only the cells that are unlikely without them stay out.
    """
    count, size = block.values.shape
    detail = min(_DETAIL, _MOST_COMPONENTS / (count / 2) ** 0.5)
    far = np.flatnonzero(p_values < 0.01 / count)
    if len(far) > max(
        _TRIMMED * count, min(count / 4, _FEWEST_IN_GROUP)
    ):  # then most of them are skew or groups
        far = far[np.argsort(p_values[far], kind="stable")[: int(_TRIMMED * count)]]
    ignored = np.zeros((count, size), bool)
    ignored[far] = True
    ignored &= (block.values == block.values).sum(axis=0, where=~ignored) > 2
    ignored[:, list(columns.categories)] = False
    ensemble = fit_ensemble(block, columns, ignored, detail)
    for _ in range(2):
        tails = np.nan_to_num(cell_tails(ensemble, block), nan=1)
        worst = tails == tails.min(axis=1, keepdims=True)
        unlikely = tails < _UNLIKELY / size
        ignored = unlikely & (worst | ignored)
        ensemble = fit_ensemble(block, columns, ignored, detail)
    return ensemble, int(ignored.sum())
