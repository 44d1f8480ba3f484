"""Rows that sum up other rows, and would be fitted as if they were observations."""

import re
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covary.data.files.batch import Batch
from covary.data.files.spool import Spooled
from covary.data.notation import MISSING
from covary.data.refusals import Places, passing
from covary.data.rows import Block
from covary.errors import CovaryError, option
from covary.names import Names

_SUMMARY = re.compile(
    r"(?i)((grand|sub|overall) ?)?(totals?|sum|mean|average|avg|median|variance|minimum|maximum"
    r"|(std?|standard)[ ._]*(dev(iation)?|err(or)?))\.?\s*:?"
)
_SHORT: dict[str, Callable[[Any], Any]] = {  # labels that may also be a name, and their statistic
    **dict.fromkeys(("sd", "std"), lambda rows: rows.std(0, ddof=1)),
    **dict.fromkeys(("se", "sem"), lambda rows: rows.std(0, ddof=1) / np.sqrt(rows.count(0))),
    **dict.fromkeys(("n", "count"), lambda rows: rows.count(0)),
    "var": lambda rows: rows.var(0, ddof=1),
    "min": lambda rows: rows.min(0),
    "max": lambda rows: rows.max(0),
}
_BESIDE = re.compile(r"(?i)\d\d?(\.\d)?%|Q[1-3]|(1st|3rd) Qu.*|IQR|range|mode|CV|skew.*|kurt.*")
_SUBTOTAL = r"(?i)^\s*(sub.?total\b.*|(.*\s)?((sub.?)?totals?|mean|average)\s*:?\s*)$"
_MOST_SUMMARIES = 20  # rows, below a table
_MOST_SUSPECTS = 100  # in a batch
_ROUNDING = 1e-4  # of a printed total


class _End(NamedTuple):
    """The first or the last row that has numbers."""

    batch: Batch
    start: int  # the rows before the batch
    row: int

    def numbers(self, rows: Spooled) -> np.ndarray:
        """Those of its whole batch."""
        return rows.read(self.start, self.start + len(self.batch.lines)).values


class Totals:
    """Is shown the batches of a text table, and then refuses the lines that are totals."""

    def __init__(self) -> None:
        self._subtotals: list[int] = []
        self._ends: list[_End] = []

    def watch(self, batch: Batch, start: int, values: dict[Any, np.ndarray]) -> None:
        """``values`` are the batch's numbers by column, of which there is at least one."""
        holes = {name: np.isnan(column) for name, column in values.items()}
        rows = np.flatnonzero(~reduce(np.logical_and, holes.values()))
        first, last = (_End(batch, start, int(row)) for row in rows[[0, -1]])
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

    def refuse(self, numbers: Spooled, place: Places) -> None:
        found = set(self._subtotals)
        for end, step in zip(self._ends, (1, -1), strict=False):
            found.update(_summaries(numbers, end, step))
            if _is_total(numbers, end, last=step < 0):
                found.add(int(end.batch.lines[end.row]))
        if lines := sorted(found):
            more = "".join(f" {option('skip_line', line, python=' ')}" for line in lines[1:20])
            raise CovaryError(
                f"{place(lines[0])}: this is a total or summary of other rows, and would count as "
                f"one of them. Delete {'each' if more else 'any'} such row, or "
                f"{passing('skip_line', lines[0])}{more.rstrip()}{' ...' * (len(lines) > 20)}."
            )


def _sum_up_neighbours(block: np.ndarray, suspects: list[int]) -> list[int]:
    """Those that are mostly the sum or the mean of two or more rows just above or just below."""
    others = np.nan_to_num(block)
    needed = np.count_nonzero(others, axis=1) // 2 + 1
    others[suspects] = 0
    with np.errstate(over="ignore", invalid="ignore"):
        return [
            row
            for row in suspects[:_MOST_SUSPECTS]
            if any(
                _adds_up(block[row], (np.cumsum(run, axis=0) / count)[1:], needed[row])
                for run in (others[:row][::-1], others[row + 1 :])
                for count in (1, np.arange(1, len(run) + 1)[:, None])
            )
        ]


def _summaries(numbers: Spooled, end: _End, step: int) -> list[int]:
    """The lines at this end that have no text but the name of a statistic, as Mean and SD.

    Max and SD may also be a person and a state, so such a row must have the statistic's values.
    """
    cells, labels, is_plain = end.batch.cells, dict[int, str](), False
    for row in range(end.row, -1 if step < 0 else cells.height, step)[:_MOST_SUMMARIES]:
        if len(text := _text(cells.row(row, named=True), numbers.names)) != 1:
            break
        [(name, label)] = text.items()
        short = re.sub(r"[.:\s]", "", label.lower())
        is_named = _SUMMARY.fullmatch(label) or _BESIDE.fullmatch(label) or short in _SHORT
        if not is_named or (cells[name].str.strip_chars() == label).sum() > 1:
            break
        labels[row], is_plain = short, is_plain or bool(_SUMMARY.fullmatch(label))
    rows = list(labels)
    if rows and (step > 0 or not is_plain):
        block = end.numbers(numbers)
        others = np.ma.masked_invalid(np.delete(block, rows, axis=0))
        rows = [row for row in rows if _agrees(block[row], labels[row], others)]
    return end.batch.lines[rows].tolist()  # type: ignore[no-any-return]


def _text(cells: dict[str, str | None], numeric: Names) -> dict[str, str]:
    """The cells of a row that are words, or that name a quantile."""
    texts = {name: (cells[name] or "").strip() for name in cells.keys() - set(numeric)}
    return {
        name: text
        for name, text in texts.items()
        if _BESIDE.fullmatch(text) or not (text.lower() in MISSING or re.search(r"\d", text))
    }


def _agrees(row: np.ndarray, label: str, others: Any) -> bool:
    """Whether most of the row is that statistic of the others, to the digits that are printed."""
    if not len(others) or _BESIDE.fullmatch(label):
        return False
    with np.errstate(all="ignore"):
        statistic = np.ma.filled(_SHORT.get(label, lambda rows: rows.mean(0))(others), 0)
    equal = np.isclose(statistic, row, rtol=1e-2, atol=0)
    return bool(2 * equal.sum() > np.count_nonzero(~np.isnan(row)))


@np.errstate(over="ignore", invalid="ignore")
def _is_total(numbers: Spooled, end: _End, last: bool) -> bool:
    """Whether this row is the sum of all others."""
    texts = _text(end.batch.cells.row(end.row, named=True), numbers.names).values()
    is_labelled = any(map(_SUMMARY.fullmatch, texts))
    block = end.numbers(numbers)
    row, rest = block[end.row], np.delete(block, end.row, axis=0)
    # Without a label it takes most columns, and more in a table where chance would do it.
    majority = int(np.count_nonzero(~np.isnan(row))) // 2 + 1
    needed = 1 if is_labelled and last else max(majority, 3 if numbers.count < 10 else 1)
    row = np.where(np.abs(row) > np.fmax.reduce(np.abs(rest), initial=0), row, np.nan)
    if np.count_nonzero(~np.isnan(row)) < needed:
        return False
    return _adds_up(row, numbers.reduce(_column_sums) - row, needed)


@np.errstate(over="ignore", invalid="ignore")
def _column_sums(block: Block) -> np.ndarray:
    return np.nansum(block.values, axis=0)  # type: ignore[no-any-return]


def _called_total(cells: pl.Series) -> list[int]:
    """A label that repeats is a category, as in Male, Female, Total, unless it is "Subtotal"."""
    rows = cells.str.contains("(?i)total|mean|average").arg_true()
    if rows.is_empty():
        return []
    labels = cells.gather(rows)
    stray = labels.is_unique() | labels.str.contains("(?i)sub")
    return rows.filter(stray & labels.str.contains(_SUBTOTAL)).to_list()


def _adds_up(row: np.ndarray, sums: np.ndarray, needed: int) -> bool:
    """Whether any of these sums is the row's number, other than 0, in ``needed`` columns."""
    equal = np.isclose(sums, row, rtol=_ROUNDING, atol=0) & (row != 0)
    return bool((equal.sum(axis=-1) >= needed).any())
