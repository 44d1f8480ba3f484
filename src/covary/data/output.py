"""The one way out: patches written into a copy of a matrix, a frame or a batch."""

import warnings
from collections.abc import Hashable, Mapping
from threading import Lock
from typing import Any

import numpy as np

from covary.data import frames
from covary.data.choosing import Choice
from covary.data.decoder import EXACT, Decoder, Encoder
from covary.data.notation import Notation
from covary.data.rows import Labels, Patch, members
from covary.errors import CovaryWarning
from covary.names import is_unnamed

_NONE = np.empty(0, np.intp)


class Output:
    """Takes the patch of each block, from any thread, and then gives the table.

    What is or becomes floats is filled in a copy, a ``Sheet``. Any other column is filled in its
    own type, a block at a time. With ``keep_text``, so are numbers that are stored as text.

    The decoders say which columns have holes, so that all batches of a table get one type.
    """

    def __init__(self, columns: frames.Columns, choice: Choice, keep_text: bool = False) -> None:
        self._columns, self._frame, self._choice = columns, columns.frame, choice
        self._keep_text, self._lock, self._started = keep_text, Lock(), False
        self._sheets: list[frames.Sheet] = []  # the filled floats, and then the columns beside them
        self._typed: dict[int, tuple[Encoder, dict[int, Any]]] = {}  # with each block's cells
        self.added: Any = {}
        self.shape = Patch()  # the first patch, which shows what all of them hold
        self.warnings: set[str] = set()

    def write(self, start: int, values: np.ndarray, patch: Patch) -> None:
        """``values`` are the block's, from the row ``start`` on."""
        with self._lock:
            if not self._started:
                self._start(patch)
        stop = start + len(values)
        if patch.value is not None:
            fills = (patch.value, *patch.beside.values())
            for sheet, cells in zip(self._sheets, fills, strict=True):
                sheet.write(start, values, sheet.places(start, patch.row, patch.column), cells)
            by_column = dict(members(patch.column)) if self._typed else {}
            for position, (encode, parts) in self._typed.items():
                own = by_column.get(position, _NONE)
                own = own[~np.isnan(patch.value[own])]
                own = own[np.argsort(patch.row[own], kind="stable")]
                part = self._frame[self._columns.names[position]].part(start, stop)
                parts[start] = encode(part, patch.row[own], patch.value[own])
        for name, new in patch.added.items():
            self.added[name][start:stop] = _codes(new)
        self.warnings.update(patch.warnings)

    def take(self, added: Mapping[str, np.ndarray | Labels]) -> None:
        """New columns that came from ``blank``, and are filled in."""
        self.shape, self.added = Patch(added=added), {n: _codes(added[n]) for n in added}

    def warn(self, given: set[str] | None = None) -> None:
        """Give each warning once, unless it is among those ``given`` for earlier batches."""
        given = set() if given is None else given
        for usual in self.added:
            if (name := self._free(usual)) != usual:
                self.warnings.add(
                    f"The table has its own {usual!r}, so the new column is named {name!r}."
                )
        for message in sorted(self.warnings - given):
            given.add(message)
            warnings.warn(message, CovaryWarning, stacklevel=5)

    def table(self) -> Any:
        if self._frame is None:
            return self._matrices()
        new = self._sheets[0].columns() | self._beside() if self._sheets else {}
        while self._typed:  # so that only one column is held twice
            position, (_, parts) = self._typed.popitem()
            cells = (
                parts[0]
                if len(parts) == 1
                else self._frame.joined([*map(parts.get, sorted(parts))])
            )
            new[self._columns.names[position]] = cells
        for name, like in self.shape.added.items():
            levels = like.levels if isinstance(like, Labels) else None
            new[self._free(name)] = self._frame.added(self.added[name], levels)
        return self._frame.with_columns(new)

    def _start(self, patch: Patch) -> None:
        self.shape, self._started, columns = patch, True, self._columns
        self.added = blank(columns, {name: _codes(new).dtype for name, new in patch.added.items()})
        if patch.value is None:
            return
        floats = ends = None
        if self._frame is not None:
            holed = {i for i in range(len(columns.names)) if self._has_holes(i)}
            encoders = {i: self._encoder(i) for i in holed if not self._is_float(i)}
            self._typed = {i: (encode, {}) for i, encode in encoders.items() if encode}
            floats = sorted(holed - self._typed.keys())
            ends = [i for i in self._with_intervals() if i in holed or not self._is_float(i)]
        beside = (frames.Sheet(columns, ends) for _ in patch.beside)
        self._sheets = [frames.Sheet(columns, floats), *beside]

    def _has_holes(self, position: int) -> bool:
        decoder = self._choice.decoders.get(self._columns.names[position])
        return self._columns.has_holes(position) if decoder is None else decoder.holes > 0

    def _is_float(self, position: int) -> bool:
        column = self._choice.schema.columns[position]
        return self._frame.storage(column.name) == "float" and not column.is_category

    def _with_intervals(self) -> list[int]:
        columns = enumerate(self._choice.schema.columns if self.shape.beside else ())
        return [i for i, column in columns if column.ordered or not column.is_category]

    def _encoder(self, position: int) -> Encoder | None:
        column, whole = self._choice.schema.columns[position], position in self.shape.whole
        if (decoder := self._choice.decoders.get(column.name)) is None:  # it is plain integers
            is_long = not whole and self._columns.any(position, lambda cells: abs(cells) > EXACT)
            decoder = Decoder(column, Notation(), is_long=is_long)
        return decoder.encoder(self._frame[column.name], whole, self._keep_text)

    def _matrices(self) -> Any:
        if not self.shape.added:
            matrices = tuple(sheet.table() for sheet in self._sheets)
            return matrices if self.shape.beside else matrices[0]
        for name, new in self.shape.added.items():
            # Labels name columns, which in a matrix are positions.
            if isinstance(new, Labels) and not is_unnamed(self._columns.names):
                self.added[name][:] = np.array([*self._columns.names, -1]).take(self.added[name])
        return next(iter(self.added.values())).base.view(np.recarray)

    def _beside(self) -> dict[Hashable, Any]:
        sides = dict(zip(self.shape.beside, (s.written() for s in self._sheets[1:]), strict=True))
        new: dict[Hashable, Any] = {
            f"{self._columns.names[i]}_{side}": self._end(i, written.get(i))
            for i in self._with_intervals()
            for side, written in sides.items()
        }
        frames.refuse_taken(self._frame, new)
        return new

    def _end(self, position: int, values: np.ndarray | None) -> Any:
        """One end of a column's intervals. Floats that have no holes have no ``values``."""
        column = self._choice.schema.columns[position]
        if values is not None and column.is_category:  # in the column's own type
            encode, rows = self._encoder(position), np.flatnonzero(values == values)
            assert encode is not None
            return encode(self._frame[column.name], rows, values[rows])
        is_whole = position in self.shape.whole and not self._is_float(position)
        if values is not None and is_whole and abs(values).max(initial=0) <= EXACT:  # and no NaN
            return values.astype(np.int64)
        return self._columns.column(position, values)

    def _free(self, name: str) -> str:
        """A name for a new column that replaces none of the table's own."""
        is_taken = self._frame is not None and name in self._frame.dtypes
        return self._free(f"covary_{name}") if is_taken else name


def blank(columns: frames.Columns, kinds: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """New columns of these types. For a matrix they are the fields of one record array."""
    if columns.frame is not None or not kinds:
        return {name: np.empty(columns.count, kind) for name, kind in kinds.items()}
    records = np.empty(columns.count, np.dtype(list(kinds.items()), align=True))
    return {name: records[name] for name in kinds}


def _codes(new: np.ndarray | Labels) -> np.ndarray:
    return new.codes if isinstance(new, Labels) else new
