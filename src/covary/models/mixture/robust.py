"""Mixtures that wrong cells have not shaped, by trimming and refitting."""

import numpy as np

from covary.data.rows import Block
from covary.models.mixture.ensemble import Ensemble
from covary.models.mixture.fit import ColumnTraits, fit_ensemble
from covary.models.mixture.fitted import cell_tails
from covary.models.support import Tally

_DETAIL = 0.5  # of the usual components, so that a few errors are lost among each one's rows
_MOST_COMPONENTS = 10  # in a typical member, since each cell of a table is judged by them all
_FEWEST_IN_GROUP = 30  # rows, or else this share. Fewer that lie apart are taken for errors.
_FEWEST_LABELLED = 5  # rows of one level, for them to be a group however small their share
_LEAST_SHARE = 0.15
_RATIO = 1.5  # how many times as far out as the next row the rows are that lie apart
_GAP = 1.5  # interquartile ranges between the cells that lie apart and the rest of their column
_UNLIKELY = 0.01  # cells so unlikely that a clean table has this many are left out of the fit


def fit_robustly(
    block: Block, columns: ColumnTraits, distances: np.ndarray
) -> tuple[Ensemble, int]:
    """The ensemble, and the cells that it ignores. ``distances`` are from a robust Gaussian.

    A lone error cannot mask itself, since no member that judges a row was fitted to it. But errors
    that agree would earn a component. So a few rows or cells that lie apart are left out at first,
    and then only the cells that are unlikely without them.
    """
    count, seen = len(block.values), block.values == block.values
    detail = min(_DETAIL, _MOST_COMPONENTS / (count / 2) ** 0.5)
    most = int(max(_LEAST_SHARE * count, min(count / 4, _FEWEST_IN_GROUP)))
    masses, apart = [_point_masses(column) for column in block.values.T], np.zeros_like(seen)
    for i in set(range(len(masses))) - set(columns.categories):
        apart[:, i] = _cells_apart(block.values[:, i], masses[i], most)
    labels = np.where(apart, np.nan, block.values).T[list(columns.support.levels)]
    # To a robust Gaussian, every cell off a point mass is far, so such columns are kept whole.
    apart[_rows_apart(distances, most)] |= [not each for each in masses]
    for column in labels:
        apart[_labelled_groups(column, apart)] = False
    apart &= seen.sum(axis=0, where=~apart) > 2
    apart[:, list(columns.categories)] = False
    ensemble = fit_ensemble(block, columns, apart, detail)
    tails = np.nan_to_num(cell_tails(ensemble.for_job(seen.size), block), nan=1)
    worst = tails == tails.min(axis=1, keepdims=True)
    ignored = (tails < _UNLIKELY / seen.sum()) & (worst | apart)
    if ignored.any() or apart.any():
        ensemble = fit_ensemble(block, columns, ignored, detail)
    return ensemble, int(ignored.sum())


def _rows_apart(distances: np.ndarray, most: int) -> np.ndarray:
    """The furthest rows, down to the last wide gap that has no more than ``most`` beyond it."""
    order = np.argsort(-distances, kind="stable")[: most + 1]
    gaps = np.flatnonzero(distances[order[:-1]] > _RATIO * distances[order[1:]])
    return order[: gaps[-1] + 1 if len(gaps) else 0]


def _labelled_groups(labels: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """The rows of each level that lies apart as a whole, which makes it a group and not errors."""
    levels, counts = np.unique(labels[apart.any(axis=1)], return_counts=True)
    sizes = np.count_nonzero(labels == levels[:, None], axis=1)
    return np.isin(labels, levels[(counts >= _FEWEST_LABELLED) & (counts > 0.75 * sizes)])


def _point_masses(column: np.ndarray) -> dict[int, float]:
    """The value at each end, 0 or -1, at which cells pile up."""
    tally = Tally.of(column)
    return {end: tally.values[end] for end in (0, -1) if tally.piles_up(end)}


def _cells_apart(column: np.ndarray, masses: dict[int, float], most: int) -> np.ndarray:
    """Whether each cell is beyond such a gap in its column, as those in another unit are."""
    apart = np.zeros(len(column), bool)
    rest = column[(column == column) & ~np.isin(column, list(masses.values()))]
    for end, sign in ((0, 1), (-1, -1)):
        if len(rest) < 8 or end in masses:
            continue
        wide = _wide_gaps(cells := np.sort(sign * rest), most)
        if cells[-1] < 0:  # the long tail of a positive column has wide gaps, but not in its logs
            wide &= _wide_gaps(-np.log(-cells), most)
        if wide.any():
            apart |= sign * column <= cells[np.flatnonzero(wide)[-1]]
    return apart


def _wide_gaps(cells: np.ndarray, most: int) -> np.ndarray:
    """Whether each low gap in sorted cells is wide, beside their spread and its own distance."""
    spread = cells[-len(cells) // 4] - cells[len(cells) // 4]
    outer = cells[: min(most, len(cells) // 4) + 1]
    least = np.maximum(_GAP * spread, cells[len(cells) // 2] - outer[1:])
    return (np.diff(outer) > least) & (spread > 0)  # type: ignore[no-any-return]
