"""Outliers in time order: each cell is judged by its neighbours and by the rest of its row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.data.rows import Block, Labels, Patch, Rows
from covary.models.answers.imputation import Imputer
from covary.models.answers.outliers import OutlierScorer
from covary.models.time_series.series import Cells
from covary.models.time_series.timing import Timing

_USUAL = 4  # sds. Cells beyond this may be errors, which must not excuse each other.


@dataclass(frozen=True, eq=False)
class SeriesScores:
    """Work that adds the scores of a whole table, a block at a time."""

    added: dict[str, Any]
    names: tuple[Any, ...]
    notes: tuple[str, ...] = ()

    def __call__(self, block: Block, first_row: int) -> Patch:
        added = {name: new[first_row:][: len(block.values)] for name, new in self.added.items()}
        return Patch(added=added | {"column": Labels(added["column"], self.names)})


def score(
    timing: Timing, by_row: Imputer, rows: Rows, scorer: OutlierScorer
) -> OutlierScorer | SeriesScores:
    """The scores of the row model's ``scorer``, but the series' for the cells that it judges."""
    if (timeline := timing.timeline_or_warning(rows)) is None:
        return scorer
    parts: list[Any] = rows.reduce(lambda block: [scorer(block, 0).added])
    distance, p, expected = (
        np.concatenate([part[name] for part in parts])
        for name in ("distance", "p_value", "expected")
    )
    column = np.concatenate([part["column"].codes for part in parts])

    # A switch between two levels is no surprise, however long it had stood.
    judged = timing.used & ~np.isin(timing.columns, list(by_row.legal.support.levels))
    latent, holes = timing.read(by_row, rows)
    cells = timing.series.fill(latent, timeline, ~holes & judged)
    z = abs(latent[cells.row, cells.column] - cells.values[:, 0]) / cells.values[:, 1]
    tails = _tails(np.nan_to_num(z), cells.column)
    row, first, counts = np.unique(cells.row, return_index=True, return_counts=True)
    worst = np.lexsort((-z, tails, cells.row))[first]
    chance = np.minimum(tails[worst] * counts, 1)
    # The row model still speaks for the other columns, and for a total that does not add up.
    speaks = ~np.isin(column[row], timing.columns[judged]) | np.isinf(distance[row])
    taken = ~(speaks & (p[row] < chance))
    row, worst = row[taken], worst[taken]
    distance[row], p[row], column[row] = (
        z[worst],
        chance[taken],
        timing.columns[cells.column[worst]],
    )
    blamed = timing.estimates(by_row.legal.support, Cells(*(field[worst] for field in cells)), None)
    expected[row] = blamed.values[:, 0]

    ordered = np.sort(p[~np.isnan(p)])  # Benjamini and Hochberg's threshold
    allowed = ordered[ordered <= scorer.rate * np.arange(1, len(ordered) + 1) / len(ordered)]
    flags = p <= allowed.max(initial=0)
    added = {"distance": distance, "p_value": p, "outlier": flags, "column": column}
    return SeriesScores(added | {"expected": expected}, rows.names)


def _tails(z: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Two-sided tails of the Student's t that has the kurtosis of each column's usual cells."""
    from scipy.special import stdtr

    usual = z < _USUAL
    count, second, fourth = (
        np.bincount(column, np.where(usual, z**k, 0)) + 1e-9 for k in (0, 2, 4)
    )
    dof = (4 + 6 / (fourth * count / second**2 - 3).clip(1e-3))[column]
    return 2 * stdtr(dof, -z * np.sqrt(dof / (dof - 2)))  # type: ignore[no-any-return]
