"""Rows of which any run can be read at once: those in memory, and those in a spool."""

import operator
from abc import abstractmethod
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from covary.data.frames.reading import block_rows
from covary.data.rows import Block, Rows, Total, Work, join_blocks, sample_rows
from covary.data.schema import Schema
from covary.kernels.blas import map_blocks


class Runs(Rows):
    """A pass reads ``step`` rows at a time, on threads."""

    step: int

    @abstractmethod
    def read(self, start: int, stop: int) -> Block: ...

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        count, step = self.count, self.step
        if count <= step:
            return work(self.read(0, count))

        def run(start: int, stop: int) -> Any:
            blocks = (self.read(at, min(at + step, stop)) for at in range(start, stop, step))
            return reduce(operator.add, map(work, blocks))

        # Each run leaves d x d sums, so there are few runs however many rows there are.
        runs = min(2 * -(-count // (2 * step)), max(2**19 // len(self.names) ** 2, 2), 64)
        return reduce(operator.add, map_blocks(run, count, -(-count // runs)))  # type: ignore[no-any-return]

    def sample(self, count: int) -> Block:
        if self.count <= count:
            return self.read(0, self.count)
        rows = sample_rows(self.count, count)
        runs = np.split(rows, np.flatnonzero(np.diff(rows // self.step)) + 1)
        blocks = (self.read(int(run[0]), int(run[-1]) + 1).take(run - run[0]) for run in runs)
        return join_blocks(list(blocks))

    def map(self, work: Work) -> Any:
        raise TypeError("These rows are no table. Map over the table that has them.")


class Held(Runs):
    """The rows of one large block."""

    def __init__(self, block: Block) -> None:
        self._block, (self.count, width) = block, block.values.shape
        self.schema = Schema.of_numbers(range(width))
        self.step = block_rows(self.count, width, by_column=False)

    def read(self, start: int, stop: int) -> Block:
        return self._block.take(slice(start, stop))
