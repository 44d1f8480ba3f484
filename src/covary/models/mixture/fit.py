"""From a sample of rows to an ``Ensemble``: margins, then a few steps of EM on random halves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from covary import kernels
from covary.data.rows import Block
from covary.distributions.components import RUN, Components, Expected
from covary.distributions.gaussian import Gaussian
from covary.models.estimation import em
from covary.models.mixture import halves, selection
from covary.models.mixture.box_cox import likeliest_bends
from covary.models.mixture.combinations import Combinations
from covary.models.mixture.ensemble import REMOTE, Ensemble
from covary.models.mixture.estimation import Mixtures, OneGaussian, Sample, unexplained
from covary.models.mixture.margins import STRAIGHT, Encoding, ShiftedLog
from covary.models.mixture.piles import TwoParts
from covary.models.mixture.start import random_partitions
from covary.models.mixture.steering import LEAST_PASSES, MOST_PASSES, Steering
from covary.models.mixture.targeting import targeted
from covary.models.support import MOST_STEPS, POINT_MASS, Support, Tally

# The components of each pair of mixtures, over the square root of the rows that each is fitted to.
_SIZES = np.array([0, 0.7, 1, 1, 1.4, 1.4, 2, 2.8, 4])
_FEWEST_ROWS = 3  # Kish's effective rows in a component. With fewer it would all but hold a row.
_FEW_VARIABLES = 16  # with more, a component needs more rows
_MOST_SCALE = 24  # what that square root is held to, since every answer takes time in proportion
_MOST_WORK = 4e10  # rows x components x variables², which takes a few seconds
_SINGLE_PASSES = 3, 24  # for one Gaussian, without and with bounds, which tell less than values
_MOST_LOSS = 10  # times the unexplained variance of a straight column, beyond which it stays so
_LEVEL_ROWS = 0.3  # that the overall shares of levels and piles are worth in a component
_WIDENING = 3  # rows. Student's t is about as wide as a normal of 1 + 3 / rows times the variance.
_REMOTE_WIDTH = 3  # times that of all the rows
_STACKED_ROWS = 400
_EQUAL_ROWS = 2  # for each pair: the prior that the pairs deserve equal weights


@dataclass(frozen=True, eq=False)
class ColumnTraits:
    """What is known of the columns before the mixtures are fitted."""

    support: Support
    categories: Mapping[int, int]  # the number of levels of each
    logged: np.ndarray  # by the user's choice
    related: np.ndarray  # those in an exact relation
    single: Gaussian | None  # of the numbers, on all rows


def fit_ensemble(
    block: Block, columns: ColumnTraits, ignored: np.ndarray | None = None, detail: float = 1
) -> Ensemble:
    """The mixtures of these rows, less any ``ignored`` cells, with ``detail`` times the components.

    Neither the order of the rows and columns nor their units changes the result.
    """
    margins = ShiftedLog.straight(stand_ins(block, columns.support), columns.logged)
    cells = halves.cell_hashes(margins, columns.categories, block.values)
    order = np.argsort(hashes := halves.row_hashes(cells), kind="stable")
    if ignored is not None:
        block = block._replace(values=np.where(ignored, np.nan, block.values))
    block, cells, hashes = block.take(order), cells[order], hashes[order]
    weights = block.row_weights[:, None]
    repeat = np.arange(len(order)) - np.searchsorted(hashes, hashes)
    inside = halves.membership(hashes, len(_SIZES), repeat)

    rows = stand_ins(block, columns.support)
    encoding = selection.straight_encoding(rows, columns.support, columns.categories, margins)
    starts = _starts(len(rows), float(weights.sum()), len(encoding.source), detail)
    work = LEAST_PASSES / 2 * len(rows) * starts[-1] * len(encoding.source)
    compiled = work >= kernels.MIXTURE_WORK
    encoding, noise, gaussian = _choose_margins(encoding, block, weights, columns, compiled)

    latent = selection.latent_block(encoding, block, weights * inside)
    family = Mixtures(starts, gaussian.covs[0], noise, compiled)
    rank = np.argsort(np.argsort(cells.sum(axis=0), kind="stable"))[encoding.source]
    start = family.maximize(random_partitions(gaussian, latent, starts, rank))
    last = em.run(family, Sample(latent), start, MOST_PASSES, Steering(latent))
    ensemble = _assemble(encoding, last.updated, last.statistics, block, weights * inside)
    first = slice(_STACKED_ROWS)
    keys = np.where(cells[first] > 0, cells[first] ^ hashes[first, None] ^ cells.sum(axis=0), 0)
    return replace(ensemble, weights=_stack(ensemble, latent.take(first), keys), compiled=False)


def stand_ins(block: Block, support: Support | None = None) -> np.ndarray:
    """The rows with a rough value for each bounded cell: its range's middle, or its one end."""
    if block.bounds is None:
        return block.values
    low, high = block.bounds
    with np.errstate(invalid="ignore"):
        floor = np.where((high > 0) & (support is None or support.low == 0), 0, -np.inf)
        low = np.where(np.isfinite(high) & (low == -np.inf), floor, low)
        rough = np.where(low == -np.inf, high, np.where(high == np.inf, low, (low + high) / 2))
    return np.where(np.isfinite(rough), rough, block.values)


def _starts(rows: int, weight: float, variables: int, detail: float) -> np.ndarray:
    """Where each mixture's components start. Each has one broad component besides."""
    half = min(rows, weight) / 2
    wanted = detail * half**0.5 * np.clip(_FEW_VARIABLES / variables, 0.5, 1)
    scale = min(wanted, _MOST_SCALE, _MOST_WORK / (rows * variables**2 * 2 * _SIZES.sum()))
    sizes = np.minimum(scale * _SIZES, half / (2 * _FEWEST_ROWS)).astype(int)
    sizes = 1 + np.where(sizes > 1, sizes, 0)
    sizes = np.where(sizes < RUN, sizes, (sizes + RUN // 2) // RUN * RUN)
    return np.cumulative_sum(sizes.repeat(2), include_initial=True)


def _choose_margins(
    encoding: Encoding, block: Block, weights: np.ndarray, columns: ColumnTraits, compiled: bool
) -> tuple[Encoding, np.ndarray, Components]:
    """The final encoding, the least variance of its variables, and one Gaussian of them."""
    rows = stand_ins(block, columns.support)
    tallies = [Tally.of(column) for column in block.values.T]
    ties = selection.Ties.of(tallies)

    def fitted(encoding: Encoding, start: Components | None) -> Components:
        family = OneGaussian(ties.noise(encoding), compiled)
        sample = Sample(selection.latent_block(encoding, block, weights))
        start = start or family.at(*_first_guess(encoding, columns.single, family.noise))
        return em.run(family, sample, start, _SINGLE_PASSES[block.bounds is not None]).updated

    distinct = np.array([len(tally.values) for tally in tallies])
    free = (distinct > 2) & ~columns.logged
    free[list(columns.support.levels)] = False
    at_limits = (rows[:, None] == encoding.limits).sum(axis=0)
    encoding = replace(encoding, piled=free & (at_limits > max(POINT_MASS * len(rows), 2)))
    free &= ~columns.related
    gaussian = straight = fitted(encoding, None)
    # Two columns would each bend all the way to meet the other, so at first they go halfway.
    for share in 0.5, 1:
        bends, likely = likeliest_bends(encoding, gaussian, block, free & (distinct > MOST_STEPS))
        rows = np.where(np.isnan(likely), rows, likely)
        gaussian = fitted(encoding := selection.bent(encoding, share * bends, rows, free), gaussian)
    # A margin that leaves its column less predictable evens its spread, but curves a relation.
    loss = (unexplained(gaussian.covs[0]) / unexplained(straight.covs[0]))[encoding.starts[:-1]]
    curves, breaks = (loss > 1) & (bends != STRAIGHT), free & (loss > _MOST_LOSS)
    if (curves | breaks).any():
        bends = np.where(breaks, STRAIGHT, np.where(curves, bends / 3, bends))
        encoding = selection.bent(encoding, bends, rows, free & ~breaks)
        gaussian = fitted(encoding, straight if breaks.any() else gaussian)
    return encoding, ties.noise(encoding), gaussian


def _first_guess(
    encoding: Encoding, single: Gaussian | None, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A mean and covariance under straight margins, from the ``single`` Gaussian of the numbers.

    From scratch, EM would take hundreds of steps to learn a sparse column or a nearly exact total.
    """
    mean, cov = np.zeros(len(noise)), np.eye(len(noise))
    if single is not None:
        numbers = np.setdiff1d(encoding.source, list(encoding.scores))
        margins = encoding.margins.take(numbers)
        unit = margins.scale * margins.sd
        # A robust fit of tied cells can be far too narrow, and a plain one of wild cells too wide.
        fits = (single.sd < 3 * unit) & (unit < 3 * single.sd)
        place = encoding.starts[numbers[fits]]
        mean[place] = ((single.mean - margins.centre) / unit - margins.mean / margins.sd)[fits]
        cov[np.ix_(place, place)] = (single.cov / unit / unit[:, None])[np.ix_(fits, fits)]
    return mean, cov + np.diag(noise)


def _assemble(
    encoding: Encoding, fit: Components, expected: Expected, block: Block, weights: np.ndarray
) -> Ensemble:
    """The components that have enough rows, with their shares of levels and piles, targeted."""
    shares, firsts = expected.responsibilities, fit.starts[:-1]
    shares[:, firsts] = weights
    copies = 1 * (
        shares.sum(axis=0) ** 2 > _FEWEST_ROWS * np.vecdot(shares.T, shares.T) * (1 - 1e-9)
    )
    copies[firsts] = 1 + (np.diff(fit.starts) > 1)
    kept = np.arange(len(copies)).repeat(copies)
    log_weights = fit.log_weights[kept]
    covs = fit.covs[kept] * (1 + _WIDENING / weights.sum(axis=0).mean())
    remote = 1 + np.flatnonzero(np.diff(kept) == 0)
    log_weights[remote], covs[remote] = math.log(REMOTE), _REMOTE_WIDTH**2 * covs[remote]
    level_shares = {}
    for i, levels in encoding.support.levels.items():
        indicators = block.values[:, [i]] == levels
        overall = weights.mean(axis=1) @ indicators + 0.25
        counts = (shares.T @ indicators)[kept] + _LEVEL_ROWS * overall / overall.sum()
        level_shares[i] = counts / counts.sum(axis=1, keepdims=True)
    rows, piles = stand_ins(block, encoding.support), {}
    for i in np.flatnonzero(encoding.piled.any(axis=0)).tolist():
        piles[i] = TwoParts.of(encoding, i, rows[:, i], shares, _LEVEL_ROWS).take(kept)
        piles[i].variance[0, remote] = covs[remote, encoding.starts[i], encoding.starts[i]]
    ensemble = Ensemble(
        encoding,
        np.full(len(firsts), 1 / len(firsts)),
        np.searchsorted(kept, fit.starts),
        log_weights,
        fit.means[kept],
        np.linalg.cholesky(covs),
        level_shares,
        piles,
        Combinations.of(block.values, encoding.support.levels, encoding.scores),
        compiled=fit.compiled,
    )
    return targeted(ensemble, block._replace(weights=weights), shares[:, kept])


def _stack(ensemble: Ensemble, latent: Block, keys: np.ndarray) -> np.ndarray:
    """The members' weights under which held-out cells are likeliest (Yao and others, 2018).

    Each row hides its cell of the greatest key, a number if it has one. In each pair, the member
    that was fitted without the row predicts that cell.
    """
    assert latent.weights is not None
    keys[:, list(ensemble.encoding.scores)] >>= np.uint64(32)
    hidden = ensemble.encoding.source == keys.argmax(axis=1)[:, None]
    rows = np.vstack([latent.values, np.where(hidden, np.nan, latent.values)])
    outside = np.tile(latent.weights == 0, (2, 1))
    logs = ensemble.components.expect(rows, 1.0 * outside, moments=False).log_density
    log = np.subtract(*logs[outside].reshape(2, len(hidden), -1))
    density, weights = np.exp(log - log.max(axis=1, keepdims=True)), ensemble.weights[::2] * 2
    for _ in range(20):
        weights = weights * (1 / (density @ weights) @ density) + _EQUAL_ROWS
        weights /= weights.sum()
    return np.repeat(weights / 2, 2)
