"""Joint tables as text."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from covary.distributions.joint_table.outcomes import Outcomes
from covary.distributions.summary import text_table

MOST_ROWS, MOST_COLUMNS = 24, 12


def with_margins(outcomes: Outcomes, cells: np.ndarray) -> str:
    """The last variable across, the others down, and the totals of both."""
    if not outcomes:
        return "JointTable of no variables"
    *down, across = outcomes.values()
    *row_names, column_name = map(str, outcomes)
    cells, more = cells.reshape(-1, len(across)), ["..."] * (len(across) > MOST_COLUMNS)

    def line(label: str, row: np.ndarray) -> list[str]:
        return [label, *_figures(row[:MOST_COLUMNS]), *more, *_figures([row.sum()])]

    corner = f"{', '.join(row_names)} \\ {column_name}" if down else column_name
    rows = [[corner, *map(str, across[:MOST_COLUMNS]), *more, "total"]]
    if down:
        labels = (", ".join(map(str, cell)) for cell in itertools.product(*down))
        rows += map(line, labels, cells[:MOST_ROWS])
        rows += [["..."] * len(rows[0])] * (len(cells) > MOST_ROWS)
    return text_table([*rows, line("total" if down else "probability", cells.sum(axis=0))])


def by_outcome(outcomes: Outcomes, columns: Mapping[str, np.ndarray]) -> str:
    """A row for each combination of outcomes."""
    rows = [[*map(str, outcomes), *columns]]
    for i, cell in enumerate(itertools.product(*outcomes.values())):
        if i == MOST_ROWS:
            return text_table([*rows, ["..."] * len(rows[0])])
        rows.append([*map(str, cell), *_figures(column.flat[i] for column in columns.values())])
    return text_table(rows)


def _figures(numbers: Iterable[float]) -> list[str]:
    return [f"{number:z.4g}" for number in numbers]
