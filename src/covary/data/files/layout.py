"""Where a table starts among the first rows of a file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from covary.data.notation import MISSING, NUMBER
from covary.data.refusals import passing
from covary.errors import CovaryError, option

HEAD_ROWS, FEWEST_ROWS = 200, 30  # in which a header is sought; the second if they are long
_HEAD_CELLS = 20_000  # which are enough to show the header of a wide table
MOST_COLUMNS = 50_100  # what can be fitted, and some more
_NUMBER = re.compile(rf"[-+−]?{NUMBER}([eE][-+]?\d+)?")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Header(NamedTuple):
    names: list[str]
    start: int  # the first line that may hold data
    notes: list[str]


def find_header(name: str, head: Sequence[Row], header_line: int | None) -> Header:
    """The header among these rows: the one on ``header_line``, or else the likeliest."""
    rows = [row for row in head if any(map(str.strip, row.cells))]
    if not rows:
        raise CovaryError(f"{name} is empty. It needs a line of column names, and rows of numbers.")
    if header_line == 0:
        return Header([""] * len(rows[0].cells), 1, [])
    if header_line is None:
        at = _likeliest_header(rows)
        _refuse_data_as_header(name, rows[at], rows[at + 1 :])
    elif header_line in (lines := [row.line for row in rows]):
        at = lines.index(header_line)
    else:
        raise CovaryError(
            f"{name} has no names on line {header_line}. Correct {option('header_line')}."
        )
    line, cells = rows[at]
    start = next((row.line for row in head if row.line > line), line + 1)
    return Header(cells, start, [f"Skipped what is above the header on line {line}."] * (at > 0))


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. Ties go to the widest."""
    counts = Counter(len(row.cells) for row in rows if row.cells)
    return max(counts.items(), key=lambda pair: pair[::-1], default=(0, 0))


def named_twice(file: str, name: str) -> CovaryError:
    return CovaryError(
        f"{file} has two columns named {name!r}. Rename one, leave them out with "
        f"{option('ignore', name, python='columns=')}, or if the names are on another line, "
        f"{passing('header_line', 'N')}."
    )


def column_names(file: str, header: Sequence[str], typed: bool) -> tuple[str, ...]:
    """A distinct name for each column. Unless it is ``typed``, a name loses its padding."""
    if len(header) > MOST_COLUMNS:
        raise CovaryError(
            f"{file} has {len(header):,} columns, and covary reads up to {MOST_COLUMNS:,}. "
            "Each variable is a column and each observation a row."
        )
    names, seen = [], Counter[str]()
    for i, cell in enumerate(header):
        name = cell if typed else cell.strip() or f"column_{i + 1}"
        name = name if typed or i else re.sub(r"^# +(?!of )", "", name)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    if len(set(names)) < len(names):
        raise named_twice(file, Counter(names).most_common(1)[0][0])
    if patterns := [column for column in names if re.fullmatch(r"(?s)\^.*\$", column)]:
        raise CovaryError(
            f"{file} has a column named {patterns[0]!r}, which Polars takes for a pattern. "
            "Rename it."
        )
    return tuple(names)


def _likeliest_header(rows: Sequence[Row]) -> int:
    """The fullest row above the first row of data. Titles and group names fill fewer cells."""
    width, _ = usual_width(rows)
    rows = rows[: max(_HEAD_CELLS // width, FEWEST_ROWS)]
    # The first cell counts even if it is empty, as it is above an index.
    filled = [1 + sum(c.strip().lower() not in MISSING for c in r.cells[1:width]) for r in rows]
    least = max(filled) / 2
    wide = [i for i, row in enumerate(rows) if filled[i] > least and not _is_remark(row, width)]
    data = next((i for i in wide if any(map(is_number, rows[i].cells))), None)
    if data is None:
        return wide[0] if wide else 0
    above = [i for i in wide if i < data]
    # A row like the data, but with a label in its first cell, is a header such as "land,2019,2020".
    if not above:
        labelled = (i for i in range(data) if len(rows[i].cells) >= width > 1 and filled[i] > 1)
        return next(labelled, data)
    # An empty line sets a preamble apart.
    first = max(i for i in above if i == above[0] or rows[i].line > rows[i - 1].line + 1)
    # Of comments, the last is the header, as NumPy writes it.
    return max(
        (i for i in above if i >= first), key=lambda i: (filled[i], i * _is_comment(rows[i]))
    )


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#")


def _is_remark(row: Row, width: int) -> bool:
    return row.cells[0].startswith(("# ", "sep=")) and len(row.cells) != width


def _refuse_data_as_header(name: str, header: Row, body: Sequence[Row]) -> None:
    """Refuse a header that has a number wherever the rows below have, unless they count up."""
    below = zip_longest(*(row.cells for row in body[:20]), fillvalue="")
    pairs = zip(header.cells, below, strict=False)
    cells = [cell.strip() for cell, column in pairs if any(map(is_number, column))]
    numbers = [cell for cell in cells if cell.lower() not in MISSING]
    if not numbers or not all(map(is_number, numbers)):
        return
    if all(cell.isdecimal() and len(cell) < 9 for cell in numbers):
        steps = {int(b) - int(a) for a, b in pairwise(numbers)}
        if steps == {1} or numbers == ["0"] or (len(numbers) > 2 and len(steps) == 1 <= min(steps)):
            return
    raise CovaryError(
        f"{name}, line {header.line}: there are numbers, such as {numbers[0]}, where column names "
        f"belong. If there is no header, {passing('header_line', 0)}; if these are the names, "
        f"{passing('header_line', header.line)}."
    )


def is_number(cell: str) -> bool:
    return len(cell) < 64 and _NUMBER.fullmatch(cell.strip()) is not None
