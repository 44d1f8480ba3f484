"""Filling holes, with estimates and intervals or with random draws."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from covary.data.rows import Block, Patch, Rows, Work, refuse_infinite
from covary.distributions.seeds import read_generator
from covary.errors import CovaryError
from covary.models.answers.doubts import Doubts, is_well_below_zero
from covary.models.answers.legal import Legal
from covary.models.latent import Fills, LatentModel
from covary.models.margins import Margins

MOST_DRAWS = 10_000


def seeds_for(draws: Any, rng: Any) -> list[int]:
    """A seed for each of so many draws."""
    if isinstance(draws, bool) or not (
        isinstance(draws, int | np.integer) and 0 < draws <= MOST_DRAWS
    ):
        raise CovaryError(f"draws is {draws!r}, but must be from 1 to {MOST_DRAWS:,}. 20 is usual.")
    return read_generator(rng).integers(2**63, size=draws).tolist()  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Imputer:
    """Takes cells to a latent model, and brings its values back as legal cells."""

    latent: LatentModel
    margins: Margins
    legal: Legal
    doubts: Doubts

    def filling(self, rows: Rows, level: float | None) -> Work:
        """Estimates for the holes of these rows, and intervals if there is a ``level``."""
        return partial(self._fill, self.latent.filler(self.margins.latent_rows(rows), level))

    def drawing(self, rows: Rows, seeds: Sequence[int]) -> Iterator[Work]:
        """For each seed, random values for the holes of these rows."""
        samplers = self.latent.samplers(self.margins.latent_rows(rows), seeds)
        return (partial(self._draw, sampler) for sampler in samplers)

    def _fill(self, filler: Callable[[Block], Fills], block: Block, _: int) -> Patch:
        fills = filler(self.margins.latent_block(block))
        patch = self._patch(block, fills)
        return patch._replace(warnings=list(self._warnings(block.values, fills, patch)))

    def _draw(self, sampler: Callable[[Block, int], Fills], block: Block, start: int) -> Patch:
        refuse_infinite(block.values, self.margins.names)
        return self._patch(block, sampler(self.margins.latent_block(block), start))

    def _patch(self, block: Block, fills: Fills) -> Patch:
        row, column, values, *_ = fills
        cells = [self.margins.to_cells(each, column) for each in values]
        estimate, *ends = self.legal.cells(block, row, column, cells)
        beside = dict(zip(("low", "high"), ends, strict=False))
        whole = np.flatnonzero(self.legal.support.whole).tolist()
        return Patch(row, column, estimate, beside, whole=whole)

    def _warnings(self, rows: np.ndarray, fills: Fills, patch: Patch) -> Iterator[str]:
        doubts, relations, broken = self.doubts, self.legal.relations, fills.contradicted
        if doubts.signs:
            ends, estimate = list(patch.beside.values()), np.asarray(patch.value)
            negative = np.bincount(
                patch.column[is_well_below_zero(*ends) if ends else estimate < 0]
            )
            what = "some intervals reach well" if ends else "some filled values are"
            yield from doubts.below_zero((doubts.names[i] for i in np.flatnonzero(negative)), what)
        if not (doubts.warns or broken):
            return
        holed = np.flatnonzero(np.bincount(fills.row))
        if relations is not None:
            broken = relations.columns[relations.broken(rows[holed]).any(axis=0)].tolist()
        if broken:
            yield doubts.contradiction(broken)
        elif fills.distance is not None and fills.cells is not None:
            fenced = rows[:0] if doubts.fences is None else rows[holed]
            yield from doubts.extrapolation(fenced, fills.distance[holed], fills.cells[holed])
