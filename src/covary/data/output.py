"""The one way out: patches written into a copy of a matrix, a frame or a batch."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from threading import Lock
from typing import Any

import numpy as np

from covary.data import frames
from covary.data.choosing import Choice
from covary.data.decoder import Decoder
from covary.data.notation import Notation
from covary.data.rows import Labels, Patch, members
from covary.errors import CovaryWarning
from covary.names import is_unnamed

_NO_FILLS = np.empty(0, np.intp), np.empty(0)


class Output:
    """Takes the patch of each block, from any thread, and then gives the table.

    Floats are filled in a copy, a ``Sheet``. Of any other column only the fills are kept, and they
    go into its own type at the end.

    A batch is told by its decoders which columns have holes, so that all batches have one type.
    """

    def __init__(self, columns: frames.Columns, choice: Choice, is_batch: bool = False) -> None:
        self._columns, self._choice, self._is_batch = columns, choice, is_batch
        self._is_frame = frames.is_frame(columns.table)
        self._lock = Lock()
        self._sheets: list[frames.Sheet] = []  # the filled floats, and then the columns beside them
        self._fills: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}  # rows and their values
        self.added: Any = {}
        self.shape = Patch()  # the first patch, which shows what all of them hold
        self._started = False
        self.warnings: set[str] = set()

    def write(self, start: int, values: np.ndarray, patch: Patch) -> None:
        """``values`` are the block's, from the row ``start`` on."""
        with self._lock:
            if not self._started:
                self._start(patch)
        if patch.value is not None:
            fills = (patch.value, *patch.beside.values())
            for sheet, cells in zip(self._sheets, fills, strict=True):
                sheet.write(start, values, sheet.places(start, patch.row, patch.column), cells)
            for position, own in members(patch.column) if self._fills else ():
                if position in self._fills:
                    self._fills[position].append((start + patch.row[own], patch.value[own]))
        for name, new in patch.added.items():
            self.added[name][start : start + len(values)] = _codes(new)
        self.warnings.update(patch.warnings)

    def take(self, added: Mapping[str, np.ndarray | Labels]) -> None:
        """New columns that came from ``blank``, and are filled in."""
        self.shape, self.added = Patch(added=added), {n: _codes(added[n]) for n in added}

    def warn(self, given: set[str] | None = None) -> None:
        """Give each warning once, unless it is among those ``given`` for earlier batches."""
        given = set() if given is None else given
        for usual, name in self._added_names().items():
            if name != usual:
                self.warnings.add(
                    f"The table has its own {usual!r}, so the new column is named {name!r}."
                )
        for message in sorted(self.warnings - given):
            given.add(message)
            warnings.warn(message, CovaryWarning, stacklevel=5)

    def table(self, keep_text: bool = False) -> Any:
        """With ``keep_text``, numbers that are stored as text are filled as text."""
        if not self._is_frame:
            return self._matrices()
        frame, new = self._columns.frame, {}
        if self._sheets:
            typed = {self._columns.names[i]: self._filled(i, keep_text) for i in self._fills}
            new = self._sheets[0].columns() | typed | self._beside()
        for usual, name in self._added_names().items():
            new[name] = _native(frame.implementation, self.added[usual], self.shape.added[usual])
        return frames.with_columns(frame, new)

    def _start(self, patch: Patch) -> None:
        self.shape, columns = patch, self._columns
        if patch.value is not None:
            holed = floats = None
            if self._is_frame:
                holed = [i for i in range(len(columns.names)) if self._has_holes(i)]
                self._fills = {i: [_NO_FILLS] for i in holed if not self._is_float(i)}
                floats = [i for i in holed if i not in self._fills]
            beside = (frames.Sheet(columns, holed) for _ in patch.beside)
            self._sheets = [frames.Sheet(columns, floats), *beside]
        kinds = {name: _codes(new).dtype for name, new in patch.added.items()}
        self.added = blank(self._columns, kinds)
        self._started = True

    def _has_holes(self, position: int) -> bool:
        decoder = self._choice.decoders.get(self._columns.names[position])
        if decoder is not None and (self._is_batch or decoder.needs_decoding):
            return decoder.holes > 0
        return self._is_batch or self._columns.has_holes(position)

    def _is_float(self, position: int) -> bool:
        is_category = self._choice.schema.columns[position].is_category
        return self._columns.kinds[position].is_float() and not is_category

    def _decoder(self, position: int) -> Decoder:
        column = self._choice.schema.columns[position]
        return self._choice.decoders.get(column.name) or Decoder(column, Notation())

    def _matrices(self) -> Any:
        if not self.shape.added:
            matrices = tuple(sheet.table() for sheet in self._sheets)
            return matrices if self.shape.beside else matrices[0]
        for name, new in self.shape.added.items():
            # Labels name columns, which in a matrix are positions.
            if isinstance(new, Labels) and not is_unnamed(self._columns.names):
                self.added[name][:] = np.array([*self._columns.names, -1]).take(self.added[name])
        return next(iter(self.added.values())).base.view(np.recarray)

    def _filled(self, position: int, keep_text: bool) -> Any:
        rows, fills = map(np.concatenate, zip(*self._fills[position], strict=True))
        order = np.argsort(rows, kind="stable")
        order = order[~np.isnan(fills[order])]
        rows, fills, whole = rows[order], fills[order], position in self.shape.whole
        old = self._columns.series(position)
        if (cells := self._decoder(position).write(old, rows, fills, whole, keep_text)) is not None:
            return cells
        values = np.array(self._columns.values(position), float)
        values[rows] = fills
        return self._columns.column(position, values)

    def _beside(self) -> dict[Hashable, Any]:
        new: dict[Hashable, Any] = {}
        sides = dict(zip(self.shape.beside, self._sheets[1:], strict=True))
        written = {side: sheet.written() for side, sheet in sides.items()}
        for position, column in enumerate(self._choice.schema.columns):
            for side in sides if column.ordered or not column.is_category else ():
                new[f"{column.name}_{side}"] = self._end(position, written[side].get(position))
        frames.refuse_taken(self._columns.table, new)
        return new

    def _end(self, position: int, values: np.ndarray | None) -> Any:
        """One end of a column's intervals. Without ``values`` the column has no holes."""
        columns, decoder = self._columns, self._decoder(position)
        is_whole = position in self.shape.whole and not decoder.is_long
        if not decoder.column.is_category and (self._is_float(position) or not is_whole):
            return columns.column(position, values)
        values = columns.values(position) if values is None else values
        if (levels := decoder.column.levels) is None:
            fits = abs(values).max(initial=0) < 2.0**63  # and none is NaN
            return values.astype(np.int64 if fits else np.float64)
        codes = np.nan_to_num(values, nan=-1).astype(np.int32)
        return _native(columns.frame.implementation, codes, Labels(codes, levels))

    def _added_names(self) -> dict[str, str]:
        """A name for each new column that replaces none of the table's own."""
        taken = set(frames.column_names(self._columns.table)) if self.shape.added else set()

        def free(name: str) -> str:
            return free(f"covary_{name}") if name in taken else name

        return {name: free(name) for name in self.shape.added}


def blank(columns: frames.Columns, kinds: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """New columns of these types. For a matrix they are the fields of one record array."""
    if frames.is_frame(columns.table) or not kinds:
        return {name: np.empty(columns.count, kind) for name, kind in kinds.items()}
    records = np.empty(columns.count, np.dtype(list(kinds.items()), align=True))
    return {name: records[name] for name in kinds}


def _codes(new: np.ndarray | Labels) -> np.ndarray:
    return new.codes if isinstance(new, Labels) else new


def _native(implementation: Any, values: np.ndarray, like: np.ndarray | Labels) -> Any:
    """A new column in the table's library: labels as a categorical, and NaN as null."""
    library = implementation.to_native_namespace()
    levels: Sequence[Hashable] | None = like.levels if isinstance(like, Labels) else None
    if implementation.is_pandas_like():
        if levels is None:
            return values
        categories = library.Index(list(levels), tupleize_cols=False)
        return library.Series(library.Categorical.from_codes(values, categories, validate=False))
    if implementation.is_polars():
        if levels is None:
            return library.Series(values, nan_to_null=True)
        return library.Series([*map(str, levels), None], dtype=library.Categorical).gather(values)
    if levels is None:
        return library.chunked_array([library.array(values, from_pandas=True)])
    labels = library.DictionaryArray.from_arrays(values, list(levels), mask=values < 0)
    return library.chunked_array([labels])
