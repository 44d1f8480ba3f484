"""``covary outliers``."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import numpy as np

from covary.cli.options import By, Fitting, Json, Output, ReadingOptions, Saved, Table, share
from covary.cli.outputs import check_output, deliver, is_folder
from covary.cli.printing import count, note, say, show, show_json
from covary.cli.study import Study, open_study
from covary.data.exporting import Done, patched
from covary.models.rowwise import scoring

MOST_LISTED = 100


def outliers(
    table: Table,
    fitting: Fitting,
    reading: ReadingOptions,
    output: Output = None,
    false_discovery_rate: Annotated[
        float,
        share("--false-discovery-rate", "SHARE", "The share of flags that may be false.", 0.01),
    ] = 0.01,
    saved: Saved = None,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Find the rows that do not fit, and the column to blame.

    Lists the flagged rows. -o and --json give every row, with distance, p_value, outlier, column
    and expected. The fit is robust unless you pass --no-robust, since outliers mask each other.

    \b
    Examples:
      covary outliers examples/penguins.csv --by species --ignore year
      covary outliers new.csv --model model.json -o scored.csv
    """
    check_output(output, table, saved)
    with open_study(
        table, fitting, reading, by, saved, needs_rows=True, robust=True, timed=True
    ) as study:
        rows = study.rows
        fitted = True if saved is None else None
        work, notes = scoring(rows.schema, study.by, study.groups, fitted, false_discovery_rate)
        flags = _Flags(study)
        if output is None and not as_json:
            for _ in flags.watch(patched(rows, work, "text")):
                pass
        else:
            deliver(study, [work], output, as_json, flags.watch)
    if is_folder(study, output):
        note("Flagged rows are not listed for a folder: see the column 'outlier'.")
    elif not as_json:
        flags.show()
    elif output is not None:
        show_json(flags.worst)
    for group in study.labelled:
        study.note(group, notes[group.label])
    if output is not None:
        note(f"Wrote every row, with its scores, to {output}.")


class _Flags:
    """Counts the flagged rows as they pass, and keeps the farthest."""

    def __init__(self, study: Study) -> None:
        table, self._schema = study.rows.table, study.rows.schema
        self._unit, self._rows, self._flagged = table.place.unit, 0, 0
        # A row is known by its group, or else by a first column that was not fitted: a date, an id.
        first = table.columns[0]
        self._label = study.by or (None if first in study.names else first)
        self._key = "label" if study.by is None else "group"
        self.worst: list[dict[str, Any]] = []

    def watch(self, batches: Iterable[Done]) -> Iterator[Done]:
        for done in batches:
            distance, p_value, outlier, column, expected = done.added.values()
            rows = np.flatnonzero(outlier)
            self._rows, self._flagged = self._rows + len(outlier), self._flagged + len(rows)
            for row in rows[np.argsort(-distance[rows], kind="stable")[:MOST_LISTED]].tolist():
                label = {self._key: done.batch.cells[row, self._label]} if self._label else {}
                blamed = self._schema.columns[column[row]]
                record = {
                    self._unit: done.batch.lines[row],
                    **label,
                    "distance": distance[row],
                    "p_value": p_value[row],
                    "column": blamed.name,
                    "value": done.values[blamed.name].values[row],
                    "expected": expected[row],
                }
                if blamed.levels:
                    record["value"] = str(blamed.levels[int(record["value"])])
                self.worst.append(record)
            self.worst = sorted(self.worst, key=lambda record: -record["distance"])[:MOST_LISTED]
            yield done

    def show(self) -> None:
        rows = count(self._rows, "row")
        if not self.worst:
            return say(f"No outliers among {rows}.")
        formats = {"distance": ".1f", "p_value": ".2g", "value": ".10g", "expected": ".5g"}
        cells = [
            [_text(item, formats.get(key, "")) for key, item in record.items()]
            for record in self.worst
        ]
        shown = f"; these are the farthest {MOST_LISTED}" if self._flagged > MOST_LISTED else ""
        header = [self._label or key if key == self._key else key for key in self.worst[0]]
        return show([header, *cells], f"{count(self._flagged, 'outlier')} among {rows}{shown}")


def _text(item: Any, number_format: str) -> str:
    if isinstance(item, float):
        return "" if np.isnan(item) else format(item, number_format)
    return "" if item is None else str(item)
