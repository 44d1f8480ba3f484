"""The robust fit: the plain fit of the rows that are near the MCD subset.

A sample decides where most of the rows lie. Every row is then kept or set aside by its own
distance from that, so the rest works in passes, like any other fit.
"""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.belief import Belief
from covary.algebra.holes import REDUNDANT, VIOLATED
from covary.data.rows import Block, Mapped, Rows, refuse_infinite, resample
from covary.distributions.gaussian import belief_of, from_belief
from covary.distributions.holes import Solver
from covary.errors import CovaryError, option
from covary.kernels.blas import one_blas_thread
from covary.models.gaussian.fitted import GaussianFit
from covary.models.robust.reweight import NEAR, Inliers, estimate, find_inliers
from covary.names import listing

MOSTLY = 0.4  # from this share of one value on, half the rows can have next to no spread
_NARROW = 100  # columns, up to which every product of matrices is small
_GROSS = 10  # times the typical gap from the median
_TOLERATED = 0.1  # the share of rows that may break a relation for it still to be exact


class _RowFilter(NamedTuple):
    """Keeps a row if it is an inlier in the judged columns, and has no gross cell in the others."""

    names: tuple[Hashable, ...]
    judged: np.ndarray  # (d,): the columns in which inliers were sought
    inliers: Inliers | None
    center: np.ndarray  # of the other columns, and how far from it their cells may be:
    reach: np.ndarray
    scarce: np.ndarray  # (d,): columns that few inliers have, which keep their other cells too

    def keeps(self, rows: np.ndarray) -> np.ndarray:
        keep = np.asarray(~self._gross(rows).any(axis=1))
        if self.inliers is not None:
            keep &= self.inliers.holds(rows if self.judged.all() else rows[:, self.judged])
        refuse_infinite(rows[~keep], self.names)
        return keep

    def count_rejected(self, block: Block) -> int:
        return int(np.sum(~self.keeps(block.values)))

    def apply(self, block: Block) -> Block:
        keep = self.keeps(rows := block.values)
        if self.scarce.any():
            spared = np.tile(self.scarce, (len(rows), 1)) & ~np.isnan(rows)
            spared[:, ~self.judged] &= ~self._gross(rows)
            block = block._replace(values=np.where(keep[:, None] | spared, rows, np.nan))
            keep |= spared.any(axis=1)
        return block.take(np.flatnonzero(keep))

    def _gross(self, rows: np.ndarray) -> np.ndarray:
        return abs(rows[:, ~self.judged] - self.center) > self.reach  # type: ignore[no-any-return]


def fit_robustly(source: Rows, fit: Callable[[Rows], GaussianFit]) -> GaussianFit:
    """The reweighted minimum covariance determinant fit. ``fit`` makes a plain model of rows."""
    with one_blas_thread() if len(source.names) <= _NARROW else nullcontext():
        return _fit_kept(source, _find_filter(source), fit)


def _fit_kept(source: Rows, keep: _RowFilter, fit: Callable[[Rows], GaussianFit]) -> GaussianFit:
    model = fit(Mapped(source, keep.apply))
    inliers, notes, about = keep.inliers, list(model.notes), {}
    if inliers is not None:
        belief = _inflate(belief_of(model.gaussian), keep.judged, inliers.inflation)
        model = replace(model, gaussian=from_belief(belief, source.names))
        about = inliers.about()
    rows, _, _, distance = model.signature(source)
    aside = source.reduce(keep.count_rejected)
    if aside:
        notes.append(f"The robust fit set aside {aside:,.0f} of {rows:,.0f} rows.")
    if inliers is not None and inliers.share > 0.5 and aside < rows / 4:
        notes.append(
            "Over a quarter of the rows lie apart, but too near to be errors, so they were fitted "
            "with the rest. If the table mixes groups, fit each apart "
            f"({option('by', python='with groupby')})."
        )
    if (others := ~keep.judged & (model.gaussian.sd > 0)).any():
        notes.append(
            f"Only gross values were set aside in {listing(np.array(source.names, object)[others])}"
            ": too many cells are tied or missing there to judge the others."
        )
    return replace(
        model, notes=tuple(notes), robust={"rows": float(rows), "distance": distance, **about}
    )


def _find_filter(source: Rows) -> _RowFilter:
    size = len(source.names)
    count = max(5000, 4 * size, min(50 * size, 2**22 // size))
    rows = _equal_rows(source.sample(count), count)
    refuse_infinite(rows, source.names)
    judged = np.array([largest_tie(column) < MOSTLY for column in rows.T])
    needed = 2 * np.count_nonzero(judged) + 2
    if 0 < len(rows) < needed:
        raise CovaryError(
            f"The table has {len(rows)} rows with numbers, but a robust fit of {size} "
            f"column{'s' * (size > 1)} needs {needed}. Add rows, choose fewer columns, or pass "
            f"{option('robust', False)}."
        )
    seen = ~np.isnan(rows)
    totals = np.ones(len(rows)) @ seen
    judged &= totals >= needed * 3 // 4
    while True:
        inliers = find_inliers(rows[:, judged], source.size) if judged.any() else None
        center, gap = np.reshape([_middle(column) for column in rows.T[~judged]], (-1, 2)).T
        keep = _RowFilter(source.names, judged, inliers, center, _GROSS * gap, judged)
        kept = keep.keeps(rows)
        counts = kept.astype(float) @ seen
        scarce = (counts < needed) & (2 * counts <= totals) & (totals < len(rows))
        if inliers and (culprit := _collapsed(inliers, judged, rows, kept)) is not None:
            judged[culprit] = False
        elif (scarce & judged).any():
            judged &= ~scarce
        else:
            return keep._replace(scarce=scarce)


def _collapsed(
    inliers: Inliers, judged: np.ndarray, rows: np.ndarray, kept: np.ndarray
) -> int | None:
    """A judged column that leaves the kept rows mostly tied, or in a relation that many break."""
    columns, complete = np.flatnonzero(judged), rows[kept & ~np.isnan(rows).any(axis=1)]
    if len(complete) > len(judged) + 1:
        solver = Solver(estimate(complete).belief(), 0)
        dependents = solver.plan.dependents
        status = solver.solve(rows, holes=False).status.T if len(dependents) else ()
        for column, cases in zip(dependents.tolist(), status, strict=True):
            broken = cases == VIOLATED
            if broken[kept].any() or broken.sum() <= _TOLERATED * np.sum(
                broken | (cases == REDUNDANT)
            ):
                continue
            if judged[column]:
                return int(column)
            # Judging a sale price can leave only rows with no discount, which is itself not judged.
            if (offsets := inliers.typical_offsets(rows[broken][:, judged])).max() < NEAR:
                return int(columns[offsets.argmax()])
    tied = [largest_tie(column) for column in rows[kept].T[judged]]
    return int(columns[np.argmax(tied)]) if max(tied) >= 0.5 else None


def _equal_rows(sample: Block, most: int) -> np.ndarray:
    """The rows that have a cell, repeated in proportion to their weights."""
    rows, weights, _ = sample.take(~np.isnan(sample.values).all(axis=1))
    if weights is None or not len(rows):
        return rows
    count = len(rows) if (weights % 1).any() else int(min(weights.sum(), most))
    return rows[resample(weights, count)]  # type: ignore[no-any-return]


def largest_tie(column: np.ndarray) -> float:
    """The share of the seen cells that hold the commonest value."""
    cells = column[~np.isnan(column)]
    return float(np.unique_counts(cells).counts.max() / len(cells)) if len(cells) else 1.0


def _middle(column: np.ndarray) -> tuple[float, float]:
    """A column's median, and the typical gap from it of the cells outside the largest tie."""
    if not len(cells := column[~np.isnan(column)]):
        return 0, np.inf
    center, (values, counts) = float(np.median(cells)), np.unique_counts(cells)
    gaps = abs(cells[(cells != center) & (cells != values[counts.argmax()])] - center)
    return center, float(np.median(gaps)) if len(gaps) else np.inf


def _inflate(belief: Belief, judged: np.ndarray, inflation: float) -> Belief:
    """Give back the variance that trimming took, all of it in the span of the judged columns."""
    factor = part = belief.factor
    if not judged.all():
        span = factor[judged] / arrays.nonzero(belief.sd()[judged, None])
        part = factor @ np.linalg.pinv(span, rtol=tolerances.validity(belief.eps)) @ span
    return belief.replace(covariance=factor + (inflation**0.5 - 1) * part)
