"""The last step of a fill: values that their columns can hold, in rows that add up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covary.data.rows import Block
from covary.models.relations import Relations
from covary.models.support import Support


@dataclass(frozen=True, eq=False)
class Legal:
    """A table's support, and its exact relations if its model needs help to keep them."""

    support: Support
    relations: Relations | None = None

    def implied(self, rows: np.ndarray) -> np.ndarray:
        """The rows with each hole filled that their other cells determine."""
        return rows if self.relations is None else self.relations.implied(rows)

    def rows(self, block: Block, filled: np.ndarray) -> np.ndarray:
        """The rows of a block, whose holes have these values, made legal."""
        row, column = np.nonzero(np.isnan(block.values))
        filled[row, column] = self.cells(block, row, column, [filled[row, column]])[0]
        return filled

    def cells(
        self, block: Block, row: np.ndarray, column: np.ndarray, values: Sequence[np.ndarray]
    ) -> Sequence[np.ndarray]:
        """Values for all the holes of a block, and then any ends of their intervals."""
        if not self.support.is_unlimited:
            values = [self.support.nearest(each, column) for each in values]
        if block.bounds is not None:
            low, high = (side[row, column] for side in block.bounds)
            whole = self.support.whole[column]
            low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
            values = [each.clip(low, high) for each in values]
        estimate, *ends = values
        if self.relations is not None:
            rows = np.repeat(block.values[None], len(values), axis=0)
            rows[:, row, column] = values
            estimate = (filled := self.relations.restored(block, rows[0]))[row, column]
            ends = [self.relations.reachable(block, filled, end)[row, column] for end in rows[1:]]
        if ends and not self.support.is_unlimited:  # the mean of mostly zeros is past its quantiles
            ends = [np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)]
        return [estimate, *ends]
