"""The robust fit: the plain fit of the rows that are near the tightest half.

A sample decides where the bulk of the rows lies. Every row is then kept or set aside by its own
distance from that, so the rest works in passes, like any other fit.
"""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from covary.algebra import arrays, tolerances
from covary.algebra.belief import Belief
from covary.data.source import Block, Mapped, Source, refuse_infinite
from covary.distributions.gaussian import belief_of, from_belief
from covary.distributions.holes import Solver
from covary.errors import CovaryError
from covary.kernels.blas import one_blas_thread
from covary.models.answers.significance import Signature
from covary.models.model import Model
from covary.models.robust.bulk import Bulk, find_bulk
from covary.names import listing

MOSTLY = 0.4  # from this share of one value on, half the rows can have next to no spread
_NARROW = 100  # columns, up to which every product of matrices is small
_GROSS = 10  # times the typical gap from the median
_TOLERATED = 0.1  # the share of rows that may break a relation for it still to be exact


class _Screen(NamedTuple):
    """Keeps a row if it is within the bulk, and no cell outside the bulk's columns is gross."""

    names: tuple[Hashable, ...]
    judged: np.ndarray  # (d,): which columns the bulk is about
    bulk: Bulk | None
    center: np.ndarray  # of the other columns, and how far from it their cells may be:
    reach: np.ndarray

    def keeps(self, rows: np.ndarray) -> np.ndarray:
        keep: np.ndarray = ~(abs(rows[:, ~self.judged] - self.center) > self.reach).any(axis=1)
        if self.bulk is not None:
            keep &= self.bulk.holds(rows if self.judged.all() else rows[:, self.judged])
        refuse_infinite(rows[~keep], self.names)
        return keep

    def sift(self, block: Block) -> Block:
        return block.take(np.flatnonzero(self.keeps(block.values)))


def fit_robustly(source: Source, fit: Callable[[Source], Model]) -> Model:
    """The reweighted minimum covariance determinant fit. ``fit`` makes a plain model of rows."""
    with one_blas_thread() if len(source.names) <= _NARROW else nullcontext():
        return _fit_screened(source, _find_screen(source), fit)


def _fit_screened(source: Source, screen: _Screen, fit: Callable[[Source], Model]) -> Model:
    model = fit(Mapped(source, screen.sift))
    bulk, notes, about = screen.bulk, list(model.notes), {}
    if bulk is not None:
        belief = _inflate(belief_of(model.gaussian), screen.judged, bulk.inflation)
        model = replace(model, gaussian=from_belief(belief, model.names))
        about = bulk.about()
    solver = Solver(belief_of(model.gaussian), source.size)
    rows, distance, aside = source.reduce(partial(_account, screen, solver)).tolist()
    if aside:
        notes.append(f"The robust fit set aside {aside:,.0f} of {rows:,.0f} rows.")
    if bulk is not None and bulk.share > 0.5 and aside < rows / 4:
        notes.append(
            "Over a quarter of the rows lie apart, but too near to be errors, so they were fitted "
            "with the rest. If the table mixes groups, fit each apart (--by)."
        )
    if (others := ~screen.judged & (model.gaussian.sd > 0)).any():
        notes.append(
            f"Only gross values were set aside in {listing(np.array(model.names, object)[others])}"
            ": too many cells are tied or missing there to judge the others."
        )
    return replace(model, notes=tuple(notes), robust={"rows": rows, "distance": distance, **about})


def _find_screen(source: Source) -> _Screen:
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
            "robust=False (--no-robust)."
        )
    judged &= np.sum(~np.isnan(rows), axis=0) >= needed * 3 // 4
    bulk = None
    while bulk is None and judged.any():
        bulk = find_bulk(rows[:, judged], source.size)
        if (culprit := _collapsed(bulk, rows[:, judged])) is not None:
            judged[np.flatnonzero(judged)[culprit]], bulk = False, None
    center, gap = np.reshape([_middle(column) for column in rows.T[~judged]], (-1, 2)).T
    return _Screen(source.names, judged, bulk, center, _GROSS * gap)


def _collapsed(bulk: Bulk, rows: np.ndarray) -> int | None:
    """A column in which the bulk has closed in on a tie, or on a relation that many rows break."""
    if (broken := bulk.broken(rows)).max() > _TOLERATED:
        return int(broken.argmax())
    tied = [largest_tie(column) for column in rows[bulk.holds(rows)].T]
    return int(np.argmax(tied)) if max(tied) >= 0.5 else None


def _equal_rows(sample: Block, most: int) -> np.ndarray:
    """The rows that have a cell, repeated in proportion to their weights."""
    rows, weights = sample.take(~np.isnan(sample.values).all(axis=1))
    if weights is None or not len(rows):
        return rows
    ends = np.cumsum(weights)
    count = len(rows) if (weights % 1).any() else int(min(ends[-1], most))
    chosen = np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count))
    return rows[chosen]  # type: ignore[no-any-return]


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
    return belief._replace(factor=factor + (inflation**0.5 - 1) * part)


def _account(screen: _Screen, solver: Solver, block: Block) -> np.ndarray:
    """How many rows there are, their sum for a signature, and how many were set aside."""
    signature = Signature.of_rows(solver, block.values)
    return np.array([signature.rows, signature.capped, np.sum(~screen.keeps(block.values))])
