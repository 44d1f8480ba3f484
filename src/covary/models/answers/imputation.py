"""Filling holes, with estimates and intervals or with random draws."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from covary.data.rows import Block, Patch, Rows, Work, refuse_infinite
from covary.errors import CovaryError
from covary.models.answers.prediction import below_zero, generator, is_well_below_zero
from covary.models.latent import Fills, LatentModel
from covary.models.margins import Margins
from covary.names import listing

MOST_DRAWS = 10_000


def filling(
    latent: LatentModel,
    margins: Margins,
    signs: Mapping[Hashable, float],
    rows: Rows,
    level: float | None,
) -> Work:
    """Estimates for the holes of these rows, and the ends of intervals if there is a ``level``."""
    return partial(_fill, latent.filler(margins.latent_rows(rows), level), margins, signs)


def drawing(
    latent: LatentModel, margins: Margins, rows: Rows, seeds: Sequence[int]
) -> Iterator[Work]:
    """For each seed, random values for the holes of these rows."""
    samplers = latent.samplers(margins.latent_rows(rows), seeds)
    return (partial(_draw, sampler, margins) for sampler in samplers)


def seeds_for(draws: Any, rng: Any) -> list[int]:
    """A seed for each of so many draws."""
    if isinstance(draws, bool) or not (
        isinstance(draws, int | np.integer) and 0 < draws <= MOST_DRAWS
    ):
        raise CovaryError(f"draws is {draws!r}, but must be from 1 to {MOST_DRAWS:,}. 20 is usual.")
    return generator(rng).integers(2**63, size=draws).tolist()  # type: ignore[no-any-return]


def _fill(
    filler: Callable[[Block], Fills],
    margins: Margins,
    signs: Mapping[Hashable, float],
    block: Block,
    _: int,
) -> Patch:
    row, column, values, contradicted, *_rest = filler(margins.latent_block(block))
    estimate, *ends = (margins.to_cells(each, column) for each in values)
    warnings: list[str] = []
    if signs:
        negative = np.bincount(column[is_well_below_zero(*ends) if ends else estimate < 0])
        what = "some intervals reach well" if ends else "some filled values are"
        warnings += below_zero(signs, (margins.names[i] for i in np.flatnonzero(negative)), what)
    if contradicted:
        warnings.append(
            f"In the fitted rows, {listing(margins.names[i] for i in contradicted)} was constant "
            "or followed exactly from other columns. Some rows here disagree, and were filled "
            "without it. Fit again with them included."
        )
    beside = dict(zip(("low", "high"), ends, strict=False))
    return Patch(row, column, estimate, beside, warnings=warnings)


def _draw(
    sampler: Callable[[Block, int], Fills], margins: Margins, block: Block, start: int
) -> Patch:
    refuse_infinite(block.values, margins.names)
    row, column, (values,), *_ = sampler(margins.latent_block(block), start)
    return Patch(row, column, margins.to_cells(values, column))
