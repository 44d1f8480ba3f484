"""The values of a table, parsed once and kept for as many passes as a fit needs."""

import tempfile
import weakref
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from covary.data.notation import Parsed
from covary.data.rows import Block
from covary.errors import CovaryError
from covary.names import Names

IN_MEMORY = 1 << 27  # bytes; more goes to a temporary file


class Spool:
    """Batches of ``count`` rows in all, stored column by column."""

    def __init__(self) -> None:
        self.count = 0
        self.heights: list[int] = []  # the rows in each batch
        # Where each batch has the values of each column, and then any low and high bounds.
        self._starts: list[dict[Hashable, list[int]]] = []
        self._end = 0
        self._store = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._store.close)

    def append(self, rows: int, columns: Mapping[Hashable, Parsed]) -> int:
        """Add a batch, and give its index. A column that is not given is missing throughout it."""
        starts: dict[Hashable, list[int]] = {name: [] for name in columns}
        try:
            self._store.seek(self._end)
            for name, parsed in columns.items():
                for part in (parsed.values, *(parsed.bounds or ())):
                    starts[name].append(self._end)
                    self._end += self._store.write(np.ascontiguousarray(part).data)
            self._store.flush()
        except OSError as error:
            raise CovaryError(
                f"Cannot keep the table's numbers in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for 8 bytes a number."
            ) from None
        self.heights.append(rows)
        self._starts.append(starts)
        self.count += rows
        return len(self.heights) - 1

    def read(self, indices: Sequence[int], names: Names, weights: Hashable | None = None) -> Block:
        """These batches as one block."""
        bounds = None
        if any(len(parts) > 1 for index in indices for parts in self._starts[index].values()):
            bounds = self._read(indices, names, 1, -np.inf), self._read(indices, names, 2, np.inf)
        weighing = None if weights is None else self._read(indices, [weights], 0, np.nan)[:, 0]
        return Block(self._read(indices, names, 0, np.nan), weighing, bounds)

    def _read(self, indices: Sequence[int], names: Names, part: int, absent: float) -> np.ndarray:
        matrix, top = np.empty((len(names), sum(self.heights[index] for index in indices))), 0
        for index in indices:
            rows = slice(top, top := top + self.heights[index])
            for name, column in zip(names, matrix[:, rows], strict=True):
                if part < len(starts := self._starts[index].get(name, ())):
                    self._store.seek(starts[part])
                    self._store.readinto(column.data)
                else:
                    column[:] = absent
        return matrix.T
