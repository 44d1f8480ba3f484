"""Work for a whole table, in which each row is filled or scored by the model of its group."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from covary.data.rows import Block, Labels, Patch, Rows, Work, members
from covary.data.schema import Schema
from covary.data.selection import Selection, select
from covary.models.groups import Group, naming


def filling(schema: Schema, by: str | None, groups: Sequence[Group], level: float | None) -> Work:
    """Estimates. ``schema`` is the table's, and ends with the column ``by`` if there is one."""
    return _combined(schema, by, groups, [g.model.filling(_rows(g), level) for g in groups])


def drawing(
    schema: Schema, by: str | None, groups: Sequence[Group], draws: int, seed: int
) -> Iterator[Work]:
    """Random fills for each of ``draws`` copies of the table, numbered in a column ``draw``."""
    seeds = np.random.default_rng(seed).integers(2**63, size=(draws, len(groups))).T.tolist()
    drawn = (g.model.drawing(_rows(g), own) for g, own in zip(groups, seeds, strict=True))
    for number, works in enumerate(zip(*drawn, strict=True), 1):
        yield partial(_numbered, number, _combined(schema, by, groups, works))


def scoring(
    schema: Schema, by: str | None, groups: Sequence[Group], fitted: bool | None, rate: float
) -> tuple[Work, dict[str | None, tuple[str, ...]]]:
    """Outlier scores, with false discoveries controlled over each whole group; and its notes."""
    scorers = {}
    for group in groups:
        with naming(by, group.label):
            options = {"fitted": fitted, "false_discovery_rate": rate}
            scorers[group.label] = group.model.scoring(_rows(group), **options)
    notes = {label: scorer.notes for label, scorer in scorers.items()}
    return _combined(schema, by, groups, list(scorers.values())), notes


def _rows(group: Group) -> Rows:
    assert group.rows is not None
    return select(group.rows, group.model.schema)


def _combined(
    schema: Schema, by: str | None, groups: Sequence[Group], works: Sequence[Work]
) -> Work:
    selected: list[Work] = [
        partial(Selection(schema, group.model.schema).patch, work)
        for group, work in zip(groups, works, strict=True)
    ]
    if by is None:
        return selected[0]
    codes = (-1 if g.label is None else schema.columns[-1].code(g.label) for g in groups)
    labelled = zip((group.label for group in groups), selected, strict=True)
    empty = Block(np.empty((0, len(schema.names))))
    whole = set.intersection(*(set(work(empty, 0).whole) for work in selected))
    return partial(_by_group, by, whole, dict(zip(codes, labelled, strict=True)))


def _by_group(
    by: str,
    whole: set[int],
    works: Mapping[int | None, tuple[str | None, Work]],
    block: Block,
    first_row: int,
) -> Patch:
    patches, rows = [], []
    for code, own in members(block.values[:, -1]):
        label, work = works[code]
        with naming(by, label):
            patch = work(block.take(own), first_row + int(own[0]))
        patches.append(patch._replace(row=own[patch.row]))
        rows.append(own)
    first, order = patches[0], np.argsort(np.concatenate(rows))
    added = {key: _joined([p.added[key] for p in patches], order) for key in first.added}
    return Patch(
        np.concatenate([patch.row for patch in patches]),
        np.concatenate([patch.column for patch in patches]),
        None if first.value is None else np.concatenate([patch.value for patch in patches]),
        {side: np.concatenate([patch.beside[side] for patch in patches]) for side in first.beside},
        added,
        whole,
        {message for patch in patches for message in patch.warnings},
    )


def _joined(parts: Sequence[Any], order: np.ndarray) -> Any:
    if isinstance(parts[0], Labels):
        return parts[0]._replace(codes=_joined([part.codes for part in parts], order))
    return np.concatenate(parts)[order]


def _numbered(number: int, work: Work, block: Block, first_row: int) -> Patch:
    return work(block, first_row)._replace(added={"draw": np.full(len(block.values), number)})
