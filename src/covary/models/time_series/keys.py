"""The columns that put a table in time order, and what is said when they do not."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covary.data.keys import date_columns, place_of, read_labels, read_times
from covary.data.rows import Labels
from covary.errors import CovaryError, option
from covary.models.records import plain_name, read_name
from covary.models.time_series.timeline import Timeline
from covary.names import listing

_MOST_LEFT_OUT = 0.1  # of the rows, for a repeated time


@dataclass(frozen=True)
class Keys:
    time: Hashable
    series: Hashable | None = None
    asked: bool = True  # by the user, and not found in the table
    local: bool = False  # whether times are read off the wall clock, as days and months must be

    @classmethod
    def choose(
        cls, table: Any, time: Any, series: Any, weighted: bool, search: bool
    ) -> "Keys | None":
        """From the arguments of ``fit``. With ``search``, "auto" looks for dates unprompted."""
        automatic = isinstance(time, str) and time == "auto"
        if automatic and series is None and (weighted or not search):
            return None
        dates = date_columns(table) if automatic else [time] * (time is not None)
        if dates and weighted:
            raise CovaryError(
                f"Rows in time order cannot be weighted. Leave out {option('weights')}."
            )
        if series is not None and len(dates) != 1:
            found = f"The table has dates in {listing(dates)}. " if dates else ""
            raise CovaryError(
                f"{option('series')} needs one time column. {found}Name it with {option('time')}."
            )
        if series is not None and series == dates[0]:
            raise CovaryError(f"Column {series!r} cannot be both the time and the series.")
        return (
            cls(dates[0], series, series is not None or not automatic) if len(dates) == 1 else None
        )

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Keys":
        series = None if record["series"] is None else read_name(record["series"])
        return cls(read_name(record["time"]), series, bool(record["asked"]), bool(record["local"]))

    def to_record(self) -> dict[str, Any]:
        series = None if self.series is None else plain_name(self.series)
        return vars(self) | {"time": plain_name(self.time), "series": series}

    @property
    def names(self) -> list[Hashable]:
        return [self.time] if self.series is None else [self.series, self.time]

    def fitted(self, table: Any) -> tuple["Keys", Timeline]:
        """With ``local`` set for this table, and its timeline. Many repeated times are refused."""
        times, labels = read_times(table, self.time), self.labels(table)
        timeline, keys = Timeline.of(times.values, labels and labels.codes), self
        if len(timeline.tied) > _MOST_LEFT_OUT * len(times.values):
            remedy = f"If there are several series, name their column with {option('series')}"
            remedy = remedy if self.series is None else "Merge such rows"
            raise CovaryError(f"{self._repeats(table, timeline)}. {remedy}.")
        gaps = np.diff(timeline.times)[np.diff(timeline.series) == 0]
        if times.zone and len(gaps) and np.median(gaps) >= np.timedelta64(23, "h"):
            keys = replace(self, local=True)
            timeline = keys.timeline(table)
        return keys, timeline

    def labels(self, table: Any) -> Labels | None:
        return None if self.series is None else read_labels(table, self.series)

    def timeline(self, table: Any) -> Timeline:
        labels = self.labels(table)
        return Timeline.of(read_times(table, self.time, self.local).values, labels and labels.codes)

    def left_out(self, table: Any, timeline: Timeline) -> list[str]:
        """What to say of the rows that are not on the timeline."""
        causes = [self._repeats(table, timeline)] if len(timeline.tied) else []
        if len(undated := timeline.undated):
            lacking = " or ".join(map(repr, self.names))
            others = f", like {len(undated) - 1:,} more" * (len(undated) > 1)
            causes.append(f"{place_of(table, undated[0])} has no {lacking}{others}")
        return [f"{cause}. Such rows are taken by themselves, not in order." for cause in causes]

    def _repeats(self, table: Any, timeline: Timeline) -> str:
        first, second = (place_of(table, row) for row in timeline.tied[:2])
        same = " and ".join(map(repr, self.names))
        others = f", and {len(timeline.tied) - 2:,} more repeat too" * (len(timeline.tied) > 2)
        return f"{second} has the same {same} as {first.rpartition(', ')[2]}{others}"
