"""The rows of a matrix or a frame. A batch of a file or a partition passes through here too."""

import operator
from collections.abc import Callable, Hashable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from covary.algebra import arrays, backend
from covary.data import frames
from covary.data.cells import head, storage_of
from covary.data.choosing import Choice, choose
from covary.data.decoder import Decoder
from covary.data.identifiers import may_count
from covary.data.labelled import is_series
from covary.data.notation import Notation, Parsed, find_notations
from covary.data.output import Output, blank
from covary.data.profile import Profile
from covary.data.refusals import Places
from covary.data.request import Request
from covary.data.rows import (
    Block,
    Labels,
    Rows,
    Total,
    Work,
    join_blocks,
    no_bounds,
    sample_rows,
)
from covary.data.schema import Schema
from covary.errors import CovaryError
from covary.kernels.blas import map_blocks
from covary.names import Names, is_label

_BATCH = 2**18  # rows of a category that are decoded at once
_SINGLE = float(np.finfo(np.float32).eps)


class InMemory(Rows):
    """``weights`` is a number for each row, or the name of a column.

    Without a ``choice`` every column is numbers. ``decoded`` has what was already read: some
    columns by name, or all as a block.
    """

    def __init__(
        self,
        table: Any,
        weights: Any = None,
        choice: Choice | None = None,
        decoded: Mapping[Hashable, Parsed] | Block | None = None,
    ) -> None:
        self._given, table = table, as_table(table)
        table = frames.OpenFrame.of(table) if frames.is_frame(table) else table
        self._choice = choice or Choice(Schema.of_numbers(frames.column_names(table)), {})
        self.schema, self.count = self._choice.schema, len(table)
        self._bounds: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._whole = decoded if isinstance(decoded, Block) else None
        values = (
            decoded.values if isinstance(decoded, Block) else self._readers(table, decoded or {})
        )
        self._columns = frames.Columns(table, self.names, values)
        self.table = self._columns.table
        self._weights = None if weights is None else _weight_column(self.table, weights)

    @property
    def eps(self) -> float:  # type: ignore[override]
        single = np.float32 in map(self._columns.dtype, range(len(self.names)))
        return _SINGLE if single else arrays.DOUBLE

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        count, step = self.count, self._columns.step
        if count <= step:
            return work(self._block(0, count))

        def run(start: int, stop: int) -> Any:
            blocks = (self._block(at, min(at + step, stop)) for at in range(start, stop, step))
            return reduce(operator.add, map(work, blocks))

        # Each run leaves d x d sums, so there are few runs however many rows there are.
        runs = min(2 * -(-count // (2 * step)), max(2**19 // len(self.names) ** 2, 2), 64)
        return reduce(operator.add, map_blocks(run, count, -(-count // runs)))  # type: ignore[no-any-return]

    def sample(self, count: int) -> Block:
        if self.count <= count:
            return self._block(0, self.count)
        rows = sample_rows(self.count, count)
        runs = np.split(rows, np.flatnonzero(np.diff(rows // self._columns.step)) + 1)
        blocks = (self._block(int(run[0]), int(run[-1]) + 1).take(run - run[0]) for run in runs)
        return join_blocks(list(blocks))

    def map(self, work: Work) -> Any:
        output = self.patched(work)
        output.warn()
        return _like(self._given, output.table())

    def each(self, work: Callable[[int, Block], Total]) -> list[Total]:
        """``work(first_row, block)`` for each block, on threads."""
        return self._columns.map(lambda at, rows: work(at, self._block(at, at + len(rows), rows)))

    def blank(self, kinds: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """New columns of these types, to fill in and ``add``."""
        return blank(self._columns, kinds)

    def add(self, columns: Mapping[str, np.ndarray | Labels]) -> Any:
        """The table with columns that came from ``blank``, without another copy of them."""
        output = Output(self._columns, self._choice)
        output.take(columns)
        output.warn()
        return output.table()

    def patched(self, work: Work, first_row: int = 0, *, is_batch: bool = False) -> Output:
        """The results of ``map``, not yet made a table."""
        output = Output(self._columns, self._choice, is_batch)
        self.each(lambda at, block: output.write(at, block.values, work(block, first_row + at)))
        return output

    def _block(self, start: int, stop: int, values: np.ndarray | None = None) -> Block:
        if self._whole is not None:
            return self._whole.take(slice(start, stop))
        values = self._columns.read(start, stop) if values is None else values
        weights = None if self._weights is None else self._weights.read(start, stop)[:, 0]
        if not self._bounds:
            return Block(values, weights)
        low, high = no_bounds(values.shape)
        for position, ends in self._bounds.items():
            low[:, position], high[:, position] = ends[0][start:stop], ends[1][start:stop]
        return Block(values, weights, (low, high))

    def _readers(self, frame: Any, done: Mapping[Hashable, Parsed]) -> dict[Hashable, Any]:
        """Plain numbers are read where they lie, and a long category a block at a time.

        Any other column is decoded here, once, and its limits are kept.
        """
        readers: dict[Hashable, Any] = {}
        for position, name in enumerate(self.names):
            decoder = self._choice.decoders.get(name)
            if (parsed := done.get(name)) is None:
                if decoder is None or not decoder.needs_decoding:
                    continue
                if decoder.column.is_category and self.count > _BATCH:
                    readers[name] = partial(_decode, decoder, frame.get_column(name))
                    continue
                parsed = decoder.read(frame.get_column(name))
            readers[name] = frames.reader_of(parsed.values)
            if parsed.bounds:
                self._bounds[position] = parsed.bounds
        return readers


def _decode(decoder: Decoder, cells: Any, start: int, stop: int) -> np.ndarray:
    return decoder.read(cells[start:stop]).values


def open_frame(table: Any, request: Request, weights: Any) -> InMemory:
    """The columns of a frame that take part. ``request`` uses the frame's own labels."""
    frame = frames.OpenFrame(table)
    profiles = start_profiles(frame, request)
    parsed = add_to_profiles(profiles, frame, is_whole=True)
    choice, decoded = choose(frame.labels, profiles, request, Places()), {}
    for name, decoder in choice.decoders.items():
        if not decoder.column.is_category and name in parsed:
            decoded[name] = parsed[name]
        elif decoder.column.is_category and request.known is None:  # a fit makes many passes
            decoded[name] = decoder.read(frame.get_column(name))
    return InMemory(frame, weights, choice, decoded)


def start_profiles(
    frame: frames.OpenFrame, request: Request, is_whole: bool = True
) -> dict[Hashable, Profile]:
    """An empty profile for each column that may be more than plain numbers."""
    names = request.candidates(frame.labels)
    storage = {name: storage_of(frame.kinds[name]) for name in names}
    plain = ("float", "integer") if is_whole else ("float",)  # later integers may have holes
    doubtful = {name for name in names if storage[name] not in plain or request.is_category(name)}
    if request.columns is None:
        doubtful |= {name for name in names if may_count(str(name))}
        doubtful |= _may_be_labels(frame, [name for name in names if storage[name] == "integer"])
    columns = {name: frame.get_column(name) for name in names if name in doubtful}
    notations = find_notations(
        {n: cells for n, cells in columns.items() if not request.is_category(n)}
    )
    return {
        name: request.profile(cells, name, str(name), notations.get(name, Notation()))
        for name, cells in columns.items()
    }


def add_to_profiles(
    profiles: Mapping[Hashable, Profile], frame: frames.OpenFrame, is_whole: bool = False
) -> dict[Hashable, Parsed]:
    """Count these rows in, and give the text that was parsed."""
    decoded = {}
    for name, profile in profiles.items():
        cells, is_plain = frame.get_column(name), not profile.needs_decoding
        cells = head(cells, profile.head_size) if is_whole and is_plain else cells
        if profile.is_category and len(cells) > _BATCH:
            for start in range(0, len(cells), _BATCH):
                profile.add(cells[start : start + _BATCH], ())
        elif (parsed := profile.add(cells, range(len(cells)))) and not is_plain:
            decoded[name] = parsed
    return decoded


def _may_be_labels(table: Any, integers: Names) -> set[Hashable]:
    """Those that start by counting, or with more digits than a measurement has."""
    if not integers or len(table) < 2:
        return set()
    first, second = frames.Columns(table, tuple(integers)).read(0, 2)
    doubtful = ((first <= 1) & (second == first + 1)) | ~(abs(first) < 1e15)
    return {name for name, is_doubtful in zip(integers, doubtful, strict=True) if is_doubtful}


def as_table(table: Any) -> Any:
    """A frame as it is, named columns or records as a Polars frame, and the rest as a matrix."""
    if frames.is_frame(table):
        return table
    if isinstance(table, Mapping) or _are_records(table):
        return frames.from_cells(table)
    if backend.library(table) not in (None, "numpy"):
        table = backend.to_numpy(table)
    if type(table) is not np.ndarray or table.dtype.kind not in "biuf":
        table = arrays.as_floats(table, "The table")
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
    floats = arrays.as_floats(table, "The table")
    xp = backend.namespace(floats)
    matrix = xp.asarray(result, dtype=floats.dtype, **backend.placement(floats))
    return xp.where(xp.isnan(floats), matrix, floats)


def _weight_column(table: Any, weights: Any) -> frames.Columns:
    if is_label(weights):
        return frames.Columns(table, [weights])
    if is_series(weights) and hasattr(table, "iloc") and not weights.index.equals(table.index):
        if not weights.index.is_unique or not table.index.isin(weights.index).all():
            raise CovaryError(
                "The index of weights does not match the table's. To go by position, pass "
                "weights.to_numpy()."
            )
        weights = weights.reindex(table.index)
    weights = arrays.as_floats(np.asanyarray(weights), "weights")
    if weights.shape != (len(table),):
        raise CovaryError(
            f"weights has shape {weights.shape}, but ({len(table)},) is needed: one for each row."
        )
    return frames.Columns(weights[:, None], range(1))
