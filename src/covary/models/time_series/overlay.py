"""Fills from neighbouring rows, laid over a block. The row model then fills what is left."""

from dataclasses import dataclass

import numpy as np

from covary.data.rows import Block, Patch, Work
from covary.models.answers.legal import Legal
from covary.models.time_series.series import Cells


@dataclass(frozen=True, eq=False)
class Overlay:
    """Work that writes ``cells``: an estimate or a draw for each, then any ends of an interval."""

    cells: Cells  # in the order of the table's rows
    rest: Work
    legal: Legal
    categories: list[int]  # the columns that get no interval

    def __call__(self, block: Block, first_row: int) -> Patch:
        part = slice(*np.searchsorted(self.cells.row, [first_row, first_row + len(block.values)]))
        row, column, values = (field[part] for field in self.cells)
        found = np.array([block.values] * values.shape[1])
        found[:, row - first_row, column] = values.T
        left = np.isnan(found[0])
        own = np.flatnonzero(left.any(axis=1))
        patch = self.rest(block._replace(values=found[0]).take(own), first_row)
        found[:, own[patch.row], patch.column] = patch.value
        if patch.beside and len(own := np.flatnonzero(np.delete(left, self.categories, 1).any(1))):
            # Given the other fills as if they were known, an interval would be too narrow.
            alone = self.rest(block.take(own), first_row)
            cells = own[alone.row], alone.column
            found[1:, *cells] = np.where(left[cells], [*alone.beside.values()], found[1:, *cells])
        row, column = np.nonzero(np.isnan(block.values))
        value, *ends = self.legal.cells(block, row, column, [*found[:, row, column]])
        ends = [np.minimum(ends[0], value), np.maximum(ends[1], value)] if ends else []
        return Patch(
            row, column, value, dict(zip(patch.beside, ends, strict=True)), whole=patch.whole
        )
