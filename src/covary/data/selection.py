"""Rows as a model sees them: some of their columns, with the model's own levels."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from covary.data import frames
from covary.data.profile import MOST_LEVELS
from covary.data.rows import Block, Mapped, Patch, Rows, Work
from covary.data.schema import Column, Schema
from covary.errors import CovaryError
from covary.names import locate


class Selection:
    """Takes blocks from the schema that they were read in to another, and patches back."""

    def __init__(self, source: Schema, target: Schema) -> None:
        labels = frames.match_labels(source.names, target.names)
        self._positions = np.array(locate(source.names, labels, "column"), np.intp)
        pairs = list(zip((source.columns[i] for i in self._positions), target.columns, strict=True))
        columns = tuple(replace(wanted, name=own.name) for own, wanted in pairs)
        self.schema = replace(source, columns=columns)
        self._recoded = {
            i: pair for i, pair in enumerate(pairs) if pair[0].levels != pair[1].levels
        }
        self.changes = bool(self._recoded) or tuple(labels) != source.names
        for own, wanted in self._recoded.values():
            if not wanted.is_category:
                raise CovaryError(f"Column {own.name!r} must hold numbers, but has labels.")

    def block(self, block: Block) -> Block:
        if not self.changes:
            return block
        values = block.values[:, self._positions]
        for i, (own, wanted) in self._recoded.items():
            values[:, i] = _recode(values[:, i], own, wanted)
        bounds = block.bounds and tuple(ends[:, self._positions] for ends in block.bounds)
        return Block(values, block.weights, bounds)  # type: ignore[arg-type]

    def patch(self, work: Work, block: Block, first_row: int) -> Patch:
        """``work`` on the selected columns, as a patch for all."""
        patch = work(self.block(block), first_row)
        if not self.changes or patch.value is None:
            return patch
        column = self._positions[patch.column]
        holes = np.isnan(block.values[patch.row, column])  # and not a level that the model lacks
        fills = np.array([patch.value, *patch.beside.values()])
        for i, (own, wanted) in self._recoded.items():
            cells = patch.column == i
            fills[:, cells] = _recode(fills[:, cells], wanted, own)
        value, *beside = fills[:, holes]
        return patch._replace(
            row=patch.row[holes],
            column=column[holes],
            value=value,
            beside=dict(zip(patch.beside, beside, strict=True)),
            whole=self._positions[list(patch.whole)].tolist(),
        )


class _Selected(Mapped):
    def __init__(self, rows: Rows, selection: Selection) -> None:
        super().__init__(rows, selection.block, selection.schema)
        self._selection = selection

    def map(self, work: Work) -> Any:
        return self._rows.map(partial(self._selection.patch, work))


def select(rows: Rows, schema: Schema) -> Rows:
    selection = Selection(rows.schema, schema)
    return _Selected(rows, selection) if selection.changes else rows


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
