"""A model for each group of a table's rows, and one file that holds them all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from covary.data.rows import Rows
from covary.errors import CovaryError
from covary.models import model_file
from covary.models.model import Model, from_record, to_record


class Group(NamedTuple):
    """The label None stands for the whole table, whose model serves rows that have no label."""

    label: str | None
    model: Model
    rows: Rows | None = None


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
    models = [[group.label, to_record(group.model)] for group in groups]
    return model_file.write({"format": model_file.GROUPS, "by": by, "models": models}, path)


def load(path: str | os.PathLike[str], name: str) -> tuple[str | None, list[Group]]:
    """The column of labels, if there is one, and the models in a file."""
    by, records = model_file.by_group(model_file.read(path), name)
    groups = [Group(label, from_record(record, name)) for label, record in records.items()]
    return by, groups
