"""Rows that have been read into a spool, so that a pass over them parses nothing."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from covary.data.files.progress import report
from covary.data.files.spool import Spool
from covary.data.memory import InMemory
from covary.data.notation import Parsed
from covary.data.rows import Block, Rows, Total, Work, join_blocks, members, sample_rows
from covary.data.schema import Schema

_LEAST_BLOCK = 1 << 20  # numbers; fewer would not keep the threads busy


class Spooled(Rows):
    """Some batches of a spool."""

    def __init__(
        self, spool: Spool, indices: Sequence[int], schema: Schema, weights: Hashable | None
    ) -> None:
        self.spool, self._indices, self.schema, self._weights = spool, indices, schema, weights
        self.count = sum(spool.heights[index] for index in indices)

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        return reduce(operator.add, (reduce_block(block, work) for block in self.blocks()))

    def sample(self, count: int) -> Block:
        chosen, start, parts = sample_rows(self.count, count), 0, []
        for block in self.blocks():
            first, last = np.searchsorted(chosen, [start, start + len(block.values)])
            parts.append(block.take(chosen[first:last] - start))
            start += len(block.values)
        return join_blocks(parts)

    def map(self, work: Work) -> Any:
        raise TypeError("The rows of one group are no table. Map over the table that has them.")

    def split(self) -> dict[str | None, Rows]:
        """The other columns for each level of the last, and as None for all if some have none."""
        schema = replace(self.schema, columns=self.schema.columns[:-1], notes=())
        levels = self.schema.columns[-1].levels or ()
        spool, indices = Spool(), dict[int, list[int]]()
        for block in self.blocks():
            for code, rows in members(block.values[:, -1]):
                columns = _by_name(block.take(rows), schema.names, self._weights)
                indices.setdefault(code, []).append(spool.append(len(rows), columns))
        groups: dict[str | None, Rows] = {
            str(levels[code]): Spooled(spool, indices[code], schema, self._weights)
            for code in sorted(indices.keys() - {-1})
        }
        if -1 in indices:
            groups[None] = Spooled(self.spool, self._indices, schema, self._weights)
        return groups

    def blocks(self) -> Iterator[Block]:
        """The rows in order, with short batches joined."""
        waiting, size = list[int](), 0
        for done, index in enumerate(self._indices, 1):
            waiting.append(index)
            size += self.spool.heights[index] * len(self.names)
            if size >= _LEAST_BLOCK or done == len(self._indices):
                yield self.spool.read(waiting, self.names, self._weights)
                waiting, size = [], 0
                report("Passing over the rows", done / len(self._indices))
        report("Computing", None)  # on a sample, perhaps, and for longer than a pass takes


def reduce_block(block: Block, work: Callable[[Block], Total]) -> Total:
    """``work`` summed over pieces that fit the cache, on threads."""
    return InMemory(block.values, decoded=block).reduce(work)


def _by_name(block: Block, names: Sequence[Hashable], weights: Hashable) -> dict[Hashable, Parsed]:
    columns = {} if block.weights is None else {weights: Parsed(block.weights)}
    for i, name in enumerate(names):
        bounds = block.bounds and (block.bounds[0][:, i], block.bounds[1][:, i])
        columns[name] = Parsed(block.values[:, i], bounds=bounds)
    return columns
