"""Parquet and Arrow files, and folders of them. PyArrow keeps types that Polars would change."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from covary.data.files.batch import Batch, Format
from covary.data.files.origin import Origin
from covary.data.files.query import Query, batch_rows, refusing
from covary.data.files.spelling import natural_order
from covary.data.libraries.arrow import index_columns, with_record
from covary.errors import CovaryError

_ERRORS = pa.ArrowException, ValueError, KeyError  # the last two from damaged metadata


class _File:
    """One file, with a column for each key in its path and for an index that is only metadata."""

    def __init__(self, path: Path, within: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            self._is_parquet = stream.read(4) == b"PAR1"
        if self._is_parquet:
            with pq.ParquetFile(path) as file:
                self.stored, self.height = file.schema_arrow, file.metadata.num_rows
        else:
            with pa.memory_map(str(path)) as file:  # so that counting reads no data
                self.stored = (reader := pa.ipc.open_file(file)).schema
                self.height = sum(map(len, map(reader.get_batch, range(reader.num_record_batches))))
        pairs = (folder.partition("=") for folder in within.parent.parts)
        keys = {unquote(key): unquote(value) for key, equals, value in pairs if key and equals}
        self._keys = {key: value for key, value in keys.items() if key not in self.stored.names}
        self._range = _range_index(self.stored, self.height, is_alone=within == Path())
        self.schema = self._completed(pa.Table.from_batches([], self.stored), 0).schema

    def tables(self, rows: int) -> Iterator[Any]:
        done = 0
        for batch in self._batches(rows):
            yield self._completed(pa.Table.from_batches([batch]).cast(self.stored), done)
            done += len(batch)

    def as_stored(self, table: Any, copies: int) -> Any:
        """Without the keys, and without a range index if its metadata is still true."""
        table = table.drop_columns(list(self._keys))
        if self._range is None or copies > 1:
            return table
        name, record = self.schema.names[-1], table.schema.pandas_metadata
        table = table.drop_columns(name)
        columns = [column for column in record["columns"] if column["field_name"] != name]
        return with_record(table, {**record, "index_columns": [self._range], "columns": columns})

    def _batches(self, rows: int) -> Iterator[Any]:
        if self._is_parquet:
            with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield from file.iter_batches(rows)
            return
        with pa.OSFile(str(self.path)) as file:
            reader = pa.ipc.open_file(file)
            for batch in map(reader.get_batch, range(reader.num_record_batches)):
                yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))

    def _completed(self, table: Any, first_row: int) -> Any:
        for key, value in self._keys.items():
            label = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
            table = table.append_column(key, pa.repeat(label, len(table)))
        if (index := self._range) is None:
            return table
        name, record = index["name"] or "__index_level_0__", self.stored.pandas_metadata
        labels = index["start"] + index["step"] * np.arange(first_row, first_row + len(table))
        column = {"name": index["name"], "field_name": name, "metadata": None}
        columns = [*record["columns"], {**column, "pandas_type": "int64", "numpy_type": "int64"}]
        table = table.append_column(name, pa.array(labels))
        return with_record(table, {**record, "index_columns": [name], "columns": columns})


class Columnar(Format):
    """Files that are read one after another."""

    def __init__(self, origin: Origin, paths: list[Path]) -> None:
        self._name = origin.name
        root = origin.path.absolute()
        self._files = [_File(path, path.relative_to(root)) for path in paths]
        self.heights = {file.path.relative_to(root): file.height for file in self._files}
        # One file's integers may be floats in another, where they have a hole.
        schemas = [file.schema for file in self._files]
        self._schema = schemas[0]
        if len(schemas) > 1:
            self._schema = pa.unify_schemas(schemas, promote_options="permissive")
        self.header = self._schema.names
        unknown = (f.name for f in self._schema if isinstance(f.type, pa.BaseExtensionType))
        self.index = {*index_columns(self._schema), *unknown}

    def batches(self) -> Iterator[Batch]:
        done, total = 0, sum(self.heights.values())
        with refusing(self._name, *_ERRORS):
            for file in self._files:
                for table in file.tables(batch_rows(len(self.header))):
                    lines = np.arange(done, done := done + len(table)) + 1
                    table = table if table.schema == self._schema else self._unified(table)
                    table = table.replace_schema_metadata(self._schema.metadata)
                    yield Batch(_as_polars(table), lines, done / total, table)

    def as_stored(self, rows: Any, copies: int) -> Any:
        return self._files[0].as_stored(rows, copies)

    def _unified(self, table: Any) -> Any:
        own = dict(zip(table.column_names, table.columns, strict=True))
        columns = [own.get(f.name, pa.nulls(len(table))).cast(f.type) for f in self._schema]
        return pa.table(columns, schema=self._schema)


def open_columnar(origin: Origin, file: Path | None = None) -> Format:
    """The file, the folder, or one ``file`` in it. Subfolders like ``year=2024`` add a column."""
    root = origin.path.absolute()
    paths = [root / (file or "")] if file or root.is_file() else _files_in(origin)
    with refusing(origin.name, *_ERRORS):
        try:
            return Columnar(origin, paths)
        except pa.ArrowNotImplementedError:  # such as the 128-bit integers of Polars
            if root.is_dir():
                raise
            scan = pl.scan_parquet if origin.start.startswith(b"PAR1") else pl.scan_ipc
            return Query(origin.name, scan(root, glob=False, hive_partitioning=False))


def _files_in(origin: Origin) -> list[Path]:
    """With part.2 before part.10."""
    files = [
        path.absolute()
        for path in origin.path.rglob("*")
        if path.suffix.lower() in (".parquet", ".parq", ".pq") and path.is_file()
        if not any(part[0] in "._" for part in path.relative_to(origin.path).parts)
    ]
    if not files:
        raise CovaryError(f"{origin.name} is a folder with no .parquet file. Name a file in it.")
    return sorted(files, key=natural_order)


def _range_index(schema: Any, height: int, is_alone: bool) -> dict[str, Any] | None:
    """A pandas RangeIndex that says more than where each row is."""
    match (schema.pandas_metadata or {}).get("index_columns"):
        case [{"name": name, "start": start, "stop": stop, "step": step} as index]:
            says_more = name is not None or (is_alone and (start, step) != (0, 1))
            is_free = isinstance(name, str | None) and name not in schema.names
            if says_more and is_free and len(range(start, stop, step)) == height:
                return dict(index)
    return None


def _as_polars(table: Any) -> pl.DataFrame:
    for i, field in enumerate(table.schema):
        if pa.types.is_decimal256(field.type):  # which Polars lacks
            table = table.set_column(i, field.name, table[i].cast(pa.string()))
    return pl.DataFrame(table.rename_columns(list(map(str, range(table.num_columns)))))
