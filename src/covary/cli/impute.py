"""``covary impute``."""

from typing import Annotated

from typer import Option

from covary.cli.options import By, Fitting, Json, Output, ReadingOptions, Saved, Table, share
from covary.cli.outputs import check_output, deliver
from covary.cli.printing import count, note, show_json
from covary.cli.study import open_study
from covary.errors import CovaryError
from covary.models.rowwise import drawing, filling


def impute(
    table: Table,
    fitting: Fitting,
    reading: ReadingOptions,
    output: Output = None,
    level: Annotated[
        float | None, share("--level", "P", "Add COLUMN_low and COLUMN_high at this level.", 0.95)
    ] = None,
    draws: Annotated[
        int | None,
        Option(metavar="M", min=1, max=10_000, help="Stack M tables, each filled at random."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="The seed for --draws.")] = 0,
    saved: Saved = None,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Fill each missing cell from the rest of its row.

    Nearby rows count too, if they are in time order. Every other cell comes back as it was.
    Without -o the table goes to standard output.

    \b
    Examples:
      covary impute examples/penguins.csv -o filled.csv
      covary impute examples/penguins.csv --by species --level 0.95 -o filled.parquet
      covary impute new.csv --model model.json --draws 20 -o draws.csv
    """
    if level is not None and draws is not None:
        raise CovaryError("Pass --level or --draws, not both: draws have no intervals.")
    check_output(output, table, saved)
    with open_study(table, fitting, reading, by, saved, needs_rows=True, timed=True) as study:
        models = study.rows.schema, study.by, study.groups
        works = [filling(*models, level)] if draws is None else drawing(*models, draws, seed)
        deliver(study, works, output, as_json, copies=draws or 1)
    decoders = study.rows.choice.decoders
    holes = {name: each.holes for name, each in decoders.items() if each.holes and name != study.by}
    if as_json and output is not None:
        show_json({"variable": name, "filled": holes.get(name, 0)} for name in study.names)
    filled = f"Filled {count(sum(holes.values()), 'cell')} in {count(len(holes), 'column')}"
    times = "" if draws is None else f", {count(draws, 'time')}"
    filled = filled if holes else "Found no hole to fill"
    note(filled + times + ("." if output is None else f", and wrote {output}."))
