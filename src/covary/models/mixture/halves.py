"""Random halves of a table that follow from the rows themselves.

Each pair of mixtures is fitted to two complementary halves. Half-samples vary about the whole as
the whole does about the truth (McCarthy, 1969), so they carry the error of the fit. A row's side
is a hash of its cells, so the mixtures that did not see a row are known without keeping any row.
"""

from collections.abc import Iterable

import numpy as np

from covary.models.mixture.margins import ShiftedLog

_STEPS = 1000.37  # to an sd: coarse beside round-off, and no simple fraction lies on a step


def cell_hashes(margins: ShiftedLog, categories: Iterable[int], rows: np.ndarray) -> np.ndarray:
    """A hash of each cell that is the same in any units, and zero for a hole."""
    size = abs(margins.standardize(rows))
    for i in categories:
        size[:, i] = rows[:, i]
    steps = np.nan_to_num(np.minimum(size, 1e9) * _STEPS + 1).astype(np.uint64)
    return _scramble(steps)


def row_hashes(cells: np.ndarray) -> np.ndarray:
    """A hash of each row, whatever the order of its cells."""
    return _scramble(cells.sum(axis=1, dtype=np.uint64))


def membership(hashes: np.ndarray, pairs: int, repeat: np.ndarray | int = 0) -> np.ndarray:
    """Whether each row is in each of ``2 * pairs`` halves.

    ``repeat`` counts the equal rows before it, since copies must be drawn independently.
    """
    bits = _scramble(hashes + np.asarray(repeat, np.uint64))
    side = (bits[:, None] >> np.arange(pairs, dtype=np.uint64)) & np.uint64(1)
    return np.asarray(side.repeat(2, axis=1) == np.arange(2 * pairs) % 2)


def _scramble(words: np.ndarray) -> np.ndarray:
    """The finalizer of SplitMix64, which keeps zero at zero."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ (words >> np.uint64(31)))
