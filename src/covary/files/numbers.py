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
        self._blocks: list[tuple[int, dict[str, int]]] = []  # rows, and where each column starts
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
        self._blocks.append((rows, starts))
        self.count += rows

    def block(self, index: int, names: Sequence[str] | None = None) -> np.ndarray:
        """One batch of the table as a matrix of these columns, or of all."""
        names = self.names if names is None else names
        rows, starts = self._blocks[index]
        block = np.empty((len(names), rows))
        for name, column in zip(names, block, strict=True):
            if name in starts:
                self._store.seek(starts[name])
                self._store.readinto(column.data)
            else:
                column[:] = np.nan
        return block.T

    @property
    def heights(self) -> list[int]:
        """The rows in each block."""
        return [rows for rows, _ in self._blocks]

    def blocks(self, names: Sequence[str] | None = None) -> Iterator[np.ndarray]:
        return (self.block(index, names) for index in range(len(self._blocks)))

    def matrix(self) -> np.ndarray:
        """All the rows at once."""
        return np.concatenate(list(self.blocks()))
