"""The numbers of a table, parsed once and kept for as many passes as a fit needs."""

import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from covary.errors import CovaryError

IN_MEMORY = 1 << 27  # bytes; more goes to a temporary file


class Numbers:
    """``count`` rows of the columns ``names``, with NaN for what is missing."""

    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()
        self.count = 0
        self.heights: list[int] = []  # the rows in each block
        self._starts: list[dict[str, int]] = []  # where each block has each column
        self._end = 0
        self._store = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._store.close)

    def append(self, rows: int, columns: Mapping[str, np.ndarray]) -> None:
        """Add a block. A column that is not given is missing throughout it."""
        starts = {}
        try:
            self._store.seek(self._end)
            for name, values in columns.items():
                starts[name] = self._end
                self._end += self._store.write(np.ascontiguousarray(values).data)
            self._store.flush()
        except OSError as error:
            raise CovaryError(
                f"Cannot keep the table's numbers in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for 8 bytes a number."
            ) from None
        self.heights.append(rows)
        self._starts.append(starts)
        self.count += rows

    def read(self, indices: Sequence[int], names: Sequence[str] | None = None) -> np.ndarray:
        """These blocks as one matrix of these columns, or of all."""
        names = self.names if names is None else names
        blocks = [(self.heights[index], self._starts[index]) for index in indices]
        matrix, top = np.empty((len(names), sum(rows for rows, _ in blocks))), 0
        for rows, starts in blocks:
            for name, column in zip(names, matrix[:, top : top + rows], strict=True):
                if name in starts:
                    self._store.seek(starts[name])
                    self._store.readinto(column.data)
                else:
                    column[:] = np.nan
            top += rows
        return matrix.T

    def blocks(self, names: Sequence[str] | None = None) -> Iterator[np.ndarray]:
        """A matrix for each batch of the table."""
        return (self.read([index], names) for index in range(len(self.heights)))

    def matrix(self) -> np.ndarray:
        """All the rows at once."""
        return self.read(range(len(self.heights)))
