"""From a file to a file: each batch is filled or scored by the model of its group."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from covary.data.files.atomic import whole_folder
from covary.data.files.batch import Batch
from covary.data.files.columnar import Columnar
from covary.data.files.numbers import Numbers
from covary.data.files.rewrite import Rewriter
from covary.data.files.table import Part, Table
from covary.data.files.writer import write_table
from covary.data.source import Block, Source
from covary.distributions.gaussian import belief_of, from_belief
from covary.errors import CovaryError, CovaryWarning
from covary.models.groups import Group, members, naming
from covary.models.model import Model
from covary.names import listing

# Takes a batch of the model's columns, and a number that tells it from the table's other batches.
Work = Callable[[pl.DataFrame, int], pl.DataFrame]


class Done(NamedTuple):
    """A batch, what the work made of its numbers, and the two joined."""

    batch: Batch
    result: pl.DataFrame
    joined: pl.DataFrame


@dataclass(frozen=True)
class Job:
    """Work for each group. Each round is one pass over the table, and one copy of its rows."""

    names: tuple[str, ...]
    by: str | None
    rounds: Sequence[Mapping[str | None, Work]]
    holed: tuple[str, ...] = ()  # the columns that it fills

    def run(self, table: Table, numbers: Numbers, typed: bool, first: int = 0) -> Iterator[Done]:
        rewriter = Rewriter(table, self.holed, typed)
        for works in self.rounds:
            start, blocks = first, numbers.blocks(self.names)
            for batch in table.batches("Working through"):
                if len(block := next(blocks, ())) != batch.cells.height:
                    raise CovaryError(f"{table.name} changed while it was read. Run this again.")
                read = pl.DataFrame(dict(zip(self.names, np.transpose(block), strict=True)))
                result = self._apply(works, batch, read, start)
                yield Done(batch, result, rewriter.join(batch.cells, read, result))
                start += read.height

    def _apply(
        self, works: Mapping[str | None, Work], batch: Batch, read: pl.DataFrame, start: int
    ) -> pl.DataFrame:
        if self.by is None:
            return works[None](read, start)
        results, order = [], []
        for label, rows in members(batch.cells[self.by]):
            with naming(self.by, label):
                results.append(works[label](read[rows], start))
            order.append(rows)
        return pl.concat(results)[np.argsort(np.concatenate(order))]


def filling(
    by: str | None,
    groups: Sequence[Group],
    holed: Iterable[str],
    level: float | None,
    draws: int | None,
    seed: int,
) -> Job:
    """Best guesses, or else ``draws`` copies of the table, numbered in a column ``draw``."""
    rounds: list[dict[str | None, Work]]
    if draws is None:
        rounds = [{group.label: partial(_fill, group.model, level) for group in groups}]
    else:
        seeds = np.random.default_rng(seed).integers(2**63, size=(draws, len(groups))).tolist()
        rounds = [
            {g.label: partial(_draw, g.model, number, s) for g, s in zip(groups, own, strict=True)}
            for number, own in enumerate(seeds, 1)
        ]
    return Job(tuple(map(str, groups[0].model.names)), by, rounds, tuple(holed))


def scoring(
    table: Table, by: str | None, groups: Sequence[Group], fitted: bool | None, rate: float
) -> tuple[Job, dict[str | None, tuple[str, ...]]]:
    """Outlier scores, with false discoveries controlled over each whole group; and its notes."""
    from covary.models.answers import outliers

    names, added = tuple(map(str, groups[0].model.names)), outliers.added_names(table.columns)
    works, notes = dict[str | None, Work](), {}
    for label, model, rows in groups:
        assert rows is not None
        with naming(by, label):
            judge = outliers.survey(model, rows, fitted=fitted, false_discovery_rate=rate)
        works[label], notes[label] = partial(_score, judge, added), judge.notes
    return Job(names, by, [works]), notes


def count_holes(rows: Source) -> dict[str, int]:
    """The number of holes in each column that has any."""
    counts = zip(rows.names, rows.reduce(_holes).tolist(), strict=True)
    return {str(name): count for name, count in counts if count}


def as_spelled_in(table: Table, model: Model) -> Model:
    """The model with the table's spelling of its names."""
    names = [table.find(str(name)) for name in model.names]
    if lacking := [name for name, own in zip(model.names, names, strict=True) if own is None]:
        try:
            table.column(str(lacking[0]))
        except CovaryError as error:
            raise CovaryError(f"The model needs {listing(lacking)}. {error}") from None
    if len(set(names)) < len(names):
        raise CovaryError(f"{table.name} needs a column for each of {listing(model.names)}.")
    gaussian = from_belief(belief_of(model.gaussian), tuple(names))
    spelled = dict(zip(model.names, names, strict=True))
    return replace(model, gaussian=gaussian, log=tuple(spelled[name] for name in model.log))


def write_folder(job: Job, table: Table, path: str | os.PathLike[str], on_cluster: bool) -> None:
    """A Parquet file for each of the table's, written where it is read."""
    with whole_folder(path) as draft:
        assert isinstance(table.contents, Columnar)
        write = partial(_write_part, job, draft, table.contents.keys)
        jobs = [partial(write, part, number) for number, part in enumerate(table.parts())]
        if on_cluster:
            from covary.data.partitions import run_all

            doubts = run_all(jobs)
        else:
            doubts = [run() for run in jobs]
    for doubt in dict.fromkeys(doubt for some in doubts for doubt in some):
        warnings.warn(doubt, CovaryWarning, stacklevel=2)


def _write_part(job: Job, folder: Path, keys: Sequence[str], part: Part, number: int) -> list[str]:
    table, path = part.open(), folder / part.file
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(record=True) as caught:  # a worker's own would go unseen
        warnings.simplefilter("always", CovaryWarning)
        batches = job.run(table, table.numbers(job.names), typed=True, first=number << 40)
        write_table((done.joined.drop(keys) for done in batches), path)
    return [str(doubt.message) for doubt in caught if doubt.category is CovaryWarning]


def _holes(block: Block) -> np.ndarray:
    return np.isnan(block.values).sum(axis=0)  # type: ignore[no-any-return]


def _fill(model: Model, level: float | None, read: pl.DataFrame, _: int) -> pl.DataFrame:
    return model.impute(read, level)  # type: ignore[no-any-return]


def _draw(model: Model, number: int, seed: int, read: pl.DataFrame, start: int) -> pl.DataFrame:
    from covary.models.answers.draws import draw_table

    filled: pl.DataFrame = draw_table(model, read, seed, start)
    return pl.concat([filled, pl.DataFrame({"draw": np.full(len(read), number)})], how="horizontal")


def _score(
    judge: Callable[[pl.DataFrame], pl.DataFrame], added: Sequence[str], read: pl.DataFrame, _: int
) -> pl.DataFrame:
    scored = judge(read)
    scored.columns = [*read.columns, *added]
    return scored.with_columns(scored[added[3]].cast(pl.String).cast(pl.Enum(read.columns)))
