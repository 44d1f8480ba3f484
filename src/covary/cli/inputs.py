"""From what was typed to models and their rows."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from covary.cli.options import Fitting
from covary.cli.printing import note
from covary.cli.study import Study
from covary.data.files.options import Reading
from covary.data.files.origin import Origin
from covary.data.files.progress import report
from covary.data.files.spelling import find_name, require_name
from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.data.files.table import Table
    from covary.data.request import Request
    from covary.data.rows import Rows
    from covary.data.streaming import Streamed
    from covary.models.time_series.keys import Keys


@contextmanager
def open_study(
    source: str | Origin,
    fitting: Fitting,
    reading: Reading,
    by: str | None = None,
    saved: str | None = None,
    *,
    needs_rows: bool = False,
    robust: bool = False,
    timed: bool = False,
) -> Iterator[Study]:
    """Load the models in ``source``, or those ``saved`` for its rows, or else fit its rows.

    A command is ``timed`` if the order of the rows matters to it, so that dates are looked for.
    """
    origin = source if isinstance(source, Origin) else Origin(source)
    if origin.holds_json and not needs_rows:
        yield _with_notes(_load(origin, fitting, by))
        return
    from covary.data.files.table import open_table

    table, address = open_table(origin, reading), fitting.scheduler
    # Beside a saved model, --kinds still says that a column's nines are measurements.
    models = None if saved is None else _load(Origin(saved), replace(fitting, kinds=None), by)
    if address is not None:
        from covary.data.partitions import connect

        if by or (models and models.by):
            raise CovaryError("--by does not run on a cluster. Leave out --scheduler.")
    with nullcontext() if address is None else connect(address):
        if models is None:
            yield _with_notes(_fit(table, fitting, by, robust, timed))
        else:
            yield _with_notes(
                _attach(table, models, read_kinds(fitting.kinds, table), address is not None)
            )


def protect(output: str | os.PathLike[str] | None, *inputs: str | os.PathLike[str] | None) -> None:
    """Refuse an output that would replace one of these inputs."""
    if output is not None and os.path.exists(output):
        for path in filter(None, inputs):
            if os.path.exists(path) and os.path.samefile(path, output):
                raise CovaryError(
                    f"-o names the input {path}, which would be lost. Choose another."
                )


def _load(origin: Origin, fitting: Fitting, by: str | None) -> Study:
    from covary.models import groups

    given = [name for name, value in vars(fitting).items() if value != getattr(Fitting, name)]
    if options := [name for name in given if name != "scheduler"] + ["by"] * (by is not None):
        raise CovaryError(
            f"{origin.name} is already fitted, so --{options[0]} cannot apply. "
            "Give it to 'covary fit', or use the table in place of the model."
        )
    return Study(*groups.load(origin.path, origin.name))


def _fit(table: "Table", fitting: Fitting, by: str | None, robust: bool, timed: bool) -> Study:
    from covary.data.request import Request
    from covary.models.fitting import fit
    from covary.models.groups import Group, naming

    by, on_cluster = None if by is None else table.column(by), fitting.scheduler is not None
    columns = None if fitting.columns is None else listed(fitting.columns, table.columns)
    shrink, family = _shrink(fitting.shrink), fitting.family.lower()
    kinds = read_kinds(fitting.kinds, table)
    if family not in ("auto", "gaussian"):
        raise CovaryError(f"--family is {family!r}, but must be auto or gaussian.")
    categories, ignore = family == shrink == "auto", listed(fitting.ignore, table.columns)
    keys = _keys(table, fitting, by, timed and family == "auto", ignore)
    time = keys and (keys.time if keys.asked else "auto")
    ignore += map(str, keys.names if keys else ())
    request = Request(columns, fitting.weights, categories, kinds, ignore, by)
    stream, split = _open(table, request, on_cluster)
    kinds = {name: kind for name, kind in kinds.items() if name in stream.names and name != by}
    log = [require_name(name, stream.names, "column") for name in listed(fitting.log, stream.names)]
    robust, groups = robust if fitting.robust is None else fitting.robust, list[Group]()
    options: Any = {"family": family, "kinds": kinds, "time": time, "series": keys and keys.series}
    for label, rows in split.items():
        report("Fitting", None if by is None else len(groups) / len(split))
        with naming(by, label):
            model = fit(rows, None, log, fitting.weights, shrink=shrink, robust=robust, **options)
        groups.append(Group(label, model, rows))
    study = Study(by, groups, on_cluster=on_cluster)
    return replace(study, stream=stream.narrowed({*study.names, by}))


def _keys(
    table: "Table", fitting: Fitting, by: str | None, search: bool, ignore: list[str]
) -> "Keys | None":
    from covary.models.time_series.keys import Keys

    word = None if table.find(fitting.time) else fitting.time.lower()
    time = word if word == "auto" else None if word == "none" else table.column(fitting.time)
    series = fitting.series and table.column(fitting.series)
    keys = Keys.choose(table, time, series, fitting.weights is not None, search and by is None)
    if keys and by is not None:
        raise CovaryError(f"--by does not keep rows in time order. Use --series {by} in its place.")
    return (
        keys if keys and (keys.asked or all(table.find(n) != keys.time for n in ignore)) else None
    )


def _attach(table: "Table", saved: Study, kinds: dict[Hashable, str], on_cluster: bool) -> Study:
    """Saved models, each with its rows of this table."""
    from covary.data.request import Request
    from covary.data.schema import Column
    from covary.data.selection import present_columns
    from covary.models.groups import Group

    schema = present_columns(saved.schema, lambda name: table.find(str(name)))
    by = None if saved.by is None else table.column(saved.by)
    request = Request(schema.names, None, schema.bounds, kinds, by=by, known=schema.columns)
    stream, split = _open(table, request, on_cluster)
    models = {group.label: group.model for group in saved.groups}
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
    return Study(by, groups, stream, on_cluster)


def _open(
    table: "Table", request: "Request", on_cluster: bool
) -> "tuple[Streamed, dict[str | None, Rows]]":
    """The table in this process, and the rows of each group."""
    from covary.data.streaming import Streamed, open_stream

    if on_cluster:
        from covary.data.partitions import open_files

        rows = open_files(table, request)
        return Streamed(table, rows.choice, rows.count), {None: rows}
    stream = open_stream(table, request)
    if request.by is not None and not stream.schema.columns[-1].levels:
        raise CovaryError(f"Column {request.by!r} is empty, so it makes no groups for --by.")
    return stream, {None: stream} if request.by is None else stream.spooled.split()


def _with_notes(study: Study) -> Study:
    shared = study.stream.schema.notes if study.stream else ()
    for text in shared:
        note(text)
    for group in study.labelled:
        study.note(group, [text for text in group.model.notes if text not in shared])
    if len(study.labelled) < len(study.groups):
        note(
            f"Rows with no {study.by} are in no group. To fill or score them, all rows are fitted."
        )
    return study


def listed(typed: Sequence[str] | None, names: Sequence[Hashable]) -> list[str]:
    """Names given one by one or between commas. One with a comma in it stays whole."""
    parts = ([item] if find_name(item, names) else item.split(",") for item in typed or ())
    return [name.strip() for part in parts for name in part if name.strip()]


def read_kinds(options: Sequence[str] | None, table: "Table") -> dict[Hashable, str]:
    kinds: dict[Hashable, str] = {}
    for typed in options or ():
        for pair in [typed] if typed.count("=") == 1 else typed.split(","):
            name, equals, kind = pair.rpartition("=")
            if not equals:
                raise CovaryError(f"--kinds {pair}: write COLUMN=KIND, as in zip=category.")
            kinds[table.column(name)] = kind.strip().lower()
    return kinds


def _shrink(typed: str) -> float | str:
    try:
        return float(typed)
    except ValueError:
        return typed.lower()
