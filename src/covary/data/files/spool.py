"""The values of a table, parsed once and kept for as many passes as a fit needs."""

import tempfile
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from covary.data.files.progress import report
from covary.data.frames.reading import block_rows, empty_block
from covary.data.notation import Parsed
from covary.data.rows import Block, Rows, Total, members, no_bounds
from covary.data.runs import Runs
from covary.data.schema import Schema
from covary.errors import CovaryError
from covary.names import Names

IN_MEMORY = 1 << 27  # bytes; more goes to a temporary file


class Store:
    """Keeps matrices in memory while there is room for all of them, and then all on disk."""

    def __init__(self) -> None:
        self._room = IN_MEMORY
        self._held: dict[int, np.ndarray] = {}
        self._written: dict[int, tuple[int, tuple[int, ...]]] = {}  # the offset and the shape

    def keep(self, matrix: np.ndarray) -> int:
        self._held[key := len(self._held) + len(self._written)] = matrix
        self._room -= matrix.nbytes
        try:
            while self._room < 0 and self._held:
                index, matrix = self._held.popitem()
                self._written[index] = self._file.seek(0, 2), matrix.shape
                self._file.write(matrix.data)
                self._file.flush()
        except OSError as error:
            raise CovaryError(
                f"Cannot keep the table's numbers in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for 8 bytes a number."
            ) from None
        return key

    def __getitem__(self, key: int) -> np.ndarray:
        if key in self._held:
            return self._held[key]
        offset, shape = self._written[key]
        return np.asarray(np.memmap(self._file, float, "r", offset, shape))

    @cached_property
    def _file(self) -> Any:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class Spool:
    """Batches of rows. Each is a matrix, with a row for each column's values and for its bounds."""

    def __init__(self, store: Store | None = None) -> None:
        self.starts = [0]  # of each batch, and then the count of rows
        self._store = store or Store()
        self._batches: list[tuple[int, dict[Hashable, int]]] = []

    def append(self, rows: int, columns: Mapping[Hashable, Parsed]) -> None:
        """A column that is not given is missing throughout the batch."""
        parts: dict[Hashable, Any] = {name: each.values for name, each in columns.items()}
        for name, each in columns.items():
            parts.update(zip([(name, "low"), (name, "high")], each.bounds or (), strict=False))
        stored = self._store.keep(np.array(list(parts.values()))) if parts else -1
        self._batches.append((stored, {key: i for i, key in enumerate(parts)}))
        self.starts.append(self.starts[-1] + rows)

    def batch(self, index: int, names: Names) -> dict[Hashable, Parsed]:
        (stored, at), columns = self._batches[index], {}
        matrix = self._store[stored] if at else np.empty(0)
        holes = np.broadcast_to(np.nan, self.starts[index + 1] - self.starts[index])
        for name in names:
            low = at.get((name, "low"))
            bounds = None if low is None else (matrix[low], matrix[low + 1])
            columns[name] = Parsed(matrix[at[name]] if name in at else holes, bounds=bounds)
        return columns

    def read(self, start: int, stop: int, names: Names) -> Block:
        values, bounds = empty_block(stop - start, len(names)), None
        for index in range(bisect_right(self.starts, start) - 1, bisect_left(self.starts, stop)):
            top = self.starts[index]
            first, last = max(start, top), min(stop, self.starts[index + 1])
            rows, own = slice(first - start, last - start), slice(first - top, last - top)
            for i, parsed in enumerate(self.batch(index, names).values()):
                values[rows, i] = parsed.values[own]
                if parsed.bounds:
                    bounds = bounds or no_bounds(values.shape)
                    bounds[0][rows, i], bounds[1][rows, i] = (end[own] for end in parsed.bounds)
        return Block(values, None, bounds)


class Spooled(Runs):
    """Some columns of a spool."""

    def __init__(self, spool: Spool, schema: Schema, weights: Hashable | None = None) -> None:
        self._spool, self.schema, self._weights = spool, schema, weights
        self.count = spool.starts[-1]
        self.step = block_rows(self.count, len(schema.columns), by_column=True)

    def read(self, start: int, stop: int) -> Block:
        block = self._spool.read(start, stop, self.names)
        if self._weights is None:
            return block
        return block._replace(weights=self._spool.read(start, stop, [self._weights]).values[:, 0])

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        report("Passing over the rows", None)
        return super().reduce(work)

    def split(self) -> dict[str | None, Rows]:
        """The other columns for each level of the last, and as None for all if some have none."""
        *others, by = self.schema.columns
        schema, store = replace(self.schema, columns=tuple(others), notes=()), Store()
        names = [*self.names, *[self._weights] * (self._weights is not None)]
        spools: dict[int, Spool] = {}
        for index in range(len(self._spool.starts) - 1):
            columns = self._spool.batch(index, names)
            for code, rows in members(columns.pop(by.name).values):
                own = {name: each.take(rows) for name, each in columns.items() if code >= 0}
                spools.setdefault(code, Spool(store)).append(len(rows), own)
        groups: dict[str | None, Rows] = {
            str((by.levels or ())[code]): Spooled(spools[code], schema, self._weights)
            for code in sorted(spools.keys() - {-1})
        }
        if -1 in spools:
            groups[None] = Spooled(self._spool, schema, self._weights)
        return groups
