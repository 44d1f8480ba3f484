"""Which columns of a table are measurements."""

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from covary.data import frames, labelled
from covary.data.files.patterns import MISSING, NEAR_NUMBER, ORDINAL, mostly_numbers
from covary.data.source import InMemory, as_table
from covary.errors import CovaryError
from covary.names import Names, as_list, as_names, is_label, listing, locate, unknown

MOST_COLUMNS = 5000

# A name alone never gets a column skipped, and neither do values alone: doses run 1, 2, 3 too.
_IDENTIFIER = re.compile(r"(?:.*[ _.])?id|id[ _.].*")  # with any whole numbers
_INDEX = re.compile(  # with distinct ones, as when a filtered table is saved with its index
    r"|#|unnamed: \d+|\.\.\.\d+|idx|index|level_\d+|seqn?|__index_level_\d+__"
    r"|row[ _.]?(?:names?|no|nr|num|number|index|idx|id)?|date"
)
_COUNTER = re.compile(  # with consecutive ones
    r"(?:.*[ _.])?(?:no\.?|nr|num|number|counter|index|idx|key|serial)|[in]|obs|observation|case"
    r"|rec|record|line|sample|subject|participant|patient|respondent|entry|item|column_?0"
)


def in_memory(table: Any, columns: Any, weights: Any) -> InMemory:
    """The measurements of a matrix or a frame, as a source of rows."""
    table = as_table(table)
    names, notes = choose(
        table, columns, [weights] if weights is not None and is_label(weights) else []
    )
    check_width(names, notes)
    return InMemory(table, names, weights, notes)


def check_width(names: Names, notes: Iterable[str]) -> None:
    """Refuse too few columns or too many, before anything of their number squared is allocated."""
    if not names:
        raise CovaryError(" ".join(["The table has no columns of numbers to fit.", *notes]))
    if len(names) > MOST_COLUMNS:
        raise CovaryError(
            f"The table has {len(names):,} columns of numbers, but at most {MOST_COLUMNS:,} can be "
            "fitted. Choose some with columns= (--columns). If these are rows, transpose the table."
        )


def choose(
    table: Any, columns: Any = None, exclude: Iterable[Hashable] = ()
) -> tuple[Names, list[str]]:
    """The columns to fit, and notes on those left out: ``columns``, or else every measurement."""
    labels = frames.column_names(table)
    if columns is not None:
        return _named(table, labels, as_list(columns)), []
    excluded = set(locate(labels, list(exclude), "column"))
    names = [name for i, name in enumerate(labels) if i not in excluded]
    if not frames.is_frame(table):
        return tuple(names), []
    frame = frames.wrap(table)
    kinds = frame.schema
    doubtful = (name for name in names if not kinds[name].is_float() or _may_count(name))
    series = {name: frame.get_column(name) for name in doubtful}
    reasons = {name: _reason_to_skip(series[name], name) for name in series}
    notes = [
        f"Skipped {reason}: {listing(name for name in reasons if reasons[name] == reason)}."
        for reason in dict.fromkeys(filter(None, reasons.values()))
    ]
    kept = tuple(name for name in names if not reasons.get(name))
    if counting := [name for name in kept if name in series and _counts_rows(series[name])]:
        notes.append(
            f"Kept {listing(counting)}, though it counts the rows. If it is not a measurement, "
            "choose the others with columns=."
        )
    return kept, notes


def _counts_rows(series: Any) -> bool:
    if len(series) < 20 or not series.dtype.is_integer():
        return False
    head = np.asarray(series.head(1000).to_numpy(), float)
    return head[0] in (0, 1) and bool((np.diff(head) == 1).all())


def _named(table: Any, labels: Names, columns: list[Any]) -> Names:
    if not frames.is_frame(table) and all(isinstance(name, str) for name in columns):
        frames.match(table, columns)  # these give the columns of a matrix their names
        return as_names(columns, "columns")
    if lacking := [name for name in columns if isinstance(name, str) and name not in labels]:
        raise unknown(lacking[0], labels, "column")
    return tuple(labels[i] for i in labelled.locate_once(labels, columns))


def _reason_to_skip(series: Any, name: Hashable) -> str | None:
    import narwhals as nw

    kind = series.dtype
    if kind.is_numeric():
        return "as a row counter or identifier" if is_counter(name, series) else None
    if kind == nw.Boolean:
        return "as true or false"
    if kind.is_temporal():
        return "as dates or times"
    if kind in (nw.Categorical, nw.Enum) or _has_identifier_name(name):
        return "as text"
    return None if _is_mostly_numbers(series) else "as text"


def _has_identifier_name(name: Hashable) -> bool:
    words = re.sub(r"(?<=[a-z])(?=I[Dd]$)", "_", str(name).strip())  # PassengerId
    return bool(_IDENTIFIER.fullmatch(words.casefold()))


def _may_count(name: Hashable) -> bool:
    word = str(name).strip().casefold()
    numbers = name == "X" or _INDEX.fullmatch(word) or _COUNTER.fullmatch(word)
    return bool(numbers) or _has_identifier_name(name)


def is_counter(name: Hashable, series: Any) -> bool:
    """Whether both the name and the numbers of a column say that it only labels the rows."""
    if not _may_count(name):
        return False
    word = str(name).strip().casefold()
    identifies, indexes = _has_identifier_name(name), bool(_INDEX.fullmatch(word))
    head = np.asarray(series.head(100_000).drop_nulls().to_numpy(), float)
    head = head[~np.isnan(head)]
    if len(head) < 2 or not (np.isfinite(head) & (head == np.floor(head))).all():
        return False
    steps = np.diff(np.sort(head))
    if word == "index" and head.min() > 1:  # perhaps of prices
        indexes = False
    return identifies or bool((steps >= 1).all() if indexes else (steps == 1).all())


def _is_mostly_numbers(series: Any) -> bool:
    """Whether text is meant as numbers, so that a cell that is not one must be reported."""
    present = series.drop_nulls()
    cells = [str(cell).strip() for cell in present.gather_every(len(present) // 200 + 1).to_list()]
    cells = [cell for cell in cells if cell.lower() not in MISSING]
    if any(re.fullmatch(r"0\d+", cell) for cell in cells):  # a code, such as 007
        return False
    words = sum(not re.match(NEAR_NUMBER, cell) or bool(re.search(ORDINAL, cell)) for cell in cells)
    return not cells or mostly_numbers(len(cells), words)
