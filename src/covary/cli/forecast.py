"""``covary forecast``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from covary.cli.inputs import protect
from covary.cli.options import Fitting, Json, Level, Output, ReadingOptions, Saved, Table
from covary.cli.outputs import check_output
from covary.cli.plot import prepare
from covary.cli.printing import count, note, show_json
from covary.cli.study import open_study
from covary.data.files.writer import write_table


def forecast(
    table: Table,
    steps: Annotated[int, Option(metavar="N", min=1, help="How many rows to forecast.")],
    fitting: Fitting,
    reading: ReadingOptions,
    output: Output = None,
    level: Level = 0.95,
    plot: Annotated[
        Path | None, Option(metavar="FIGURE", help="Draw it too, in a .png, .svg or .pdf.")
    ] = None,
    saved: Saved = None,
    as_json: Json = False,
) -> None:
    """Give the rows that follow a table in time order.

    Each has its time, and an estimate and an interval for every column of numbers. Without -o they
    go to standard output.

    \b
    Examples:
      covary forecast examples/co2.csv --steps 52 --plot co2.png
      covary forecast sales.csv --time week --series store --steps 8 -o next.csv
    """
    check_output(output, table, saved)
    protect(output, table)
    if plot is not None:
        protect(plot, table, saved)
        prepare(plot)
    with open_study(table, fitting, reading, None, saved, needs_rows=True, timed=True) as study:
        _, model, rows = study.groups[0]
        future = model.forecast(rows, steps, level)
        if plot is not None:
            from covary import plot as figures

            last = max(6 * steps, 100)
            figures.save(figures.filled(model, rows, steps=steps, last=last, level=level), plot)
    if as_json and output is None:
        show_json(future.iter_rows(named=True))
    else:
        write_table([future], output)
    if output is not None:
        note(f"Forecast {count(len(future), 'row')}, and wrote {output}.")
