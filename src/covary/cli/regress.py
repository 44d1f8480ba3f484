"""``covary regress``."""

from typing import Annotated

from typer import Argument

from covary.cli.inputs import listed
from covary.cli.options import Json, Level, ReadingOptions, Table, option
from covary.cli.printing import count, note, show, show_json
from covary.cli.tables import read_kinds
from covary.data.files.table import open_table
from covary.data.request import Request
from covary.data.streaming import open_stream
from covary.regression import fitting


def regress(
    table: Table,
    target: Annotated[str, Argument(metavar="TARGET", help="The column to explain.")],
    reading: ReadingOptions,
    columns: Annotated[
        list[str] | None, option("A,B", "Use these predictors, and not all the other columns.")
    ] = None,
    ignore: Annotated[list[str] | None, option("A,B", "Leave these columns out.")] = None,
    kinds: Annotated[
        list[str] | None, option("A=category", "Give each value of this column its own weight.")
    ] = None,
    level: Level = 0.95,
    as_json: Json = False,
) -> None:
    """Explain one column by the others, with a linear regression.

    Each level of a category is compared with its first. Holes in the predictors are imputed many
    times, and the intervals include that.

    \b
    Examples:
      covary regress examples/penguins.csv body_mass_g
      covary regress examples/penguins.csv body_mass_g --columns flipper_length_mm,sex --json
    """
    file = open_table(table, reading)
    target = file.column(target)
    named = None if columns is None else [*listed(columns, file.columns), target]
    left_out = [name for name in listed(ignore, file.columns) if name != target]
    request = Request(named, None, True, read_kinds(kinds, file), left_out)
    fit = fitting.regress(open_stream(file, request), target)
    for text in fit.notes:
        note(text)
    summary, p_values = fit.summary(level), fit.weights.p_value
    if as_json:
        whole = {"r_squared": fit.r_squared, "noise_sd": fit.noise_sd, "rows": fit.n}
        pairs = zip(summary, p_values, strict=True)
        return show_json({**row, "p_value": p, **whole} for row, p in pairs)
    tests = ["p-value", *("<1e-300" if p < 1e-300 else f"{p:.2g}" for p in p_values)]
    cells = [[*row, test] for row, test in zip(summary.cells(len(summary)), tests, strict=True)]
    title = f"{target}, from {count(fit.n, 'row')}: R² {fit.r_squared:.3f}"
    return show(cells, f"{title}, noise sd {fit.noise_sd:.4g}")
