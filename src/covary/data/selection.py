"""Rows as a model sees them: some of their columns, with the model's own levels."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from covary.data import frames
from covary.data.profile import MOST_LEVELS
from covary.data.rows import Block, Labels, Mapped, Patch, Rows, Work
from covary.data.schema import Column, Schema
from covary.errors import CovaryError
from covary.names import locate


class Selection:
    """Takes blocks from the schema that they were read in to another, and patches back."""

    def __init__(self, source: Schema, target: Schema) -> None:
        """A category that the source lacks is all holes."""
        present = present_columns(target, source.names.__contains__)
        labels = frames.match_labels(source.names, present.names)
        found = dict(zip(present.names, locate(source.names, labels, "column"), strict=True))
        self._names = source.names
        self._positions = np.array([found.get(name, -1) for name in target.names], np.intp)
        self._recoded: dict[int, tuple[Column, Column]] = {}
        columns = list(target.columns)
        for i in np.flatnonzero(self._positions >= 0).tolist():
            own = source.columns[self._positions[i]]
            if own.is_category and not columns[i].is_category:
                raise CovaryError(f"Column {own.name!r} must hold numbers, but has labels.")
            columns[i] = replace(columns[i], name=own.name)
            if own.levels != columns[i].levels:
                self._recoded[i] = own, columns[i]
        self.schema = replace(source, columns=tuple(columns))
        self.changes = bool(self._recoded) or self.schema.names != source.names

    def block(self, block: Block) -> Block:
        if not self.changes:
            return block
        values = self._take(block.values, np.nan)
        for i, (own, wanted) in self._recoded.items():
            values[:, i] = _recode(values[:, i], own, wanted)
        ends = block.bounds
        bounds = ends and (self._take(ends[0], -np.inf), self._take(ends[1], np.inf))
        return Block(values, block.weights, bounds)

    def patch(self, work: Work, block: Block, first_row: int) -> Patch:
        """``work`` on the selected columns, as a patch for all."""
        patch, added = work(self.block(block), first_row), dict[str, Any]()
        for name, new in patch.added.items():
            if isinstance(new, Labels):
                new = Labels(
                    np.append(self._positions, -1).astype(np.int32)[new.codes], self._names
                )
            added[name] = new
        if not self.changes or patch.value is None:
            return patch._replace(added=added)
        column = self._positions[patch.column]
        # A level that the model lacks was shown to it as a hole, but is none.
        holes = (column >= 0) & np.isnan(block.values[patch.row, column])
        fills = np.array([patch.value, *patch.beside.values()])
        for i, (own, wanted) in self._recoded.items():
            cells = patch.column == i
            fills[:, cells] = _recode(fills[:, cells], wanted, own)
        value, *ends = fills[:, holes]
        beside = dict(zip(patch.beside, ends, strict=True))
        whole = set(self._positions[list(patch.whole)].tolist()) - {-1}
        return Patch(patch.row[holes], column[holes], value, beside, added, whole, patch.warnings)

    def _take(self, matrix: np.ndarray, absent: float) -> np.ndarray:
        taken = matrix[:, self._positions]
        taken[:, self._positions < 0] = absent
        return taken


class _Selected(Mapped):
    def __init__(self, rows: Rows, selection: Selection) -> None:
        super().__init__(rows, selection.block, selection.schema)
        self._selection = selection

    def map(self, work: Work) -> Any:
        return self._rows.map(partial(self._selection.patch, work))


def select(rows: Rows, schema: Schema) -> Rows:
    selection = Selection(rows.schema, schema)
    return _Selected(rows, selection) if selection.changes else rows


def present_columns(schema: Schema, has: Callable[[Any], Any]) -> Schema:
    """The numbers, which a table must have, and those categories that it ``has``."""
    kept = tuple(c for c in schema.columns if not c.is_category or has(c.name))
    return schema if len(kept) == len(schema.columns) else replace(schema, columns=kept)


def with_categories(rows: Rows, names: Collection[Any]) -> Rows:
    """Rows of numbers, in which those of these columns are the levels of a category."""
    positions = locate(rows.names, list(names))
    found, columns = rows.reduce(partial(_distinct, positions)), list(rows.schema.columns)
    for i, position in enumerate(positions):
        levels = np.unique(np.concatenate([distinct[i] for distinct in found])).tolist()
        if len(levels) > MOST_LEVELS:
            raise CovaryError(
                f"Column {rows.names[position]!r} has too many levels for a category."
            )
        levels = [int(level) if level.is_integer() else level for level in levels]
        columns[position] = Column(rows.names[position], tuple(levels))
    return select(rows, Schema(tuple(columns)))


def _distinct(positions: list[int], block: Block) -> list[list[np.ndarray]]:
    columns = (block.values[:, position] for position in positions)
    return [[np.unique(values[~np.isnan(values)])[: MOST_LEVELS + 1] for values in columns]]


def _recode(values: np.ndarray, source: Column, target: Column) -> np.ndarray:
    """Each value as the other column has it, or NaN if it has no such level."""
    distinct, inverse = np.unique(values, return_inverse=True)
    seen = distinct[~np.isnan(distinct)].tolist()
    levels = seen if source.levels is None else [source.levels[int(code)] for code in seen]
    recoded = [target.code(level) if target.is_category else _number(level) for level in levels]
    return np.array([*recoded, None], float)[inverse]


def _number(level: Any) -> float | None:
    try:
        return float(level)
    except ValueError:
        return None
