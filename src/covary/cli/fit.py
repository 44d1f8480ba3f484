"""``covary fit``."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from covary.cli.inputs import open_study, protect
from covary.cli.options import By, Fitting, Json, ReadingOptions, Source
from covary.cli.printing import count, note, say, show, show_json
from covary.distributions.summary import rounded
from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.models.model import Model

WIDEST_MATRIX = 10
MOST_CORRELATED = 1000
_TABLES = (".csv", ".tsv", ".parquet", ".xlsx", ".arrow", ".feather", ".jsonl")


def fit(
    source: Source,
    fitting: Fitting,
    reading: ReadingOptions,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="MODEL", help="Save the model as JSON.")
    ] = None,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Fit a Gaussian to a table, holes and all.

    Prints each column's mean, sd and correlations. The other commands take the saved model.

    \b
    Examples:
      covary fit examples/penguins.csv -o model.json
      covary fit examples/penguins.csv --columns bill_length_mm,bill_depth_mm --by species
    """
    from covary.models.groups import save

    protect(output, source)
    if output is not None and output.suffix.lower() in _TABLES:
        raise CovaryError(f"A model is JSON, so {output} is no name for it. End the name in .json.")
    with open_study(source, fitting, reading, by) as study:
        if output is not None:
            save(study.by, study.groups, output)
    if as_json:
        show_json({**study.key(g), **row} for g in study.labelled for row in _records(g.model))
    for i, group in enumerate([] if as_json else study.labelled):
        if i:
            say()
        rows = f"{count(group.model.n, 'row')}, log-likelihood {group.model.loglik:.2f}"
        show(_cells(group.model), study.heading(group, rows))
    if output is not None:
        note(f"Saved the model to {output}.")


def _records(model: "Model") -> Iterator[dict[str, Any]]:
    gaussian = model.gaussian
    # A wide model is a few factors, and its correlations would be far larger than it.
    corr = gaussian.corr if len(model.names) <= MOST_CORRELATED else [()] * len(model.names)
    columns = model.names, model.counts, gaussian.mean, gaussian.sd, corr
    for name, seen, mean, sd, row in zip(*columns, strict=True):
        yield {
            "variable": name,
            "log": name in model.log,
            "seen": int(seen) if seen.is_integer() else seen,
            "mean": mean,
            "sd": sd,
            "corr": dict(zip(model.names, row, strict=False)),
        }


def _cells(model: "Model") -> list[list[str]]:
    """A row for each column, ending in its correlations with those above it."""
    size = len(model.names)
    across = size - 1 if size <= WIDEST_MATRIX else 0
    rows = [["variable", "seen", "mean", "sd", *(f"r({j + 1})" for j in range(across))]]
    for i, record in enumerate(_records(model)):
        name = f"log({record['variable']})" if record["log"] else str(record["variable"])
        corr = [f"{r:z.2f}" if j < i else "" for j, r in enumerate(record["corr"].values())]
        numbers = rounded([record["mean"], record["sd"]], record["sd"])
        label = f"{i + 1} {name}" if across else name
        rows.append([label, f"{record['seen']:,.10g}", *numbers, *corr[:across]])
    return rows
