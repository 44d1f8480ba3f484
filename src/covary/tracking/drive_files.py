"""The files of a drive, under whatever column names they have."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from covary.data.files.options import Reading
from covary.data.files.spelling import require_name
from covary.data.files.table import Table
from covary.errors import CovaryError
from covary.names import listing
from covary.tracking.clocks import clock_of_day, epoch_unit
from covary.tracking.formats import open_log
from covary.tracking.headers import find_header
from covary.tracking.imu import RAW
from covary.tracking.levels import Levels
from covary.tracking.logs import QUALITY, Log, checked, read_file, with_extras
from covary.tracking.vehicle import PLANAR

ABSURD = 1e8  # metres, or seconds: twice round the earth, or three years
DEGREES, METRES = ("lat", "lon"), ("x", "y")
CLAIMS = (*QUALITY, "speed", "course")  # what a receiver may add to its fixes
# The sets of columns that each file may have, the preferred first; and those that it may add.
FORMS = {"gps": (DEGREES, METRES), "lidar": (METRES,), "imu": (PLANAR, RAW), "speed": (("speed",),)}
OPTIONAL = {"gps": ("sd", *CLAIMS), "lidar": ("sd",), "imu": (), "speed": ("sd",)}

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SCALED = re.compile(
    rf"(-?)\s*(?:({_NUMBER})\s*\*)?(.+?)(?:([*/])\s*(-?{_NUMBER}))?\s*([-+]\s*{_NUMBER})?"
)


class MappedColumn(NamedTuple):
    """A column of a file, and the factor and shift that bring it to SI units."""

    column: str
    factor: float = 1.0
    shift: float = 0.0
    is_clock: bool = False  # whether it then has the digits HHMMSS
    mapped: bool = False  # by the user
    confirmed: bool = False  # as right, however it looks: by an entry like t=t or t=time*1


class DriveFile(NamedTuple):
    log: Log
    sources: dict[str, MappedColumn]  # of the time, and then of each value
    velocity: Log | None = None  # a receiver's speed and course


def read_drive(
    paths: Mapping[str, str], mapped: Sequence[str], reading: Reading
) -> dict[str, DriveFile]:
    """Each sensor's file. ``mapped`` holds entries like "yaw_rate=-gyro_z" or "gps.t=ms/1000"."""
    wanted = {name: ("t", *sum(FORMS[name], ()), *OPTIONAL[name]) for name in paths}
    tables = {name: open_log(path, reading) for name, path in paths.items()}
    sources, files = _sources(mapped, wanted, tables), {}
    for name, table in tables.items():
        headers = {quantity: find_header(quantity, table.columns) for quantity in wanted[name]}
        found = {quantity: MappedColumn(*header) for quantity, header in headers.items() if header}
        files[name] = _read(name, table, found | sources[name])
    return files


def stated_levels(entries: Sequence[str], sensors: Sequence[str]) -> dict[str, Levels]:
    """The noise levels in entries like "gps=2" or "yaw_rate=0.005", by sensor."""
    names = [n for sensor in sensors for n in (PLANAR if sensor == "imu" else [sensor])]
    stated = {}
    for name, text in _pairs(entries, "--sd", "gps=2"):
        if not re.fullmatch(_NUMBER, text):
            raise CovaryError(f"--sd {name}={text}: the level must be a number from 0 up.")
        stated[require_name(name, names, "noise level")] = float(text)
    inertial = {name: stated.pop(name) for name in PLANAR if name in stated}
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
            confirmed = text == column or text.endswith("*1")
            header = tables[name].column(source.column)
            sources[name][column] = source._replace(column=header, mapped=True, confirmed=confirmed)
    return sources


def _source(table: Table, text: str) -> MappedColumn:
    if text not in table.columns and (clock := re.fullmatch(r"hhmmss\((.+)\)", text)):
        return _source(table, clock[1])._replace(is_clock=True)
    parts = _SCALED.fullmatch(text)
    if parts is None or text in table.columns:
        return MappedColumn(text)
    sign, before, column, operator, after, shift = parts.groups()
    factor = float(f"{sign}{before or 1}") * float(after or 1)
    if not 0 < abs(factor) < np.inf:
        raise CovaryError(f"--map ...={text}: the factor must be finite, and not zero.")
    factor = factor / float(after) ** 2 if operator == "/" else factor
    return MappedColumn(column.strip(), factor, float("".join((shift or "0").split())))


def _form(name: str, table: Table, found: Mapping[str, MappedColumn]) -> Sequence[str]:
    """The quantities that a file holds: those that the user mapped, or the most nearly whole."""

    def fit(form: Sequence[str]) -> tuple[bool, float]:
        present = [found[quantity] for quantity in form if quantity in found]
        return any(source.mapped for source in present), len(present) / len(form)

    form = max(FORMS[name], key=fit)
    if lacking := next((quantity for quantity in ("t", *form) if quantity not in found), None):
        others = [f" (or {', '.join(f)})" for f in FORMS[name] if f != form and lacking != "t"]
        raise CovaryError(
            f"{table.name} has no column {lacking!r}{''.join(others)}, which --{name} needs. It "
            f"has {', '.join(table.columns[:20])}. Say which it is with --map {lacking}=COLUMN."
        )
    return form


def _read(name: str, table: Table, found: Mapping[str, MappedColumn]) -> DriveFile:
    form, extras = _form(name, table, found), [q for q in OPTIONAL[name] if q in found]
    time, sources = found["t"], [found[quantity] for quantity in (*form, *extras)]
    try:
        log = read_file(name, table, time.column, [source.column for source in sources])
    except CovaryError as error:
        # A column that only has a likely name, such as a direction of "NE", need not be numbers.
        for quantity in set(extras) & set(CLAIMS):
            if not found[quantity].mapped and f"column {found[quantity].column!r}" in str(error):
                file = _read(name, table, {q: each for q, each in found.items() if q != quantity})
                note = f"Sensor {name!r}: Left out {found[quantity].column!r}, which holds text."
                return file._replace(log=file.log._replace(notes=[*file.log.notes, note]))
        raise
    if log.dated and time.factor != 1:
        raise CovaryError(
            f"{table.name}: column {time.column!r} holds dates, which take no factor."
        )
    if np.isnan(log.values[:, : len(form)]).all():
        empty = listing(source.column for source in sources[: len(form)])
        raise CovaryError(f"{table.name} has no number in {empty}.")
    times = log.times / (1 / time.factor) + time.shift  # 300 * 0.001 might miss 0.3
    if time.is_clock:
        times = clock_of_day(times)
    elif not time.mapped and time.column.lower() != "t":  # t itself is always in seconds
        times = times / epoch_unit(times[~np.isnan(times)])
    values = log.values * [s.factor for s in sources] + [s.shift for s in sources]
    log, velocity = log._replace(times=times, values=values), None
    if "speed" in extras:
        named = dict(zip(extras, values[:, len(form) :].T, strict=True))
        both = np.column_stack([named["speed"], named.get("course", np.full(len(times), np.nan))])
        known = (abs(np.nan_to_num(both)) < ABSURD).all(axis=1) & ~np.isnan(times)
        if (both[known, 0] >= 0).any():
            velocity = checked(log._replace(values=np.where(known[:, None], both, np.nan)))
    return DriveFile(
        checked(with_extras(log, extras)), {q: found[q] for q in ("t", *form)}, velocity
    )
