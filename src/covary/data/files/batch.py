"""What every format is read as: a header, and batches of cells."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl


class Batch(NamedTuple):
    """Some rows, as the file has them."""

    cells: pl.DataFrame
    lines: np.ndarray  # where each row is in the file, counted from 1
    done: float | None  # the share of the file that has now been read, if that is known


class Format(Protocol):
    """An open file of one format."""

    header: list[str]
    notes: list[str]  # what was left out

    def batches(self) -> Iterator[Batch]:
        """The rows from the top, in the same batches each time."""
