"""Tables whose columns have types: Parquet files, folders of them, and Polars LazyFrames."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from covary.data.files.batch import Batch
from covary.data.files.origin import Origin
from covary.data.files.spelling import natural_order
from covary.errors import CovaryError

BATCH_CELLS = 1_000_000


class Columnar:
    """Queries that are run one after another, each a batch at a time."""

    def __init__(
        self,
        name: str,
        parts: list[pl.LazyFrame],
        files: Sequence[Path] = (),
        keys: Sequence[str] = (),
    ) -> None:
        self.keys = keys  # the columns that are held in the names of folders
        self._name, self._parts, self.notes = name, parts, list[str]()
        with self._refusing():
            # One file's integers may be floats in another, where they have a hole.
            self._schema = pl.concat(parts, how="diagonal_relaxed").collect_schema()
            counts = pl.collect_all([part.select(pl.len()) for part in parts if files])
        self.heights = {file: count.item() for file, count in zip(files, counts, strict=True)}
        self.header = self._schema.names()

    def batches(self) -> Iterator[Batch]:
        size = BATCH_CELLS // max(len(self.header), 1) + 1000
        done, total = 0, sum(self.heights.values())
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
    return sorted(files, key=natural_order)


def open_parquet(origin: Origin, files: list[Path]) -> Columnar:
    """Subfolders named like ``year=2024`` add a column."""
    keys = [re.findall(r"([^/]+)=[^/]*/", within(origin, path).as_posix()) for path in files]
    parts = [
        pl.scan_parquet(path, glob=False, hive_partitioning=bool(own))
        for path, own in zip(files, keys, strict=True)
    ]
    return Columnar(origin.name, parts, files, keys[0])


def within(origin: Origin, file: Path) -> Path:
    return file.relative_to(origin.path.absolute())
