"""What every format is read as: a header, and batches of cells."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl


class Batch(NamedTuple):
    """Some rows, as the file has them."""

    cells: pl.DataFrame
    lines: np.ndarray  # where each row is in the file, counted from 1
    done: float | None  # the share of the file that has now been read, if that is known
    arrow: Any = None  # the same rows as PyArrow read them, with all their types and metadata


class Format(ABC):
    """An open file of one format."""

    header: list[str]
    typed = True  # or else every cell is text
    notes: Sequence[str] = ()  # what was assumed
    lost = ""  # what the file holds besides its table
    index: Collection[str] = ()  # the columns that are fitted only if they are asked for
    mixed: Collection[str] = ()  # the columns of text that also held other types
    missing: Sequence[str] = ()  # the file's own spellings

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """The rows from the top, in the same batches each time."""

    def as_stored(self, rows: Any, copies: int) -> Any:
        """Rows for a file that has so many ``copies`` of this one's, less what reading added."""
        return rows
