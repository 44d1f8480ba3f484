"""Choosing each column's margin from the data."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from covary.data.rows import Block
from covary.distributions.components import Components
from covary.models.mixture.margins import STRAIGHT, Encoding, ShiftedLog
from covary.models.support import POINT_MASS, Support, Tally

_MOST_SCORES = 4
_MOST_ROWS = 400  # that judge a bend
# How far from its pole to the centre a logarithm's argument falls, at the column's end. Negative
# numbers bend the other way.
_SKEWS = np.outer([1, -1], [0.2, 0.4, 0.6, 0.75, 0.87, 0.95, 0.99]).ravel()
_TOBIT_STEPS = 30
_GAPS, _CLEAR = np.linspace(0, 2, 21), 0.15  # in latent sds
_SHRINK = 0.8  # of the likeliest bend, which is right for the bulk but overshoots in the long tail
LEAST_NOISE = 1e-8  # a latent variance, which keeps an exact relation from being singular
_LEVEL_NOISE = 0.08  # of a category's scores, which have variance 1
_POINT_NOISE = 1e-3  # of a column with a point mass
_ROUNDING = 0.2  # of the variance that rounding to the steps between tied values would have


def straight_encoding(
    rows: np.ndarray, support: Support, categories: Mapping[int, int], margins: ShiftedLog
) -> Encoding:
    """Standardised numbers, and scores for the ``categories``, which maps them to their sizes."""
    margins = margins.fitted(rows, np.full(rows.shape[1], STRAIGHT))
    standard = margins.to_latent(rows)
    standard[:, list(categories)] = rows[:, list(categories)]
    scores = _optimal_scores(standard, categories)
    return Encoding(support, margins, scores, np.zeros((2, rows.shape[1])))


def likeliest_bends(
    encoding: Encoding, gaussian: Components, rows: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """The bends of the ``free`` columns, chosen as Box and Cox would.

    Each bend is the likeliest for the regression of its column on what the ``gaussian`` of straight
    margins predicts for it. So a skewed column that others predict linearly stays straight.
    """
    bend = np.full(len(free), STRAIGHT)
    u = encoding.margins.standardize(rows)
    least, most = np.fmin.reduce(u, initial=-0.1), np.fmax.reduce(u, initial=0.1)
    # The likelihood is unbounded as the pole nears an end, so cells at the ends have no say.
    inner = (u > least) & (u < most)
    inner &= inner.cumsum(axis=0) <= _MOST_ROWS
    inner &= free & (inner.sum(axis=0) >= 8)
    column, row = np.nonzero(inner.T)
    if len(row):
        hidden, variable = encoding.to_latent(rows)[row], encoding.starts[column]
        hidden[np.arange(len(row)), variable] = np.nan
        found = gaussian.condition(hidden)
        own = found.column == variable[found.row]
        options = np.vstack([bend, _SKEWS[:, None] / np.where(_SKEWS[:, None] > 0, -least, most)])
        columns, firsts = np.unique(column, return_index=True)
        fit = u[row, column], found.mean[own, 0], found.sd[own, 0]
        best = _log_likelihood(options[:, column], *fit, firsts).argmax(axis=0)
        bend[columns] = np.where(best > 0, _SHRINK, 1) * options[best, columns]
    return bend


def censored_bend(
    encoding: Encoding, gaussian: Components, block: Block, column: int
) -> tuple[float, np.ndarray]:
    """The bend of a column with bounded cells, and the column with a likely value for each.

    The cells that were seen show only part of the skew, so this is Box and Cox's choice in a
    Tobit regression, fitted by EM.
    """
    from covary.distributions.box.interval import Interval

    assert block.bounds is not None
    margin, values = encoding.margins.take(np.array([column])), np.array(block.values)
    cells, values[:, column] = np.array(values[:, column]), np.nan
    found = gaussian.condition(encoding.to_latent(values))
    predicted = found.mean[found.column == encoding.starts[column], 0]
    ends = np.array(block.bounds)[:, :, column]
    seen, bounded = cells == cells, np.isfinite(ends).any(axis=0) & (cells != cells)
    limits = np.array([encoding.support.low[column], encoding.support.high[column]])
    u, ends = margin.standardize(cells[seen]), margin.standardize(ends[:, bounded].clip(*limits))
    reached = np.r_[u, ends[np.isfinite(ends)], -0.1, 0.1]
    bends = np.r_[STRAIGHT, _SKEWS / np.where(_SKEWS > 0, -reached.min(), reached.max())][:, None]
    with np.errstate(divide="ignore"):
        y, low, high = (np.log1p(np.maximum(bends * each, -1)) / bends for each in (u, *ends))
    design = np.vander(np.r_[predicted[seen], predicted[bounded]], 2)
    projection, (mean, variance) = np.linalg.pinv(design).T, np.zeros((2, *low.shape))
    mean, variance = mean.clip(low, high), variance + 1
    for _ in range(_TOBIT_STEPS):
        fitted = (both := np.hstack([y, mean])) @ projection @ design.T
        squares = np.sum((both - fitted) ** 2, axis=1) + variance.sum(axis=1)
        sd, centre = np.sqrt(squares / len(design) + LEAST_NOISE)[:, None], fitted[:, len(u) :]
        ranges = Interval((low - centre) / sd, (high - centre) / sd, (high - low) / sd)
        shift, spread = ranges.moments()
        mean, variance = centre + sd * shift, (sd * spread) ** 2
    densities = -(((y - fitted[:, : len(u)]) / sd) ** 2) / 2 - np.log(sd) - bends * y
    likelihood = densities.sum(axis=1) + ranges.log_mass().sum(axis=1)
    best = np.argmax(np.nan_to_num(likelihood, nan=-np.inf) - (bends[:, 0] != STRAIGHT))
    likely = np.expm1(bends[best] * mean[best]) / bends[best]
    cells[bounded] = margin.centre + margin.scale * likely
    return float(bends[best, 0]), cells


def bent(encoding: Encoding, bends: np.ndarray, rows: np.ndarray, free: np.ndarray) -> Encoding:
    """With these bends, and with the point masses of the ``free`` columns set apart."""
    margins, support = encoding.margins.fitted(rows, bends), encoding.support
    gaps = np.zeros((2, len(free)))
    for end, limits in enumerate((support.low, support.high)):
        piled = (rows == limits).sum(axis=0) > np.maximum(POINT_MASS * len(rows), 2)
        for i in np.flatnonzero(piled & free).tolist():
            if i not in support.levels:
                sign, cells = 1 - 2 * end, rows[rows[:, i] == rows[:, i], i]
                edge = limits[i] + sign * support.whole[i] / 2
                latent = sign * margins.take(np.array([i])).to_latent(np.r_[edge, cells])
                gaps[end, i] = _gap(latent[1:], latent[0])
    return replace(encoding, margins=margins, gaps=gaps)


def _gap(latent: np.ndarray, edge: float) -> float:
    """How far to lower the least cells, for a normal fit to put their share below the ``edge``.

    That is what a Tobit model would do, at none of its cost for each row.
    """
    share = np.mean(latent == latent.min())
    shifts, mean = _GAPS * share, np.mean(latent) - latent.min()
    sd = np.sqrt(np.var(latent) + 2 * shifts * mean + _GAPS * shifts * (1 - share))
    below = (edge - latent.min() + shifts - mean) / sd
    miss = abs(below - NormalDist().inv_cdf(share))
    # A component of those cells alone must lie clear of the edge too.
    return float(_GAPS[np.where(edge - latent.min() + _GAPS >= _CLEAR, miss, np.inf).argmin()])


def rounding_noise(encoding: Encoding, tallies: list[Tally]) -> np.ndarray:
    """A least variance for each latent variable, lest a component collapse on tied values."""
    noise = np.full(len(encoding.source), LEAST_NOISE)
    for i, (values, counts) in enumerate(tallies):
        if i in encoding.scores:
            noise[encoding.variables(i)] = _LEVEL_NOISE
        elif len(values) < 2:
            noise[encoding.variables(i)] = 1
        elif counts.max() > 1:
            steps = np.diff(encoding.margins.take(np.array([i])).to_latent(values))
            ties = (counts[1:] + counts[:-1] - 2) / (2 * counts.sum())
            noise[encoding.variables(i)] += _ROUNDING * steps**2 @ ties / 12
    return noise + _POINT_NOISE * (encoding.gaps.sum(axis=0) > 0)[encoding.source]  # type: ignore[no-any-return]


def latent_block(encoding: Encoding, block: Block, weights: np.ndarray) -> Block:
    return Block(encoding.to_latent(block.values), weights, encoding.latent_bounds(block))


def _log_likelihood(
    bends: np.ndarray, u: np.ndarray, predicted: np.ndarray, sd: np.ndarray, firsts: np.ndarray
) -> np.ndarray:
    """For each option and column, per cell. The columns' cells start at ``firsts``."""
    sizes, weight = np.diff(firsts, append=len(u)), sd**-2

    def total(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, firsts, axis=-1)

    def centred(terms: np.ndarray) -> np.ndarray:
        return terms - (total(weight * terms) / total(weight)).repeat(sizes, axis=-1)  # type: ignore[no-any-return]

    logs = np.log1p(bends * u)
    x, y = centred(predicted), centred(logs / bends)
    spread = total(weight * y * y) + 1e-12 * total(weight)
    explained = total(weight * x * y) ** 2 / np.maximum(total(weight * x * x), 1e-12 * spread)
    residual = np.maximum(spread - explained, 1e-12 * spread)
    # Akaike's penalty, for the parameter that a straight margin does without.
    return -np.log(residual) / 2 - (total(logs) + (np.arange(len(bends)) > 0)[:, None]) / sizes  # type: ignore[no-any-return]


def _optimal_scores(rows: np.ndarray, sizes: Mapping[int, int]) -> dict[int, np.ndarray]:
    """For each category, the few scores of its levels that the other columns predict best.

    These are Fisher's optimal scores, from a canonical correlation with a ridge. ``rows`` has
    standardised numbers, and the indices of levels in the categories.
    """
    designs, contrasts = list(np.nan_to_num(rows).T[:, :, None]), {}
    for i, size in sizes.items():
        indicators = rows[:, [i]] == np.arange(size)
        counts = indicators.sum(axis=0) + 0.5
        root = np.sqrt(counts / counts.sum())[:, None]
        # Uncorrelated contrasts of mean 0 and sd 1, which span every function of the level.
        contrasts[i] = (
            np.linalg.qr(root, mode="complete")[0][:, 1:] / root if size > 1 else 0 * root
        )
        designs[i] = indicators @ contrasts[i]
    if large := [i for i in sizes if sizes[i] > 2]:
        owner = np.repeat(np.arange(len(designs)), [design.shape[1] for design in designs])
        ridged = (design := np.hstack(designs)).T @ design
        ridged += (len(owner) + len(rows) / 20) * np.eye(len(owner))
        inverse = np.linalg.inv(ridged)
        for i in large:
            own = np.ix_(owner == i, owner == i)
            explained = ridged[own] - np.linalg.inv(inverse[own])
            contrasts[i] = contrasts[i] @ np.linalg.eigh(explained)[1][:, ::-1][:, :_MOST_SCORES]
    return contrasts
