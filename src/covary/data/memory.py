"""The rows of a matrix or a frame. A batch of a file or a partition passes through here too."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from covary import kernels
from covary.algebra import arrays, backend, conversion
from covary.data import frames
from covary.data.choosing import Choice, choose
from covary.data.identifiers import may_count
from covary.data.labelled import in_row_order
from covary.data.libraries import frame_of
from covary.data.libraries.base import PLAIN, OpenFrame
from covary.data.notation import Notation, Parsed, find_notations
from covary.data.output import Output, blank
from covary.data.profile import Profile
from covary.data.refusals import Places
from covary.data.request import Request
from covary.data.rows import SINGLE, Block, Labels, Total, Work, no_bounds
from covary.data.runs import Runs
from covary.data.schema import Schema
from covary.errors import CovaryError
from covary.names import Names, is_label

_BATCH = 2**16  # rows of text that are decoded at once, unless it is for a fit


class InMemory(Runs):
    """``weights`` is a number for each row, or the name of a column.

    Without a ``choice`` every column is numbers. ``decoded`` has the columns already read.
    """

    def __init__(
        self,
        table: Any,
        weights: Any = None,
        choice: Choice | None = None,
        decoded: Mapping[Hashable, Parsed] = {},
    ) -> None:
        self._given, table, self._decoded = table, as_table(table), decoded
        self._choice = choice or Choice(Schema.of_numbers(frames.column_names(table)), {})
        self.schema, self.count = self._choice.schema, len(table)
        self._columns = frames.Columns(table, self.names)
        self.table, self.step = self._columns.table, self._columns.step
        self._weights = None if weights is None else _weight_column(self.table, weights)

    @cached_property
    def eps(self) -> float:  # type: ignore[override]
        single = np.float32 in map(self._columns.dtype, range(len(self.names)))
        return SINGLE if single else arrays.DOUBLE

    def read(self, start: int, stop: int) -> Block:
        is_all = stop - start == self.count and self.size < kernels.LARGE
        return self._all if is_all else self._read(start, stop)

    @cached_property
    def _all(self) -> Block:
        """A small table is read once, however many passes there are."""
        return self._read(0, self.count)

    def _read(self, start: int, stop: int) -> Block:
        parsed = self._decode(start, stop) if self._choice.decoders else {}
        values = self._columns.read(start, stop, {i: each.values for i, each in parsed.items()})
        weights = None if self._weights is None else self._weights.read(start, stop)[:, 0]
        if not (limits := {i: each.bounds for i, each in parsed.items() if each.bounds}):
            return Block(values, weights)
        low, high = no_bounds(values.shape)
        for position, ends in limits.items():
            low[:, position], high[:, position] = ends
        return Block(values, weights, (low, high))

    def map(self, work: Work) -> Any:
        output = self.patched(work)
        output.warn()
        return _like(self._given, output.table())

    def each(self, work: Callable[[int, Block], Total]) -> list[Total]:
        """``work(first_row, block)`` for each block, on threads."""
        return self._columns.map_runs(lambda start, stop: work(start, self.read(start, stop)))

    def blank(self, kinds: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """New columns of these types, to fill in and ``add``."""
        return blank(self._columns, kinds)

    def add(self, columns: Mapping[str, np.ndarray | Labels]) -> Any:
        """The table with columns that came from ``blank``, without another copy of them."""
        output = Output(self._columns, self._choice)
        output.take(columns)
        output.warn()
        return output.table()

    def patched(self, work: Work, first_row: int = 0, keep_text: bool = False) -> Output:
        """The results of ``map``, not yet made a table."""
        output = Output(self._columns, self._choice, keep_text)
        self.each(lambda at, block: output.write(at, block.values, work(block, first_row + at)))
        return output

    def _decode(self, start: int, stop: int) -> dict[int, Parsed]:
        """By position, the columns that are not read where they lie."""
        parsed, frame = {}, self._columns.frame
        for i, column in enumerate(self.schema.columns):
            if (name := column.name) in self._decoded:
                parsed[i] = self._decoded[name].take(slice(start, stop))
            elif column.is_category or frame.storage(name) not in PLAIN:
                parsed[i] = self._choice.decoders[name].read(frame[name].part(start, stop))
        return parsed


def open_frame(frame: OpenFrame, request: Request, weights: Any) -> InMemory:
    """The columns of a frame that take part. ``request`` uses the frame's own labels.

    Text is decoded once and kept if it is short, or for a fit, which makes many passes.
    """
    profiles, keep = start_profiles(frame, request), request.known is None or len(frame) <= _BATCH
    parsed = {name: profile.add(frame[name]) for name, profile in profiles.items() if keep}
    for start in () if keep else range(0, len(frame), _BATCH):
        for name, profile in profiles.items():
            profile.add(frame[name].part(start, start + _BATCH))
    choice, decoded = choose(frame.columns, profiles, request, Places()), {}
    for name, decoder in choice.decoders.items() if keep else ():
        if decoder.column.is_category:
            decoded[name] = decoder.read(frame[name])
        elif frame.storage(name) not in PLAIN:
            decoded[name] = parsed[name] or decoder.read(frame[name])
    return InMemory(frame, weights, choice, decoded)


def start_profiles(
    frame: OpenFrame, request: Request, is_whole: bool = True
) -> dict[Hashable, Profile]:
    """An empty profile for each column that may be more than plain numbers."""
    storage = {name: frame.storage(name) for name in request.candidates(frame.columns)}
    plain = PLAIN if is_whole else ("float",)  # later integers may have holes
    doubtful = {name for name in storage if storage[name] not in plain or request.is_category(name)}
    if request.columns is None:
        doubtful |= {name for name in storage if may_count(str(name))}
        doubtful |= _may_be_labels(frame, [name for name in storage if storage[name] == "integer"])
    columns = {name: frame[name] for name in storage if name in doubtful}
    notations = find_notations({n: c for n, c in columns.items() if not request.is_category(n)})
    return {
        name: request.profile(cells, name, str(name), notations.get(name) or Notation())
        for name, cells in columns.items()
    }


def _may_be_labels(table: OpenFrame, integers: Names) -> set[Hashable]:
    """Those that start by counting, or with more digits than a measurement has."""
    if not integers or len(table) < 2:
        return set()
    first, second = frames.Columns(table, tuple(integers)).read(0, 2)
    doubtful = ((first <= 1) & (second == first + 1)) | ~(abs(first) < 1e15)
    return {name for name, is_doubtful in zip(integers, doubtful, strict=True) if is_doubtful}


def as_frame(table: Any) -> Any:
    """A frame, named columns or records as an ``OpenFrame``, and anything else as it is."""
    if isinstance(table, Mapping) or _are_records(table):
        table = frames.from_cells(table)
    return frame_of(table) if frames.is_frame(table) else table


def as_table(table: Any) -> Any:
    """An ``OpenFrame``, or else a NumPy matrix."""
    if frames.is_frame(table := as_frame(table)):
        return table
    if backend.library(table) not in (None, "numpy"):
        table = backend.to_numpy(table)
    if type(table) is not np.ndarray or table.dtype.kind not in "biuf":
        table = conversion.as_floats(table, "The table")
    if table.ndim != 2:
        raise CovaryError(
            f"The table has shape {table.shape}, but (rows, columns) is needed. "
            "For one column use x[:, None], and for one row x[None]."
        )
    return table


def _are_records(table: Any) -> bool:
    if isinstance(table, np.ndarray):
        return table.dtype.names is not None and table.ndim == 1
    return isinstance(table, list) and bool(table) and all(isinstance(row, dict) for row in table)


def _like(table: Any, result: Any) -> Any:
    """Filled matrices in the array library, type and device of ``table``."""
    if backend.library(table) in (None, "numpy") or isinstance(result, np.recarray):
        return result
    if isinstance(result, tuple):
        return tuple(_like(table, matrix) for matrix in result)
    floats = conversion.as_floats(table, "The table")
    xp = backend.namespace(floats)
    matrix = xp.asarray(result, dtype=floats.dtype, **backend.placement(floats))
    return xp.where(xp.isnan(floats), matrix, floats)


def _weight_column(table: Any, weights: Any) -> frames.Columns:
    if is_label(weights):
        return frames.Columns(table, [weights])
    weights = in_row_order(weights, table, "weights", "the table's")
    weights = conversion.as_floats(np.asanyarray(weights), "weights")
    if weights.shape != (len(table),):
        raise CovaryError(
            f"weights has shape {weights.shape}, but ({len(table)},) is needed: one for each row."
        )
    return frames.Columns(weights[:, None], range(1))
