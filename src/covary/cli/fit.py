"""``covary fit``."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from covary.cli.inputs import protect
from covary.cli.options import By, Fitting, Json, ReadingOptions, Source
from covary.cli.printing import count, note, say, show, show_json
from covary.cli.study import open_study
from covary.distributions.summary import rounded
from covary.errors import CovaryError
from covary.models.groups import save
from covary.models.model import Model
from covary.names import listing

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
    """Fit a model to a table, which may have missing cells.

    Prints each column's kind, and its mean, sd and correlations or its levels. The other commands
    take the saved model.

    \b
    Examples:
      covary fit examples/penguins.csv -o model.json
      covary fit examples/penguins.csv --columns bill_length_mm,bill_depth_mm --by species
    """
    protect(output, source)
    if output is not None and output.suffix.lower() in _TABLES:
        raise CovaryError(f"A model is JSON, so {output} is no name for it. End the name in .json.")
    with open_study(source, fitting, reading, by, timed=True) as study:
        if output is not None:
            save(study.by, study.groups, output)
    if as_json:
        show_json({**study.key(g), **row} for g in study.labelled for row in _records(g.model))
    for i, group in enumerate([] if as_json else study.labelled):
        if i:
            say()
        _show(group.model, partial(study.heading, group))
    if output is not None:
        note(f"Saved the model to {output}.")


def _show(model: Model, heading: Callable[[str], str]) -> None:
    title = count(model.n, "row")
    if model.mixture is not None:
        title += f", an average of {count(len(model.mixture.ensemble.weights), 'mixture')}"
    elif model.single is not None:
        title += f", log-likelihood {model.loglik:.2f}"
    say(heading(title))
    records = list(_records(model))
    numbers, categories = ([r for r in records if ("levels" in r) == has] for has in (False, True))
    if numbers:
        show(_cells(numbers, with_kinds=model.family != "gaussian"))
    if numbers and categories:
        say()
    if categories:
        rows = (
            [str(r["variable"]), r["kind"], f"{r['seen']:,.10g}", listing(r["levels"], 5)]
            for r in categories
        )
        show([["variable", "kind", "seen", "levels"], *rows])


def _records(model: Model) -> Iterator[dict[str, Any]]:
    """One for each column of numbers, and then one for each category."""
    kinds, counts = model.kinds, dict(zip(model.names, model.counts.tolist(), strict=True))

    def record(name: Hashable, **fields: Any) -> dict[str, Any]:
        seen = int(counts[name]) if counts[name] % 1 == 0 else counts[name]
        start = {"variable": name, "kind": kinds[name], "log": name in model.log, "seen": seen}
        return start | fields

    if model.single is not None:
        gaussian, names = model.gaussian, model.gaussian.names
        # A wide model is a few factors, and its correlations would be far larger than it.
        corr = gaussian.corr if len(names) <= MOST_CORRELATED else [()] * len(names)
        for name, mean, sd, row in zip(names, gaussian.mean, gaussian.sd, corr, strict=True):
            yield record(name, mean=mean, sd=sd, corr=dict(zip(names, row, strict=False)))
    for column in model.schema.columns:
        if column.is_category:
            yield record(column.name, mean=None, sd=None, corr={}, levels=column.levels)


def _cells(records: list[dict[str, Any]], with_kinds: bool) -> list[list[str]]:
    """A row for each column of numbers, ending in its correlations with those above it."""
    across = len(records) - 1 if len(records) <= WIDEST_MATRIX else 0
    header = ["variable", *["kind"] * with_kinds, "seen", "mean", "sd"]
    rows = [[*header, *(f"r({j + 1})" for j in range(across))]]
    for i, record in enumerate(records):
        name = f"log({record['variable']})" if record["log"] else str(record["variable"])
        corr = [
            f"{r:z.2f}" if j < i else ""
            for j, r in enumerate(islice(record["corr"].values(), across))
        ]
        numbers = rounded([record["mean"], record["sd"]], record["sd"])
        label = [f"{i + 1} {name}" if across else name, *[record["kind"]] * with_kinds]
        rows.append([*label, f"{record['seen']:,.10g}", *numbers, *corr])
    return rows
