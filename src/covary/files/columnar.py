"""Tables whose columns have types: Parquet files, folders of them, and Polars LazyFrames."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from covary.errors import CovaryError
from covary.files.batch import BATCH_CELLS, Batch
from covary.files.origin import Origin


class Columnar:
    """Queries that are run one after another, each a batch at a time."""

    def __init__(self, name: str, parts: list[pl.LazyFrame], counted: bool) -> None:
        self._name, self._parts, self.notes = name, parts, list[str]()
        with self._refusing():
            # One file's integers may be floats in another, where they have a hole.
            self._schema = pl.concat(parts, how="diagonal_relaxed").collect_schema()
            self._heights = [part.select(pl.len()).collect().item() for part in parts if counted]
        self.header = self._schema.names()

    def batches(self) -> Iterator[Batch]:
        size, done, total = BATCH_CELLS // max(len(self.header), 1) + 1000, 0, sum(self._heights)
        template = pl.DataFrame(schema=self._schema)
        with self._refusing():
            for part in self._parts:
                for cells in part.collect_batches(chunk_size=size):
                    lines = np.arange(done, done := done + cells.height) + 1
                    cells = pl.concat([template, cells], how="diagonal_relaxed")
                    yield Batch(cells, lines, done / total if total else None)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise CovaryError(f"Cannot read {self._name} ({cause}). Write it again.") from None


def parquet_files(origin: Origin) -> list[Path]:
    """The file, or those in the folder, with part.2 before part.10."""
    if origin.path.is_file():
        return [origin.path.absolute()]
    files = [
        path.absolute()
        for path in origin.path.rglob("*")
        if path.suffix.lower() in (".parquet", ".parq", ".pq") and path.is_file()
        if not any(part[0] in "._" for part in path.relative_to(origin.path).parts)
    ]
    if not files:
        raise CovaryError(f"{origin.name} is a folder with no .parquet file. Name a file in it.")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def open_parquet(origin: Origin) -> Columnar:
    """Subfolders named like ``year=2024`` add a column."""
    root = origin.path.absolute()
    parts = [
        pl.scan_parquet(path, glob=False, hive_partitioning="=" in str(path.relative_to(root)))
        for path in parquet_files(origin)
    ]
    return Columnar(origin.name, parts, counted=True)
