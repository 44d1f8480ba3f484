"""Sensor logs: frames, mappings of arrays and files, checked and merged into events."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from covary.algebra import conversion
from covary.data import frames
from covary.data.times import parse_times
from covary.errors import CovaryError
from covary.names import listing
from covary.tracking.gps import PER_HDOP, Gps
from covary.tracking.sensors import Sensor, Where

LARGEST = 1e100  # the square of a larger value might overflow
APART = 3  # logs that are more than this many intervals apart are not of one journey
QUALITY = ("accuracy", "hdop")  # what a receiver may say of each fix


class Log(NamedTuple):
    """The readings of one sensor, in the order they came."""

    times: np.ndarray  # seconds; since 1970 if dated
    values: np.ndarray
    sd: np.ndarray | None  # of each row
    dated: bool
    where: Where
    notes: Sequence[str] = ()
    accuracy: np.ndarray | None = None  # in metres, as a receiver claims it for each row


def read_log(name: str, sensor: Sensor, table: Any) -> Log:
    """A sensor's columns of a table, checked."""
    optional = ("sd", *QUALITY * isinstance(sensor, Gps))
    if isinstance(table, str | os.PathLike) or type(table).__name__ == "LazyFrame":
        from covary.tracking.formats import open_log

        file = open_log(table)
        extras = [column for column in optional if file.find(column)]
        table = with_extras(read_file(name, file, "t", [*sensor.columns, *extras]), extras)
    return checked(
        table if isinstance(table, Log) else _read_columns(name, sensor, table, optional)
    )


def with_extras(log: Log, extras: Sequence[str]) -> Log:
    """The log, with its last columns of values, which have these names, put in their places."""
    count = log.values.shape[1] - len(extras)
    named = dict(zip(extras, log.values[:, count:].T, strict=True))
    accuracy = accuracy_of(named) if set(named) & set(QUALITY) else None
    return log._replace(values=log.values[:, :count], sd=named.get("sd"), accuracy=accuracy)


def accuracy_of(fixes: Mapping[str, Any]) -> np.ndarray:
    """What a receiver claims, in metres, or NaN. Loggers write 0 or -1 for no figure."""
    accuracy, hdop = (np.asarray(fixes.get(name), float) for name in QUALITY)
    claimed = np.where(accuracy > 0, accuracy, PER_HDOP * hdop)
    return np.where((claimed > 0) & (claimed < LARGEST), claimed, np.nan)


def checked(log: Log) -> Log:
    """The log, unless it has a row that no sensor could have written. Blank rows go."""
    if (blank := np.isnan(log.times) & np.isnan(log.values).all(axis=1)).any():
        rows, where = np.flatnonzero(~blank), log.where
        log = log._replace(
            times=log.times[rows],
            values=log.values[rows],
            sd=None if log.sd is None else log.sd[rows],
            accuracy=None if log.accuracy is None else log.accuracy[rows],
            where=lambda row: where(int(rows[row])),
        )
    for wrong, fault in [
        (~np.isfinite(log.times), "the time is missing. Give it one, or remove the row"),
        (
            (abs(log.values) > LARGEST).any(axis=1),
            "a value is infinite or absurd. Use NaN for one that was not read",
        ),
        (log.sd is not None and (log.sd < 0) | np.isinf(log.sd), "sd must be finite, from 0 up"),
    ]:
        if np.any(wrong):
            raise CovaryError(f"{log.where(int(np.argmax(wrong)))}: {fault}.")
    return log


def read_file(name: str, file: Any, time: str, columns: Sequence[str]) -> Log:
    """These columns of an open table."""
    from covary.data.streaming import read_numbers

    try:
        times, (numbers, notes) = file.times(time), read_numbers(file, columns)
    except CovaryError as error:
        raise CovaryError(f"Sensor {name!r}, {error}") from None
    return Log(
        times.seconds,
        numbers,
        None,
        times.dated,
        lambda row: f"Sensor {name!r}, {file.where(row)}",
        [f"Sensor {name!r}: {note}" for note in notes],
    )


def _read_columns(name: str, sensor: Sensor, table: Any, optional: Sequence[str]) -> Log:
    wanted, what = ["t", *sensor.columns], f"The log of sensor {name!r}"
    if not (frames.is_frame(table) or isinstance(table, Mapping)):
        raise CovaryError(f"{what} must be a frame, a dict of arrays or a path: {listing(wanted)}.")
    if _is_indexed_by_time(table):
        table = table.rename_axis("t").reset_index()
    present = frames.column_names(table) if frames.is_frame(table) else list(table)
    if lacking := [column for column in wanted if column not in present]:
        raise CovaryError(f"{what} lacks {listing(lacking)}. It has {listing(present)}.")

    def where(row: int) -> str:
        return f"Sensor {name!r}, row {row}"

    times, dated = parse_times(table["t"], where)
    numbers, extras = [], [column for column in optional if column in present]
    for column in [*sensor.columns, *extras]:
        try:
            cells = (
                frames.to_matrix(table, [column])[:, 0] if frames.is_frame(table) else table[column]
            )
            numbers.append(np.asarray(conversion.as_floats(cells, f"Column {column!r}"), float))
        except CovaryError as error:
            raise CovaryError(f"Sensor {name!r}: {error}") from None
        if numbers[-1].shape != times.shape or times.ndim != 1:
            raise CovaryError(
                f"{what} has shape {times.shape} in 't' but {numbers[-1].shape} in {column!r}. "
                "Each column needs one number for each row."
            )
    return with_extras(Log(times, np.column_stack(numbers), None, dated, where), extras)


def _is_indexed_by_time(table: Any) -> bool:
    index = table.index if hasattr(table, "reset_index") and "t" not in table else None
    return index is not None and (index.name == "t" or index.dtype.kind in "mM")


def check_overlap(logs: Mapping[str, Log]) -> None:
    """Refuse logs that fall into groups with no time in common."""
    spans = [
        (log.times.min(), log.times.max(), name) for name, log in logs.items() if len(log.times)
    ]
    gaps = [np.diff(np.unique(log.times)) for log in logs.values()]
    interval = max((np.median(gap) for gap in gaps if len(gap)), default=np.inf)
    (_, end, earlier), *others = sorted(spans)
    for start, stop, name in others:
        if start - end > APART * interval:
            last = _spell(logs[earlier], logs[earlier].times.argmax())
            first = _spell(logs[name], logs[name].times.argmin())
            raise CovaryError(
                f"The logs do not overlap in time. {last} is the last of one. {first} is the first "
                "of another. Put them on one clock, in seconds."
            )
        end, earlier = max((end, earlier), (stop, name))


def _spell(log: Log, row: Any) -> str:
    time = as_dates(log.times[row]) if log.dated else f"t={log.times[row]:.15g}"
    return f"{log.where(int(row))} ({time})"


def as_dates(seconds: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(seconds * 1e6)).astype("datetime64[us]")
