"""From a table and the options to models, each with its rows."""

from collections.abc import Hashable, Sequence
from typing import Any

from covary.cli.inputs import listed
from covary.cli.options import Fitting
from covary.data.files.progress import report
from covary.data.files.spelling import require_name
from covary.data.files.table import Table
from covary.data.request import Request
from covary.data.rows import Rows
from covary.data.schema import Column, merged
from covary.data.selection import present_columns
from covary.data.streaming import Streamed, open_stream
from covary.errors import CovaryError
from covary.models.fitting import fit
from covary.models.groups import Group, naming
from covary.models.time_series.keys import Keys


def fit_groups(
    table: Table, fitting: Fitting, by: str | None, robust: bool, timed: bool
) -> tuple[list[Group], Streamed]:
    """A model for each group, and the table in the columns of those models."""
    columns = None if fitting.columns is None else listed(fitting.columns, table.columns)
    shrink, family = _shrink(fitting.shrink), fitting.family.lower()
    if family not in ("auto", "gaussian"):
        raise CovaryError(f"--family is {family!r}, but must be auto or gaussian.")
    kinds, ignore = read_kinds(fitting.kinds, table), listed(fitting.ignore, table.columns)
    keys = _keys(table, fitting, by, timed and family == "auto", ignore)
    ignore += map(str, keys.names if keys else ())
    request = Request(columns, fitting.weights, family == shrink == "auto", kinds, ignore, by)
    stream, split = _open(table, request, fitting)
    options: dict[str, Any] = {
        "log": [require_name(n, stream.names, "column") for n in listed(fitting.log, stream.names)],
        "weights": fitting.weights,
        "shrink": shrink,
        "robust": robust if fitting.robust is None else fitting.robust,
        "family": family,
        "kinds": {name: kinds[name] for name in kinds if name in stream.names and name != by},
        "time": keys and (keys.time if keys.asked else "auto"),
        "series": keys and keys.series,
    }
    groups: list[Group] = []
    for label, rows in split.items():
        report("Fitting", None if by is None else len(groups) / len(split))
        with naming(by, label):
            groups.append(Group(label, fit(rows, **options), rows))
    return groups, stream.narrowed({by, *(name for group in groups for name in group.model.names)})


def attach(
    table: Table, fitting: Fitting, by: str | None, saved: Sequence[Group]
) -> tuple[list[Group], Streamed]:
    """As ``fit_groups``, with models that were saved."""
    schema = merged([group.model.schema for group in saved])
    schema = present_columns(schema, lambda name: table.find(str(name)))
    kinds = read_kinds(fitting.kinds, table)
    request = Request(schema.names, None, schema.bounds, kinds, by=by, known=schema.columns)
    stream, split = _open(table, request, fitting)
    models = {group.label: group.model for group in saved}
    labels, groups = Column(by, tuple(filter(None, models))), []
    for label, rows in split.items():
        code = None if label is None else labels.code(label)
        if (model := models.get(label if code is None else (labels.levels or ())[code])) is None:
            raise CovaryError(
                f"{table.name} has rows where {by} is {repr(label) if label else 'missing'}, for "
                "which there is no model. Correct them, or fit a table that has such rows."
            )
        names = [table.find(str(name)) or name for name in model.names]
        groups.append(Group(label, model.renamed(names), rows))
    return groups, stream


def read_kinds(options: Sequence[str] | None, table: Table) -> dict[Hashable, str]:
    kinds: dict[Hashable, str] = {}
    for typed in options or ():
        for pair in [typed] if typed.count("=") == 1 else typed.split(","):
            name, equals, kind = pair.rpartition("=")
            if not equals:
                raise CovaryError(f"--kinds {pair}: write COLUMN=KIND, as in zip=category.")
            kinds[table.column(name)] = kind.strip().lower()
    return kinds


def _keys(
    table: Table, fitting: Fitting, by: str | None, search: bool, ignore: list[str]
) -> Keys | None:
    word = None if table.find(fitting.time) else fitting.time.lower()
    time = word if word == "auto" else None if word == "none" else table.column(fitting.time)
    series = fitting.series and table.column(fitting.series)
    keys = Keys.choose(table, time, series, fitting.weights is not None, search and by is None)
    if keys and by is not None:
        raise CovaryError(f"--by does not keep rows in time order. Use --series {by} in its place.")
    return (
        keys if keys and (keys.asked or all(table.find(n) != keys.time for n in ignore)) else None
    )


def _open(
    table: Table, request: Request, fitting: Fitting
) -> tuple[Streamed, dict[str | None, Rows]]:
    """The table in this process, and the rows of each group."""
    if fitting.scheduler is not None:
        from covary.data.partitions import open_files

        rows = open_files(table, request)
        return Streamed(table, rows.choice, rows.count), {None: rows}
    stream = open_stream(table, request)
    if request.by is not None and not stream.schema.columns[-1].levels:
        raise CovaryError(f"Column {request.by!r} is empty, so it makes no groups for --by.")
    return stream, {None: stream} if request.by is None else stream.spooled.split()


def _shrink(typed: str) -> float | str:
    try:
        return float(typed)
    except ValueError:
        return typed.lower()
