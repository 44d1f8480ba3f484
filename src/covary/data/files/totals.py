"""Rows that sum up other rows, and would be fitted as if they were observations."""

import re
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covary.data.files.batch import Batch
from covary.data.files.spool import Spool
from covary.data.refusals import Places, passing
from covary.errors import CovaryError, option
from covary.names import Names

_SUMMARY = re.compile(r"(?i)((grand|sub) ?)?(totals?|sum|mean|average|median)\s*:?")
_SUBTOTAL = r"(?i)^\s*(sub.?total\b.*|(.*\s)?(sub.?)?totals?\s*:?\s*)$"
_MOST_SUSPECTS = 100  # in a batch
_ROUNDING = 1e-4  # of a printed total


class _End(NamedTuple):
    """The first or the last row that has numbers."""

    batch: Batch
    block: int
    row: int


class Totals:
    """Is shown the batches of a text table, and then refuses the lines that are totals."""

    def __init__(self) -> None:
        self._subtotals: list[int] = []
        self._ends: list[_End] = []

    def watch(self, batch: Batch, block: int, values: dict[Any, np.ndarray]) -> None:
        """``values`` are the batch's numbers by column, of which there is at least one."""
        holes = {name: np.isnan(column) for name, column in values.items()}
        rows = np.flatnonzero(~reduce(np.logical_and, holes.values()))
        first, last = (_End(batch, block, int(row)) for row in rows[[0, -1]])
        self._ends = [self._ends[0] if self._ends else first, last]
        suspects = {
            row
            for cells in batch.cells
            if cells.name not in holes or holes[cells.name].sum() > cells.null_count()
            for row in _called_total(cells)
        }
        if suspects:
            found = _sum_up_neighbours(np.column_stack(list(values.values())), sorted(suspects))
            self._subtotals += batch.lines[found].tolist()

    def refuse(self, numbers: Spool, names: Names, place: Places) -> None:
        """``names`` are the spooled columns that take part."""
        ends = [end for i, end in enumerate(self._ends) if _is_total(numbers, names, end, i == 1)]
        if lines := sorted({*self._subtotals, *(int(end.batch.lines[end.row]) for end in ends)}):
            more = "".join(f" {option('skip_line', line, python=' ')}" for line in lines[1:20])
            raise CovaryError(
                f"{place(lines[0])}: this is a total of other rows, and would count as one of "
                f"them. Delete {'each' if more else 'the'} total, or "
                f"{passing('skip_line', lines[0])}{more.rstrip()}{' ...' * (len(lines) > 20)}."
            )


def _sum_up_neighbours(block: np.ndarray, suspects: list[int]) -> list[int]:
    """Those that, in most columns, are the sum of two or more rows just above or just below."""
    others = np.nan_to_num(block)
    needed = np.count_nonzero(others, axis=1) // 2 + 1
    others[suspects] = 0
    with np.errstate(over="ignore", invalid="ignore"):
        return [
            row
            for row in suspects[:_MOST_SUSPECTS]
            if any(
                _adds_up(block[row], np.cumsum(run, axis=0)[1:], needed[row])
                for run in (others[:row][::-1], others[row + 1 :])
            )
        ]


def _is_total(numbers: Spool, names: Names, end: _End, last: bool) -> bool:
    """Whether this row is the sum of all others, or is the ``last`` and only called a summary."""
    cells = end.batch.cells.row(end.row, named=True)
    text = {name: cell for name, cell in cells.items() if cell and not re.search(r"\d", cell)}
    labels = [name for name, cell in text.items() if _SUMMARY.fullmatch(cell.strip())]
    alone = last and len(text) == len(labels) == 1
    if alone and (end.batch.cells[labels[0]] == text[labels[0]]).sum() == 1:
        return True
    block = numbers.read([end.block], names).values
    row, rest = block[end.row], np.delete(block, end.row, axis=0)
    # Without a label it takes most columns, and more in a table where chance would do it.
    majority = int(np.count_nonzero(~np.isnan(row))) // 2 + 1
    needed = 1 if labels and last else max(majority, 3 if numbers.count < 10 else 1)
    row = np.where(np.abs(row) > np.fmax.reduce(np.abs(rest), initial=0), row, np.nan)
    if np.count_nonzero(~np.isnan(row)) < needed:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        return _adds_up(
            row,
            sum(
                np.nansum(numbers.read([i], names).values, axis=0)
                for i in range(len(numbers.heights))
            )
            - row,
            needed,
        )


def _called_total(cells: pl.Series) -> list[int]:
    """A label that repeats is a category, as in Male, Female, Total, unless it is "Subtotal"."""
    rows = cells.str.contains("(?i)total").arg_true()
    if rows.is_empty():
        return []
    labels = cells.gather(rows)
    stray = labels.is_unique() | labels.str.contains("(?i)sub")
    return rows.filter(stray & labels.str.contains(_SUBTOTAL)).to_list()


def _adds_up(row: np.ndarray, sums: np.ndarray, needed: int) -> bool:
    """Whether any of these sums is the row's number, other than 0, in ``needed`` columns."""
    equal = np.isclose(sums, row, rtol=_ROUNDING, atol=0) & (row != 0)
    return bool((equal.sum(axis=-1) >= needed).any())
