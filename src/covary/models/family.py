"""``family="auto"``: one Gaussian if a table is Gaussian, and otherwise an average of mixtures."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from covary import kernels
from covary.algebra import arrays
from covary.data.memory import InMemory
from covary.data.rows import Block, Rows, resample
from covary.distributions.gaussian import belief_of
from covary.errors import CovaryError
from covary.kernels.blas import one_blas_thread
from covary.models.checks import normality
from covary.models.gaussian.fitted import GaussianFit
from covary.models.margins import Margins
from covary.models.mixture import robust
from covary.models.mixture.combinations import unlikely_pairs
from covary.models.mixture.fit import ColumnTraits, fit_ensemble, stand_ins
from covary.models.mixture.fitted import MixtureFit
from covary.models.mixture.selection import LEAST_NOISE
from covary.models.relations import related_columns
from covary.models.support import Support, Tally

MOST_ROWS = 20_000  # that mixtures are fitted to
MOST_COLUMNS = 100  # of numbers alone; twice as many if some are categories
_MOST_CELLS = 2_000_000
_FEWEST_ROWS, _ROWS_PER_COLUMN = 30, 5  # for mixtures of numbers alone
_SIGNIFICANT = 1e-5  # so that a Gaussian table all but always gets the Gaussian's answers
_CLEAR_GAIN, _SOME_GAIN = 9.1, 1  # log-likelihood ratios, as significant as that and as 0.08
_SKEW_ROWS = 200  # with more, the test of normality sees skew by itself
_MOST_ERRORS = 0.25  # the share of rows far from a Gaussian bulk beyond which they are a group
_MOST_BREAKING = 0.03  # the share of rows that may break a relation that is taken as exact
_FENCE = 2  # sds beyond the fitted cells


class Chosen(NamedTuple):
    support: Support
    mixture: MixtureFit | None
    notes: list[str]


def has_room_for_mixtures(rows: float, columns: int) -> bool:
    """Whether a table of numbers alone is long enough for mixtures to beat one Gaussian."""
    return _has_rows_for(rows, columns) and rows >= _FEWEST_ROWS


def _has_rows_for(rows: float, columns: int) -> bool:
    return columns <= MOST_COLUMNS and rows >= _ROWS_PER_COLUMN * max(columns, 3)


def mixtures_are_likely(rows: Rows) -> bool:
    """Whether a small table has a category or a column of whole numbers, as few Gaussians do."""
    if rows.size >= kernels.LARGE or not has_room_for_mixtures(rows.count, len(rows.names)):
        return False
    with np.errstate(invalid="ignore"):
        return not (rows.sample(rows.count).values[:100] % 1 > 0).any(axis=0).all()


def choose(
    rows: Rows,
    margins: Margins,
    single: GaussianFit | None,
    kinds: Mapping[Hashable, str],
    *,
    mixtures: bool,
    is_robust: bool,
) -> Chosen:
    """The support of the columns, and their mixtures unless the ``single`` Gaussian will do."""
    schema, most = rows.schema, min(MOST_ROWS, max(_MOST_CELLS // len(rows.names), 200))
    sample = _equally_weighted(rows.sample(most).weighed(), most)
    tallies = [Tally.of(column) for column in sample.values.T]
    support = Support.of(schema, sample, tallies, kinds)
    categories = {i: len(c.levels) for i, c in enumerate(schema.columns) if c.levels is not None}
    numbers = [i for i in range(len(tallies)) if i not in categories]
    needed = bool(categories) or sample.bounds is not None
    count = len(sample.values) if sample.weights is None else float(sample.weights.sum())
    if not mixtures or not (needed or _has_rows_for(count, len(numbers))):
        return Chosen(support, None, [])

    (distances, p_values), related = np.ones((2, len(sample.values))), np.zeros(len(tallies), bool)
    if single is not None:
        latent = margins.to_latent(sample.values)[:, numbers]
        if is_robust:
            distances, p_values = _distances(single, latent)
        is_discrete = support.levels or any(t.piles_up(end) for t in tallies for end in (0, -1))
        near, far = p_values > 1e-3, p_values < 0.01 / len(latent)
        is_skewed = _is_skewed(latent, near, far)
        if not (needed or is_skewed) and count < _FEWEST_ROWS:
            return Chosen(support, None, [])
        if not (needed or is_discrete) and (
            _is_nearly_singular(single)
            or (not is_skewed and _is_gaussian(single, latent, near, far))
        ):
            return Chosen(support, None, [])
        # A robust fit also finds relations that hold only for its bulk, as among zero discounts.
        if np.mean(distances == np.inf) <= _MOST_BREAKING:
            related[numbers] = related_columns(single.gaussian)
        if is_skewed and count < _SKEW_ROWS:  # a long tail of few rows has gaps, as errors do
            distances = np.ones(len(distances))

    logged = np.isin(range(len(tallies)), list(margins.of))
    start = None if single is None else single.gaussian
    columns = ColumnTraits(support, categories, logged, related, start)
    notes = []
    if rows.count > most:
        notes.append(f"The mixtures were fitted to a random sample of {most:,} rows.")
    if count < _ROWS_PER_COLUMN * len(tallies):
        notes.append(f"There are few rows for {len(tallies)} columns, so correlations were shrunk.")
    with one_blas_thread():
        if is_robust:
            ensemble, ignored = robust.fit_robustly(sample, columns, distances)
            notes += [f"The fit left out {ignored:,} unlikely cell{'s' * (ignored > 1)}."] * (
                ignored > 0
            )
        else:
            ensemble = fit_ensemble(sample, columns)
    n, counts, extent = _counts(rows)
    fences = _fences(stand_ins(sample, support), extent, support, categories)
    pairs = unlikely_pairs(sample.values, support, categories)
    return Chosen(support, MixtureFit(ensemble, margins, n, counts, fences, related, pairs), notes)


def with_bounded_cells_drawn(mixture: MixtureFit, block: Block) -> Block:
    """A block without bounds, for a Gaussian that takes none."""
    if block.bounds is None:
        return block
    rows, rng = np.array(block.values), np.random.default_rng(0)
    bounded = np.isfinite(block.bounds).any(axis=0) & np.isnan(rows)
    member = mixture.ensemble.member(int(mixture.ensemble.weights.argmax()))
    own = np.flatnonzero(bounded.any(axis=1))
    rows[own] = member.draw(block.take(own), rng)
    return Block(np.where(bounded, rows, block.values), block.weights)


def _equally_weighted(sample: Block, most: int) -> Block:
    """Rows that have a cell. Whole weights become copies, and others are scaled to their worth."""
    known = ~np.isnan(sample.values)
    if sample.bounds is not None:
        known |= np.isfinite(sample.bounds).any(axis=0)
    sample = sample.take(known.any(axis=1))
    if sample.bounds is not None and not np.isfinite(sample.bounds).any():
        sample = sample._replace(bounds=None)
    if not len(sample.values):
        raise CovaryError("The table has no rows with values in them, so there is nothing to fit.")
    if (weights := sample.weights) is None:
        return sample
    if (weights % 1).any():
        return sample._replace(weights=weights * (weights.sum() / (weights @ weights)))
    return sample.take(resample(weights, int(min(weights.sum(), most))))._replace(weights=None)


def _distances(single: GaussianFit, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's distance for each of its cells, and its p-value."""
    distance, cells, *_ = single.scorer(InMemory(latent))(Block(latent))
    p_values = np.nan_to_num(single.p_value(distance, cells, True), nan=1)
    return np.sqrt(distance / np.maximum(cells, 1)), p_values


def _is_nearly_singular(single: GaussianFit) -> bool:
    """Whether much of the table, as with powers of one column, is finer than mixtures resolve."""
    belief = belief_of(single.gaussian)
    sds = np.linalg.svdvals(belief.factor / arrays.nonzero(belief.sd())[:, None])
    fine = np.count_nonzero(sds[: single.gaussian.rank] ** 2 < LEAST_NOISE)
    return bool(fine > max(len(sds) / 3, 1))


def _is_skewed(latent: np.ndarray, near: np.ndarray, far: np.ndarray) -> bool:
    """Whether the logs of the positive columns fit the near rows clearly better (Box and Cox).

    Less evidence is asked for if some rows are far, since skew would clear them of being errors.
    """
    gain = 0
    for column in latent[near][:_SKEW_ROWS].T[np.fmin.reduce(latent) > 0]:
        if len(cells := column[column == column]) > 2 and cells.std() > 1e-6 * cells.mean():
            logs = np.log(cells)
            gain += len(cells) * (np.log(cells.std() / logs.std()) - logs.mean())
    return gain > (_SOME_GAIN if far.any() else _CLEAR_GAIN)


def _is_gaussian(
    single: GaussianFit, latent: np.ndarray, near: np.ndarray, far: np.ndarray
) -> bool:
    """Whether the rows are Gaussian, but for as many far ones as may be errors."""
    if np.count_nonzero(far) > _MOST_ERRORS * len(latent):
        return False
    return not normality.p_value(single, latent[near]) < _SIGNIFICANT


class _Census(NamedTuple):
    sums: np.ndarray
    extent: np.ndarray  # (2, d): each column's least cell, and minus its greatest

    def __add__(self, other: "_Census") -> "_Census":  # type: ignore[override]
        return _Census(self.sums + other.sums, np.fmin(self.extent, other.extent))


def _counts(rows: Rows) -> tuple[float, np.ndarray, np.ndarray]:
    """The rows that have a cell and each column, as ``fit`` counts weights; and the extremes."""
    sums, extent = rows.reduce(_count)
    squares, fractions, n, *counts = sums.tolist()
    worth = n / squares if fractions else 1
    return int(n) if not fractions else n * worth, np.array(counts) * worth, extent * [[1], [-1]]


def _count(block: Block) -> _Census:
    seen = ~np.isnan(cells := stand_ins(block := block.weighed()))
    weights = seen.any(axis=1) * (1.0 if block.weights is None else block.weights)
    sums = [weights @ weights, (weights % 1).sum(), weights.sum(), *weights @ seen]
    extent = np.fmin.reduce(cells, initial=np.nan), -np.fmax.reduce(cells, initial=np.nan)
    return _Census(np.array(sums), np.array(extent))


def _fences(
    sample: np.ndarray, extent: np.ndarray, support: Support, categories: Mapping[int, int]
) -> np.ndarray:
    least, most = np.nan_to_num(extent)
    spread = np.nanstd(np.where(np.isnan(sample).all(axis=0), 0, sample - least), axis=0)
    reach = _FENCE * spread + 1e-6 * np.maximum(abs(least), abs(most))
    for i, levels in categories.items():
        reach[i] = levels
    low, high = np.minimum(support.low, least), np.maximum(support.high, most)
    return np.array([least - reach, most + reach]).clip(low, high)
