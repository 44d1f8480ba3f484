"""A file with a JSON object on each line, plain or gzipped."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator

import numpy as np
import polars as pl

from covary.data.files.batch import Batch, Format
from covary.data.files.origin import Origin
from covary.data.files.query import refusing
from covary.errors import CovaryError

BLOCK = 1 << 22  # characters
_NAN = re.compile(r'("(?:\\.|[^"\\])*")|NaN')  # which is no JSON, but is what Python writes


class JsonLines(Format):
    """One pass finds the keys and their types."""

    def __init__(self, origin: Origin) -> None:
        self._origin, self._schema, mixed = origin, None, set()
        found = pl.DataFrame()
        for text, batch in self._blocks():
            with refusing(origin.name):
                both = pl.concat([found, batch.cells.clear()], how="diagonal_relaxed")
            for name in (name for name, kind in both.schema.items() if kind == pl.String):
                bare = rf"{re.escape(json.dumps(name, ensure_ascii=False))}\s*:\s*[-\dtf\[{{]"
                had_others = found.schema.get(name) not in (None, pl.Null, pl.String)
                if had_others or re.search(bare, text):
                    mixed.add(name)
            found = both
        self.header, self._schema, self.mixed = found.columns, found.schema, mixed

    def batches(self) -> Iterator[Batch]:
        return (batch for _, batch in self._blocks())

    def _blocks(self) -> Iterator[tuple[str, Batch]]:
        opener = gzip.open if self._origin.start.startswith(b"\x1f\x8b") else open
        name, first = self._origin.name, 1
        damage = refusing(name, UnicodeError, EOFError, zlib.error)
        with damage, opener(self._origin.path, "rt", encoding="utf-8-sig") as file:
            while texts := file.readlines(BLOCK):
                kept = np.flatnonzero(~np.fromiter(map(str.isspace, texts), bool))
                lines, first = first + kept, first + len(texts)
                text = "".join(rows := [texts[i] for i in kept.tolist()])
                text = _NAN.sub(lambda found: found[1] or "null", text) if "NaN" in text else text
                if rows:
                    yield text, Batch(self._parse(text, rows, lines), lines, None)

    def _parse(self, text: str, rows: list[str], lines: np.ndarray) -> pl.DataFrame:
        try:
            return pl.read_ndjson(text.encode(), schema=self._schema, infer_schema_length=None)
        except pl.exceptions.PolarsError:
            if (
                bad := next((i for i, row in enumerate(rows) if not _is_object(row)), None)
            ) is None:
                raise
        raise CovaryError(
            f"{self._origin.name}, line {lines[bad]}: {rows[bad].strip()[:40]!r} is not one JSON "
            "object of finite numbers. Correct or delete the line."
        )


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text, parse_constant={"NaN": None}.__getitem__), dict)
    except (ValueError, KeyError, RecursionError):
        return False
