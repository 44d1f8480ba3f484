"""The files of a drive, under whatever column names they have."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from covary.data.files.options import Reading
from covary.data.files.spelling import require_name
from covary.data.files.table import Table, open_table
from covary.errors import CovaryError
from covary.names import listing
from covary.tracking.levels import Levels
from covary.tracking.logs import Log, checked, read_file

DEGREES = ("lat", "lon")
COLUMNS = {
    "gps": ("x", "y"),
    "lidar": ("x", "y"),
    "imu": ("accel", "yaw_rate"),
    "speed": ("speed",),
}
SPELLINGS = {
    "t": ("time", "timestamp"),
    "lat": ("latitude",),
    "lon": ("longitude", "lng", "long"),
}
ABSURD = 1e8  # metres, or seconds
SLOWEST_IMU = 2.0  # seconds between rows
FASTEST_TURN = 7.0  # rad/s; a log that often exceeds this is in degrees

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SCALED = re.compile(
    rf"(-?)\s*(?:({_NUMBER})\s*\*)?(.+?)(?:([*/])\s*(-?{_NUMBER}))?\s*([-+]\s*{_NUMBER})?"
)


class MappedColumn(NamedTuple):
    """A column of a file, and the factor and shift that bring it to SI units."""

    column: str
    factor: float = 1.0
    shift: float = 0.0


class Files(NamedTuple):
    logs: dict[str, Log]
    in_degrees: bool  # whether the GPS log holds latitude and longitude


def read_drive(paths: Mapping[str, str], mapped: Sequence[str], reading: Reading) -> Files:
    """Each sensor's log. ``mapped`` holds entries like "yaw_rate=-gyro_z" or "gps.t=ms/1000"."""
    wanted = {name: ("t", *COLUMNS[name]) for name in paths}
    for name in {"gps", "lidar", "speed"} & set(paths):
        wanted[name] += ("sd", *(DEGREES if name == "gps" else ()))
    tables = {name: open_table(path, reading) for name, path in paths.items()}
    sources = _sources(mapped, wanted, tables)
    logs, in_degrees = {}, False
    for name, table in tables.items():
        found = {column: _find(table, column) for column in wanted[name]} | sources[name]
        columns = COLUMNS[name]
        if name == "gps" and not {"x", "y"} & set(sources[name]):
            in_degrees = bool(found["lat"] or found["lon"] or not (found["x"] or found["y"]))
            columns = DEGREES if in_degrees else columns
        needed = [_needed(name, table, column, found[column]) for column in ("t", *columns)]
        logs[name] = _read(name, table, needed, found.get("sd"))
        _refuse_absurd(logs[name])
        if "t" not in sources[name]:
            _refuse_days(logs[name])
    if "imu" in logs and "yaw_rate" not in sources["imu"]:
        _refuse_degrees(logs["imu"])
    if "imu" in logs and "t" not in sources["imu"]:
        _refuse_milliseconds(logs["imu"])
    return Files(logs, in_degrees)


def stated_levels(entries: Sequence[str], sensors: Sequence[str]) -> dict[str, Levels]:
    """The noise levels in entries like "gps=2" or "yaw_rate=0.005", by sensor."""
    names = [n for sensor in sensors for n in (COLUMNS[sensor] if sensor == "imu" else [sensor])]
    stated = {}
    for name, text in _pairs(entries, "--sd", "gps=2"):
        if not re.fullmatch(_NUMBER, text):
            raise CovaryError(f"--sd {name}={text}: the level must be a number from 0 up.")
        stated[require_name(name, names, "noise level")] = float(text)
    inertial = {name: stated.pop(name) for name in COLUMNS["imu"] if name in stated}
    return {**stated, "imu": inertial}


def _pairs(entries: Sequence[str], option: str, example: str) -> list[tuple[str, str]]:
    parts = [part.partition("=") for entry in entries for part in re.split(r",(?=[^,]*=)", entry)]
    for name, _, text in parts:
        if not (name.strip() and text.strip()):
            raise CovaryError(f"{option} {name}: write NAME=VALUE, as in {option} {example}.")
    return [(name.strip(), text.strip()) for name, _, text in parts]


def _sources(
    mapped: Sequence[str], wanted: Mapping[str, Sequence[str]], tables: Mapping[str, Table]
) -> dict[str, dict[str, MappedColumn]]:
    """An entry that names no sensor applies to each file that has its column."""
    sources: dict[str, dict[str, MappedColumn]] = {name: {} for name in tables}
    for key, text in sorted(_pairs(mapped, "--map", "accel=acc_fwd"), key=lambda p: "." in p[0]):
        sensor, _, column = key.rpartition(".")
        names = [require_name(sensor, list(tables), "log")] if sensor else list(tables)
        column = require_name(column, sorted({c for n in names for c in wanted[n]}), "quantity")
        found = {n: _source(tables[n], text) for n in names if column in wanted[n]}
        having = {n: source for n, source in found.items() if tables[n].find(source.column)}
        for name, source in (having or found).items():
            sources[name][column] = source._replace(column=tables[name].column(source.column))
    return sources


def _source(table: Table, text: str) -> MappedColumn:
    parts = _SCALED.fullmatch(text)
    if parts is None or text in table.columns:
        return MappedColumn(text)
    sign, before, column, operator, after, shift = parts.groups()
    factor = float(f"{sign}{before or 1}") * float(after or 1)
    if not 0 < abs(factor) < np.inf:
        raise CovaryError(f"--map ...={text}: the factor must be finite, and not zero.")
    factor = factor / float(after) ** 2 if operator == "/" else factor
    return MappedColumn(column.strip(), factor, float("".join((shift or "0").split())))


def _find(table: Table, column: str) -> MappedColumn | None:
    spelled = (table.find(spelling) for spelling in (column, *SPELLINGS.get(column, ())))
    return next((MappedColumn(found) for found in spelled if found), None)


def _needed(name: str, table: Table, column: str, source: MappedColumn | None) -> MappedColumn:
    if source is None:
        other = " (or x and y)" if column in DEGREES else ""
        raise CovaryError(
            f"{table.name} has no column {column!r}{other}, which --{name} needs. It has "
            f"{', '.join(table.columns[:20])}. Say which it is with --map {column}=COLUMN."
        )
    return source


def _read(name: str, table: Table, sources: list[MappedColumn], sd: MappedColumn | None) -> Log:
    time, *values = sources
    log = read_file(name, table, time.column, [v.column for v in values], sd.column if sd else None)
    if log.dated and time.factor != 1:
        raise CovaryError(
            f"{table.name}: column {time.column!r} holds dates, which take no factor."
        )
    if np.isnan(log.values).all():
        raise CovaryError(f"{table.name} has no number in {listing(v.column for v in values)}.")
    return checked(
        log._replace(
            times=log.times / (1 / time.factor) + time.shift,  # 300 * 0.001 might miss 0.3
            values=log.values * [value.factor for value in values] + [v.shift for v in values],
            sd=None if sd is None or log.sd is None else log.sd * sd.factor,
        )
    )


def _refuse_absurd(log: Log) -> None:
    """Loggers write such numbers for "unknown", and the year 1970 before they have the time."""
    if (absurd := abs(log.values) > ABSURD).any():
        row, column = np.argwhere(absurd)[0]
        raise CovaryError(
            f"{log.where(row)}: no drive has a reading of {log.values[row, column]:g}. Correct it, "
            "or name it with --missing."
        )
    apart = abs(log.times - np.median(log.times))
    if apart.max() > ABSURD:
        raise CovaryError(
            f"{log.where(int(apart.argmax()))}: the time is years from the others. Correct it or "
            "remove the row; for nanoseconds, pass --map t=t/1e9."
        )


def _refuse_days(log: Log) -> None:
    """A spreadsheet's dates are days since 1900, which as seconds would be too close together."""
    times = np.unique(log.times)
    if len(times) > 1 and 3e4 < times[0] < 7e4 and np.median(np.diff(times)) < 2e-4:
        raise CovaryError(
            f"{log.where(0)}: the time {log.times[0]:.12g} looks like a spreadsheet's count of "
            "days. If it is, pass --map 't=t*86400'; if it is seconds, --map t=t."
        )


def _refuse_milliseconds(imu: Log) -> None:
    intervals = np.diff(np.unique(imu.times))
    if len(intervals) and (usual := np.median(intervals)) >= SLOWEST_IMU:
        raise CovaryError(
            f"{imu.where(1)}: rows are {usual:g} seconds apart, which is too slow for an IMU. For "
            "milliseconds, pass --map t=t/1000; if it is right, --map t=t."
        )


def _refuse_degrees(imu: Log) -> None:
    if (fast := abs(imu.values[:, 1]) > FASTEST_TURN).mean() > 0.02:
        row = int(fast.argmax())
        raise CovaryError(
            f"{imu.where(row)}: a yaw rate of {imu.values[row, 1]:g} rad/s, like many more, is "
            "over a turn a second. For degrees, pass --map yaw_rate=yaw_rate/57.29578; if it is "
            "right, --map yaw_rate=yaw_rate."
        )
