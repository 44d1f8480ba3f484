"""One pass over a table that finds its columns of numbers, or the cell that spoils one."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from covary.data.files.notation import AMBIGUOUS, OTHER_MARK, Parsed
from covary.data.files.numbers import Numbers
from covary.data.files.patterns import NUMBER, mostly_numbers
from covary.data.files.totals import Totals
from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.data.files.table import Table


@dataclass
class Tally:
    """What one column holds."""

    numbers: int = 0
    odd: int = 0
    words: int = 0  # the odd cells that do not resemble a number
    first_odd: tuple[int, str] = (0, "")  # its line, and the cell

    def add(self, parsed: Parsed, cells: pl.Series, lines: np.ndarray) -> int:
        """Count a batch in, and return how many numbers it has."""
        values, odd, words = parsed
        if len(odd) and not self.odd:
            self.first_odd = int(lines[odd[0]]), str(cells[int(odd[0])]).strip()
        numbers = int(np.count_nonzero(np.isfinite(values)))
        self.numbers += numbers
        self.odd += len(odd)
        self.words += words
        return numbers

    @property
    def mostly_numbers(self) -> bool:
        return mostly_numbers(self.numbers + self.odd, self.words)


def survey(table: "Table", names: Sequence[str], chosen: bool) -> Numbers:
    """Parse these columns. Unless they were ``chosen``, keep those that are mostly numbers.

    That is judged on the whole column, so that no cell, however late, can make it text.
    """
    numbers, totals, tallies = Numbers(), Totals(), {name: Tally() for name in names}
    for batch in table.batches("Reading"):
        kept = {}
        for name, tally in tallies.items():
            cells = batch.cells.get_column(name)
            parsed = table.notations[name].parse(cells)
            if tally.add(parsed, cells, batch.lines):
                kept[name] = parsed.values
        if kept and not table.typed:
            totals.watch(batch, len(numbers.heights), kept)
        numbers.append(batch.cells.height, kept)
        if chosen and any(tally.odd for tally in tallies.values()):
            break
    table.tallies.update(tallies)
    numbers.names = tuple(
        name
        for name, tally in tallies.items()
        if chosen or (tally.mostly_numbers and not table.notations[name].label)
    )
    if spoilt := [name for name in numbers.names if tallies[name].odd]:
        raise _odd_cell(table, {name: tallies[name] for name in spoilt})
    if numbers.names and (lines := totals.lines(numbers)):
        skips = " ".join(f"--skip-line {line}" for line in lines[:20]) + " ..." * (len(lines) > 20)
        raise CovaryError(
            f"{table.place(lines[0])}: this is a total of other rows, and would count as one of "
            f"them. Delete {'each' if len(lines) > 1 else 'the'} total, or pass {skips}."
        )
    return numbers


def _odd_cell(table: "Table", spoilt: dict[str, Tally]) -> CovaryError:
    name, tally = min(spoilt.items(), key=lambda pair: pair[1].first_odd[0])
    line, cell = tally.first_odd
    shown = cell if len(cell) <= 60 else cell[:57] + "..."
    together = sum(other.first_odd[0] == line for other in spoilt.values()) > 1
    more = f", and {tally.odd - 1:,} more are not numbers" if tally.odd > 1 else ""
    way_out = f"Correct it, or pass --missing {shlex.quote(shown)}"
    if not tally.mostly_numbers:
        return CovaryError(
            f"{table.place(line)}: column {name!r} must hold numbers, but this cell is {shown!r}"
            f"{more}. Choose another column, or pass --missing for text that marks a hole."
        )
    if re.fullmatch(rf"\D*{NUMBER}\D*", shown) and _has_doubtful_mark(table, name, shown):
        more = ", which can be read in two ways" if AMBIGUOUS.fullmatch(shown) else ""
        way_out = "Pass --decimal . if a thousand and a half is 1,000.5, or --decimal , if 1.000,5"
    elif tally.odd > 1:
        way_out += f", or leave the column out with --ignore {shlex.quote(name)}"
    elif not table.typed and together:
        way_out += f". If the line holds units or remarks, pass --skip-line {line}"
        way_out += f"; if the names, --header-line {line}" * int(line == table.first.lines[0])
    return CovaryError(
        f"{table.place(line)}: column {name!r} holds numbers, but this cell is {shown!r}{more}. "
        f"{way_out}."
    )


def _has_doubtful_mark(table: "Table", name: str, cell: str) -> bool:
    other = OTHER_MARK[table.notations[name].decimal]
    return table.reading.decimal is None and bool(re.search(rf"\d[{other} ]\d", cell))
