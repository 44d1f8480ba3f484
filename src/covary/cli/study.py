"""The models that a command works with: one, or one for each group."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from covary.cli.options import Fitting
from covary.cli.printing import note
from covary.data.files.options import Reading
from covary.data.files.origin import Origin
from covary.data.schema import Schema, merged
from covary.errors import CovaryError
from covary.models.groups import Group, load

if TYPE_CHECKING:
    from covary.data.streaming import Streamed


@dataclass(frozen=True)
class Study:
    """The models, and their rows if the command was given a table."""

    by: str | None
    groups: list[Group]
    stream: "Streamed | None" = None  # the table in this process, in the models' columns
    on_cluster: bool = False

    @property
    def rows(self) -> "Streamed":
        """The ``stream``, for a command that needs a table."""
        assert self.stream is not None
        return self.stream

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys(name for group in self.groups for name in group.model.names))

    @property
    def schema(self) -> Schema:
        """Every column and level that some group's model has."""
        return merged([group.model.schema for group in self.groups])

    @property
    def labelled(self) -> list[Group]:
        """The groups to report on, which with ``by`` leaves out the whole table."""
        return [group for group in self.groups if self.by is None or group.label is not None]

    def title(self, group: Group) -> str:
        return "" if self.by is None else f"{self.by} = {group.label or 'unknown'}"

    def heading(self, group: Group, text: str) -> str:
        return text if self.by is None else f"{self.title(group)}: {text}"

    def key(self, group: Group) -> dict[str, str | None]:
        """What a JSON record starts with."""
        return {} if self.by is None else {"group": group.label}

    def note(self, group: Group, notes: Sequence[str]) -> None:
        for text in notes:
            note(self.heading(group, text))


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
        yield _with_notes(Study(*_load(origin, fitting, by)))
        return
    from covary.cli import tables  # which need Polars, as a saved model does not
    from covary.data.files.table import open_table

    table, models = open_table(origin, reading), None
    if saved is not None:  # beside which --kinds still says that a column's nines are measurements
        by, models = _load(Origin(saved), replace(fitting, kinds=None), by)
    by = None if by is None else table.column(by)
    if fitting.scheduler is not None:
        from covary.data.partitions import connect

        if by is not None:
            raise CovaryError("--by does not run on a cluster. Leave out --scheduler.")
    with nullcontext() if fitting.scheduler is None else connect(fitting.scheduler):
        if models is None:
            groups, stream = tables.fit_groups(table, fitting, by, robust, timed)
        else:
            groups, stream = tables.attach(table, fitting, by, models)
        yield _with_notes(Study(by, groups, stream, fitting.scheduler is not None))


def _load(origin: Origin, fitting: Fitting, by: str | None) -> tuple[str | None, list[Group]]:
    given = [name for name, value in vars(fitting).items() if value != getattr(Fitting, name)]
    if options := [name for name in given if name != "scheduler"] + ["by"] * (by is not None):
        raise CovaryError(
            f"{origin.name} is already fitted, so --{options[0]} cannot apply. "
            "Give it to 'covary fit', or use the table in place of the model."
        )
    return load(origin.path, origin.name)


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
