"""Random fills from one mixture."""

from collections.abc import Container

import numpy as np

from covary.data.rows import Block
from covary.models.mixture.combinations import finest_first
from covary.models.mixture.ensemble import Ensemble


def draw(
    member: Ensemble, block: Block, rng: np.random.Generator, wanted: Container[int] | None = None
) -> np.ndarray:
    """The rows of a block with their holes filled at random, from an ensemble of one member.

    Only the ``wanted`` columns' draws mean anything. The others' levels and piles are integrated
    out, as they are from the other answers.
    """
    rows, encoding = np.array(block.values), member.encoding
    order = [*finest_first(encoding.support.levels, encoding.scores), *member.piles]
    order = [i for i in order if wanted is None or i in wanted]
    for run in member.runs(block):
        rows[run] = _draw(member, block.take(run), rng, order)
    return rows


def _draw(member: Ensemble, block: Block, rng: np.random.Generator, order: list[int]) -> np.ndarray:
    """A component for each row; in that, the bounded cells, the columns in ``order``, the rest."""
    rows, encoding = block.values, member.encoding
    log_joint = member.condition(block, holes=False).log_joint
    chosen = (log_joint + rng.gumbel(size=log_joint.shape)).argmax(axis=1)

    def draw_cells(i: int, wanted: np.ndarray | bool) -> None:
        if len(which := np.flatnonzero(wanted & np.isnan(rows[:, i]))):
            shares = np.eye(len(member.means))[chosen[which]]
            (cells,) = member.cells(block.take(which), shares=shares, only=i)
            drawn = cells.quantile(rng.uniform(1e-12, 1 - 1e-12, len(which)))
            rows[which, i] = drawn.clip(*encoding.limits[:, i])

    bounded = block.bounded
    for i in np.flatnonzero(bounded.any(axis=0)).tolist():
        draw_cells(i, bounded[:, i])
    for i in order:
        draw_cells(i, True)
    # A free draw, moved as far as its seen cells must move to agree, is a conditional draw.
    latent = encoding.to_latent(rows)
    noise = rng.standard_normal(latent.shape)
    for k in np.unique(chosen).tolist():
        noise[chosen == k] = noise[chosen == k] @ member.factors[k].T
    row, variable, mean, *_ = member.components.condition(latent - noise)
    drawn = mean[np.arange(len(row)), chosen[row]] + noise[row, variable]
    cells = encoding.margins.take(column := encoding.source[variable]).to_cells(drawn)
    low, high = encoding.open_limits[:, column]
    cells = np.where(cells < low, 2 * low - cells, np.where(cells > high, 2 * high - cells, cells))
    rows[row, column] = cells  # reflected, lest they pile up at a limit
    return rows
