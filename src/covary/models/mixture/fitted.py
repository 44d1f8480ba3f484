"""An ensemble of mixtures as a ``LatentModel``. It has its own margins, so it takes plain cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from covary.data.rows import Block, Rows, refuse_infinite
from covary.kernels.blas import map_blocks
from covary.models.latent import Fills, RowScores, Signature
from covary.models.margins import Margins
from covary.models.mixture.cells import Cells
from covary.models.mixture.draws import draw
from covary.models.mixture.ensemble import Ensemble

_SMALLEST = 1e-300
_WILD = 30  # latent sds


class HeldOut(NamedTuple):
    """Some seen cells, each as predicted from the rest of its row by members that never saw it."""

    row: np.ndarray  # in the block, for each of the cells
    cells: Cells


@dataclass(frozen=True, eq=False)
class MixtureFit:
    """The fields are those of the model file."""

    ensemble: Ensemble
    margins: Margins  # the user's logs, which the ensemble takes itself
    n: float
    counts: np.ndarray
    fences: np.ndarray  # (2, d): a cell outside these is far from all that were fitted
    related: np.ndarray  # (d,): whether a column is in an exact relation

    def checked(self, block: Block) -> Block:
        """The block, unless it has a cell that no margin takes."""
        refuse_infinite(block.values, self.margins.names)
        self.margins.to_latent(block.values)
        return block

    def with_bounded_cells_drawn(self, block: Block) -> Block:
        """A block without bounds, for a Gaussian that takes none."""
        if block.bounds is None:
            return block
        rows, bounded, rng = np.array(block.values), block.bounded, np.random.default_rng(0)
        member = self.ensemble.member(int(self.ensemble.weights.argmax()))
        own = np.flatnonzero(bounded.any(axis=1))
        rows[own] = draw(member, block.take(own), rng)
        return Block(np.where(bounded, rows, block.values), block.weights)

    def filler(self, rows: Rows, level: float | None) -> Callable[[Block], Fills]:
        return partial(self._fill, self.ensemble.for_job(rows.count), level)

    def samplers(self, rows: Rows, seeds: Sequence[int]) -> Iterator[Callable[[Block, int], Fills]]:
        """Each table is drawn from one member, which stands for one draw of the parameters."""
        ensemble = self.ensemble.for_job(rows.count * len(seeds) / 4)
        for seed in seeds:
            member = np.random.default_rng(seed).choice(len(ensemble.weights), p=ensemble.weights)
            yield partial(self._draw, ensemble.member(int(member)), seed)

    def scorer(self, rows: Rows) -> Callable[[Block], RowScores]:
        return partial(self._score, self.ensemble.for_job(rows.size))

    def p_value(self, distance: np.ndarray, cells: np.ndarray, fitted: bool) -> np.ndarray:
        """The chance that one of so many cells is as far out (Šidák)."""
        from scipy.special import erfc

        with np.errstate(divide="ignore", invalid="ignore"):
            return -np.expm1(cells * np.log1p(-erfc(np.sqrt(distance / 2))))  # type: ignore[no-any-return]

    def recognises(self, signature: Signature) -> bool:
        """Every row is judged as a new one, so the answer decides only the notes."""
        return signature.rows == self.n

    def _fill(self, ensemble: Ensemble, level: float | None, block: Block) -> Fills:
        levels = [] if level is None else [(1 - level) / 2, (1 + level) / 2]
        runs, distance = list(ensemble.runs(self.checked(block))), np.zeros(len(block.values))

        def work(index: int, _: int) -> list[np.ndarray]:
            found = ensemble.condition(part := block.take(run := runs[index]))
            distance[run] = ensemble.distance(found)
            return [
                np.array([run[c.row], c.column, c.estimate(), *map(c.quantile, levels)])
                for c in ensemble.cells(part, found)
            ]

        parts = [part for some in map_blocks(work, len(runs), 1) for part in some]
        row, column, *values = np.hstack([np.empty((3 + len(levels), 0)), *parts])
        cells, holes = (row.astype(np.intp), column.astype(np.intp)), np.isnan(block.values)
        if ensemble.combinations.nestings:
            (filled := np.array(block.values))[cells] = values[0]
            ensemble.combinations.reconcile(filled, holes)
            values[0] = filled[cells]
        return Fills(*cells, values, (), distance, ~holes @ np.diff(ensemble.encoding.starts))

    def _draw(self, member: Ensemble, seed: int, block: Block, first_row: int) -> Fills:
        rows = draw(member, self.checked(block), np.random.default_rng([seed, first_row, 1]))
        row, column = np.nonzero(np.isnan(block.values))
        return Fills(row, column, [rows[row, column]])

    def _score(self, ensemble: Ensemble, block: Block) -> RowScores:
        """A row is as far out as its least likely cell, whose normal score is its distance."""
        from scipy.special import ndtri

        tails, rows = cell_tails(ensemble, self.checked(block)), block.values
        tails *= ensemble.combinations.tails(rows)
        cells = np.count_nonzero(rows == rows, axis=1)
        column = np.where(cells > 0, np.nan_to_num(tails, nan=2).argmin(axis=1), -1)
        blamed = column[:, None] == np.arange(rows.shape[1])
        expected = np.full(len(rows), np.nan)
        for row, part in held_out(ensemble, block, blamed):
            if part.column[0] not in ensemble.encoding.scores:
                expected[row] = ensemble.encoding.support.nearest(part.estimate(), part.column)
        least = np.fmin.reduce(tails, axis=1, initial=1).clip(_SMALLEST)
        return RowScores(ndtri(least / 2) ** 2, cells, column, expected)


def held_out(ensemble: Ensemble, block: Block, wanted: np.ndarray) -> Iterator[HeldOut]:
    """The distributions of the ``wanted`` cells, which must be seen."""
    weights = ensemble.without_own(block.values)
    for column in np.flatnonzero(wanted.any(axis=0)).tolist():
        trials = block.take(rows := np.flatnonzero(wanted[:, column]))
        trials.values[:, column] = np.nan
        for run in ensemble.runs(trials):
            found = ensemble.condition(part := trials.take(run))
            shares = ensemble.shares(found, weights[rows[run]])
            (cells,) = ensemble.cells(part, found, shares, only=column)
            yield HeldOut(rows[run], cells)


def cell_tails(ensemble: Ensemble, block: Block) -> np.ndarray:
    """The p-value of each seen cell, given the rest of its row."""
    tails = np.full(block.values.shape, np.nan)
    for row, cells in held_out(ensemble.without_remote, block, ~np.isnan(block.values)):
        tails[row, cells.column] = cells.tail(block.values[row, cells.column])
    # A wild cell makes all the others as unlikely as itself, so it is made the least likely.
    sizes = np.nan_to_num(abs(ensemble.encoding.margins.to_latent(block.values)))
    wild = np.flatnonzero(sizes.max(axis=1) > _WILD)
    least = np.nanmin(tails[wild], axis=1, initial=1)
    tails[wild] = np.maximum(tails[wild], 2 * _SMALLEST)
    tails[wild, sizes[wild].argmax(axis=1)] = least / 2
    return tails
