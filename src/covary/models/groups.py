"""A model for each group of a table's rows, and one file that holds them all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from covary.data.files.spelling import natural_order
from covary.data.source import Source
from covary.errors import CovaryError
from covary.models import model_file
from covary.models.model import Model, from_record

if TYPE_CHECKING:
    import polars as pl

    from covary.data.files.table import Table

MOST_GROUPS = 10_000


class Group(NamedTuple):
    """The label None stands for the whole table, whose model serves rows that have no label."""

    label: str | None
    model: Model
    rows: Source | None = None


def split(table: "Table", stream: Source, by: str | None) -> dict[str | None, Source]:
    """The rows of each label in the column ``by``, in order of label."""
    from covary.data.files.numbers import Numbers
    from covary.data.streaming import Stream

    if by is None:
        return {None: stream}
    assert isinstance(stream, Stream)  # groups are not made on a cluster
    numbers, blocks = Numbers(), dict[str | None, list[int]]()
    names, count = stream.numbers.names, 0
    for batch, block in zip(table.batches(), stream.numbers.blocks(), strict=True):
        for label, rows in members(batch.cells[by]):
            blocks.setdefault(label, []).append(count)
            numbers.append(len(rows), dict(zip(names, block[rows].T, strict=True)))
            count += 1
            if len(blocks) > MOST_GROUPS:
                raise CovaryError(
                    f"Column {by!r} has over {MOST_GROUPS:,} labels, the limit for --by. "
                    "Choose a column of a few categories."
                )
    labels = sorted(filter(None, blocks), key=natural_order)
    if not labels:
        raise CovaryError(f"Column {by!r} is empty, so it makes no groups for --by.")
    groups: dict[str | None, Source] = {
        label: replace(stream, numbers=numbers, blocks=blocks[label], notes=()) for label in labels
    }
    return groups | ({None: replace(stream, notes=())} if None in blocks else {})


def members(cells: "pl.Series") -> Iterator[tuple[str | None, np.ndarray]]:
    """Each label among these cells, with its rows."""
    from covary.data.files.table import as_labels

    labelled = as_labels(cells).to_frame("label").with_row_index()
    labels, rows = labelled.group_by("label", maintain_order=True).agg("index")
    # NA is no label, though "None" or "-" may well be one.
    absent = labels.is_null() | labels.is_in(["NA", "N/A", "#N/A", "NaN", "NULL"])
    if absent.any():
        yield None, rows.filter(absent).explode().sort().to_numpy()
    for label, own in zip(labels.filter(~absent), rows.filter(~absent), strict=True):
        yield label, own.to_numpy()


@contextmanager
def naming(by: str | None, label: str | None) -> Iterator[None]:
    """Adds the group to a refusal."""
    try:
        yield
    except CovaryError as error:
        if label is None:
            raise
        raise CovaryError(f"Where {by} is {label!r}: {error}") from None


def save(by: str | None, groups: Sequence[Group], path: str | os.PathLike[str]) -> None:
    if by is None:
        return groups[0].model.save(path)
    models = [[group.label, model_file.to_record(group.model)] for group in groups]
    return model_file.write({"format": model_file.GROUPS, "by": by, "models": models}, path)


def load(path: str | os.PathLike[str], name: str) -> tuple[str | None, list[Group]]:
    """The column of labels, if there is one, and the models in a file."""
    by, records = model_file.by_group(model_file.read(path), name)
    groups = [Group(label, from_record(record, name)) for label, record in records.items()]
    if len({group.model.names for group in groups}) > 1:
        raise CovaryError(f"{name} is damaged: its groups differ in their columns. Fit it again.")
    return by, groups
