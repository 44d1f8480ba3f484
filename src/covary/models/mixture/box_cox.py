"""How far to bend each column: the choice of Box and Cox (1964), among shifted logarithms."""

import numpy as np

from covary.data.rows import Block, no_bounds
from covary.distributions.components import Components
from covary.models.mixture.margins import LEAST_NOISE, STRAIGHT, Encoding

_MOST_CELLS = 200  # of a column, that judge its bend
# How far from its pole to the centre a logarithm's argument falls, at the column's end. Negative
# numbers bend the other way.
_SKEWS = np.outer([1, -1], [0.2, 0.4, 0.6, 0.75, 0.87, 0.95, 0.99]).reshape(-1, 1)
_TOBIT_STEPS = 30


def likeliest_bends(
    encoding: Encoding, gaussian: Components, block: Block, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The bends of the ``free`` columns, and the rows with a likely value for bounded cells.

    Each bend is the likeliest for the regression of its column on what the ``gaussian`` predicts
    for it. So a skewed column that others predict linearly stays straight.
    """
    margins, support, rows = encoding.margins, encoding.support, np.array(block.values)
    ends, bounded = np.array(block.bounds or no_bounds(rows.shape)), block.bounded
    ends = margins.standardize(np.where(bounded, ends.clip(support.low, support.high), rows))
    reached = np.where(np.isfinite(ends), ends, np.nan).reshape(-1, len(free))
    least, most = np.fmin.reduce(reached, initial=-0.1), np.fmax.reduce(reached, initial=0.1)
    # A pile of cells at an end would draw the pole to it, so each end counts once.
    judges = bounded | ((ends[0] > least) & (ends[0] < most))
    judges &= judges.cumsum(axis=0) <= _MOST_CELLS * (1 + 4 * bounded.any(axis=0))
    free = free & (judges.sum(axis=0) >= 8)
    for at_end in ends[0] == least, ends[0] == most:
        judges |= at_end & (at_end.cumsum(axis=0) == 1)
    (column, row), bends = np.nonzero((judges & free).T), np.full(len(free), STRAIGHT)
    if not len(row):
        return bends, rows

    hidden, variable = encoding.to_latent(rows)[row], encoding.starts[column]
    hidden[np.arange(len(row)), variable] = np.nan
    found = gaussian.condition(hidden)
    own = found.column == variable[found.row]
    options = np.vstack([bends, _SKEWS / np.where(_SKEWS > 0, -least, most)])
    likelihood, mean, sd = _regress(
        options[:, column], ends[:, row, column], found.mean[own, 0], found.sd[own, 0], column
    )
    likelihood[1:] -= 1  # Akaike's penalty, for a parameter that a straight margin does without
    best = np.zeros(len(free), np.intp)
    best[free] = np.nan_to_num(likelihood, nan=-np.inf).argmax(axis=0)
    bends, cell = options[best, range(len(free))], np.flatnonzero(bounded[row, column])
    row, column = row[cell], column[cell]
    # In an endless range it is an sd past the mean, so that the margin reaches into the tail.
    outward = np.diff(1.0 * np.isinf(ends[:, row, column]), axis=0)[0]
    likely = mean[best[column], cell] + outward * sd[best[column], cell]
    likely = np.expm1(bends[column] * likely) / bends[column]
    rows[row, column] = margins.centre[column] + margins.scale[column] * likely
    return bends, rows


def _regress(
    bends: np.ndarray, ends: np.ndarray, predicted: np.ndarray, sd: np.ndarray, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood of each bend in each column, and the mean and sd of each bent cell.

    A cell's two ``ends`` are equal unless it is bounded. Then the regression is a Tobit, by EM.
    """
    firsts, sizes = np.unique(column, return_index=True, return_counts=True)[1:]
    weight, bounded = sd**-2, np.flatnonzero(ends[0] < ends[1])

    def total(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, firsts, axis=-1)

    def average(terms: np.ndarray) -> np.ndarray:
        return (total(weight * terms) / total(weight)).repeat(sizes, axis=-1)  # type: ignore[no-any-return]

    with np.errstate(divide="ignore"):
        y, high = (
            np.log1p(np.maximum(each * end, -1)) / each
            for each, end in ((bends, ends[0]), (bends[:, bounded], ends[1, bounded]))
        )
    low, x, variance = y[:, bounded], predicted - average(predicted), np.zeros(y.shape)
    y[:, bounded], variance[:, bounded] = np.clip(0, low, high), 1
    x /= np.sqrt(average(x * x) + LEAST_NOISE**2)
    for _ in range(_TOBIT_STEPS if len(bounded) else 1):
        fitted = average(y) + x * average(x * y)
        squares = weight * (y - fitted) ** 2
        scale = (total(squares + weight * variance) / sizes + LEAST_NOISE).repeat(sizes, axis=-1)
        terms = -(squares / scale + np.log(scale)) / 2 - bends * y
        if len(bounded):
            from covary.distributions.box.interval import Interval

            centre, unit = fitted[:, bounded], np.sqrt(scale / weight)[:, bounded]
            ranges = Interval.in_sds(low, high, centre, unit)
            shift, spread = ranges.moments()
            y[:, bounded], variance[:, bounded] = centre + unit * shift, (unit * spread) ** 2
            terms[:, bounded] = ranges.log_mass()
    return total(terms), y, np.sqrt(variance)
