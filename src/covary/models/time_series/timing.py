"""The part of a ``Model`` that answers from neighbouring rows. Its row model does the rest."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from covary.data.keys import has_column
from covary.data.rows import Block, Rows, Work, join_blocks, refuse_infinite
from covary.distributions.sigma_points import gauss_hermite
from covary.errors import CovaryError, CovaryWarning
from covary.models.answers.imputation import Imputer
from covary.models.mixture.margins import ShiftedLog
from covary.models.records import read_list, read_numbers
from covary.models.support import Support
from covary.models.time_series.keys import Keys
from covary.models.time_series.overlay import Overlay
from covary.models.time_series.series import Cells, TimeSeries
from covary.models.time_series.timeline import Timeline
from covary.names import listing

_DRAWN_CELLS = 10_000_000  # at a time


@dataclass(frozen=True, eq=False)
class Timing:
    keys: Keys
    columns: np.ndarray  # the positions of those that the series holds
    used: np.ndarray  # for each of them, whether its holes are filled from neighbouring rows
    margins: ShiftedLog
    series: TimeSeries

    def filling(self, by_row: Imputer, rows: Rows, level: float | None) -> Work:
        """Estimates, and the ends of intervals if there is a ``level``."""
        rest = by_row.filling(rows, level)
        if (timeline := self.timeline_or_warning(rows)) is None:
            return rest
        latent, unknown = self.read(by_row, rows)
        cells = self.series.fill(latent, timeline, unknown & self.used)
        del latent, unknown
        return self.overlay(by_row, rows, self.estimates(by_row.legal.support, cells, level), rest)

    def drawing(self, by_row: Imputer, rows: Rows, seeds: Sequence[int]) -> Iterator[Work]:
        """For each seed, random values for the holes."""
        rests = by_row.drawing(rows, seeds)
        if (timeline := self.timeline_or_warning(rows)) is None:
            yield from rests
            return
        (latent, unknown), rng = self.read(by_row, rows), np.random.default_rng(seeds)
        for batch in np.array_split(
            seeds, min(1 + len(seeds) * latent.size // _DRAWN_CELLS, len(seeds))
        ):
            drawn = self.series.draw(latent, timeline, unknown & self.used, rng, len(batch))
            legal = partial(by_row.legal.support.nearest, column=self.columns[drawn.column])
            for j in range(len(self.columns)):
                drawn.values[drawn.column == j] = self._to_cells(j, drawn.values[drawn.column == j])
            for values in drawn.values.T:
                yield self.overlay(
                    by_row, rows, drawn._replace(values=legal(values)[:, None]), next(rests)
                )

    def timeline(self, rows: Rows) -> Timeline:
        """The order of these rows, with a warning about any that have no place in it."""
        if lacking := [name for name in self.keys.names if not has_column(rows, name)]:
            raise _Lacking(
                f"The model is of rows in time order, but the table has no {listing(lacking)}."
            )
        timeline, clock = self.keys.timeline(rows), self.series.clock
        if (timeline.times.dtype.kind == "M") == (clock.unit == "number"):
            kind = "numbers" if clock.unit == "number" else "dates"
            raise CovaryError(f"Column {self.keys.time!r} must hold {kind}, as it did in the fit.")
        doubts = self.keys.left_out(rows, timeline)
        gaps = np.diff(clock.positions(timeline.times))[np.diff(timeline.series) == 0]
        if len(gaps) > 10 and np.median(gaps) < 0.4:
            doubts.append("These rows are much closer in time than the fitted ones. Fit them anew.")
        for doubt in doubts:
            warnings.warn(doubt, CovaryWarning, stacklevel=5)
        return timeline

    def timeline_or_warning(self, rows: Rows) -> Timeline | None:
        """The rows that have neighbours, or None if the model or the table has no use for them."""
        try:
            return self.timeline(rows).with_neighbours() if self.used.any() else None
        except _Lacking as cause:
            warnings.warn(f"{cause} Each row is taken by itself.", CovaryWarning, stacklevel=5)
            return None

    def read(self, by_row: Imputer, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The latent values of the whole table, and which are holes."""
        transform(self.margins, values := read_cells(by_row, rows, self.columns))
        return values, np.isnan(values)

    def _to_cells(self, j: int, latent: np.ndarray) -> np.ndarray:
        return self.margins.take(np.array([j])).to_cells(latent[..., None])[..., 0]

    def estimates(self, support: Support, cells: Cells, level: float | None) -> Cells:
        """From latent means and sds to legal means, and the ends of intervals if wanted."""
        ends = [] if level is None else np.array([1, -1]) * NormalDist().inv_cdf((1 - level) / 2)
        nodes, weights = gauss_hermite(3)
        scores, answers = np.r_[nodes, ends], np.empty((len(cells.row), 1 + len(ends)))
        for j, i in enumerate(self.columns):  # a column at a time, since there may be millions
            own = np.flatnonzero(cells.column == j)
            mean, sd = cells.values[own].T
            found = self._to_cells(j, mean + sd * scores[:, None])
            estimate = weights @ found[:3].clip(support.low[i], support.high[i])
            for k, values in enumerate([estimate, *found[3:]]):
                answers[own, k] = support.nearest(values, np.full(len(own), i))
        return cells._replace(values=answers)

    def overlay(self, by_row: Imputer, rows: Rows, cells: Cells, rest: Work) -> Work:
        """Work that writes these cells of the series, and leaves other holes to the ``rest``."""
        labels = [i for i, c in enumerate(rows.schema.columns) if c.is_category and not c.ordered]
        return Overlay(
            cells._replace(column=self.columns[cells.column]), rest, by_row.legal, labels
        )

    def to_record(self) -> dict[str, Any]:
        return {
            "keys": self.keys.to_record(),
            "columns": self.columns.tolist(),
            "used": self.used.tolist(),
            "margins": {name: field.tolist() for name, field in self.margins._asdict().items()},
            "series": self.series.to_record(),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], count: int) -> "Timing":
        """The inverse of ``to_record``, for a model of ``count`` columns."""
        keys, d = Keys.from_record(record["keys"]), len(read_list(record, "columns"))
        columns = read_numbers(record, "columns", (d,), 0, count - 1).astype(int)
        logged, *fields = (read_numbers(record["margins"], key, (d,)) for key in ShiftedLog._fields)
        margins, used = ShiftedLog(logged > 0, *fields), read_numbers(record, "used", (d,)) > 0
        return cls(keys, columns, used, margins, TimeSeries.from_record(record["series"], d))


class _Lacking(CovaryError):
    """The table has no column of times or of series."""


def transform(margins: ShiftedLog, values: np.ndarray) -> None:
    """Cells to latent values, in place and in parts, since the table may be large."""
    for part in np.array_split(values, 1 + values.size // 100_000):
        part[:] = margins.to_latent(part)


def read_cells(by_row: Imputer, rows: Rows, columns: np.ndarray | slice) -> np.ndarray:
    """These columns of the whole table. A cell known only by its bounds gets its row's estimate."""
    fill = by_row.filling(rows, None) if rows.schema.bounds else None
    return join_blocks(rows.reduce(partial(_read_block, fill, rows.names, columns))).values


def _read_block(
    fill: Work | None, names: tuple[Hashable, ...], columns: np.ndarray | slice, block: Block
) -> list[Block]:
    refuse_infinite(values := block.values, names)
    if fill and block.bounds:
        row, column, value, *_ = fill(block, 0)
        low, high = (ends[row, column] for ends in block.bounds)
        bounded, values = np.isfinite(low) | np.isfinite(high), values.copy()
        values[row[bounded], column[bounded]] = np.asarray(value)[bounded]
    return [Block(values[:, columns])]
