"""The model file: JSON that holds every bit, described in docs/model-file.md."""

import json
import os
from typing import Any, NamedTuple

import numpy as np

from covary.data.choosing import MOST_COLUMNS
from covary.data.files.atomic import whole_file
from covary.data.schema import Column, Schema
from covary.errors import CovaryError
from covary.models.gaussian import record as gaussian_record
from covary.models.gaussian.fitted import GaussianFit
from covary.models.margins import Margins
from covary.models.mixture import record as mixture_record
from covary.models.mixture.fitted import MixtureFit
from covary.models.records import plain_name, read_list, read_name, read_numbers, require
from covary.models.support import Support
from covary.models.time_series.timing import Timing
from covary.names import Names, as_names

FORMAT, VERSION = "covary model", 2
GROUPS = "covary models by group"
MOST_BYTES = 2**29  # room for a model of the most columns


class Parts(NamedTuple):
    """The fields of a ``Model``."""

    schema: Schema
    margins: Margins
    support: Support
    single: GaussianFit | None
    mixture: MixtureFit | None
    family: str
    timing: Timing | None


def to_record(parts: Parts) -> dict[str, Any]:
    """The model as a JSON object."""
    schema, margins, support, single, mixture, family, timing = parts
    return {
        "format": FORMAT,
        "version": VERSION,
        "family": family,
        "names": [plain_name(name) for name in schema.names],
        "log": [plain_name(name) for name in margins.log],
        "notes": list(schema.notes),
        "columns": [_column_record(column, support, i) for i, column in enumerate(schema.columns)],
        "gaussian": single and gaussian_record.to_record(single),
        "mixture": mixture and mixture_record.to_record(mixture),
        "time": timing and timing.to_record(),
    }


def _column_record(column: Column, support: Support, i: int) -> dict[str, Any]:
    if column.levels is not None:
        labels = [
            level if isinstance(level, bool | int | float) else str(level)
            for level in column.levels
        ]
        return {"labels": labels, "ordered": column.ordered}
    limits = {"low": float(support.low[i]), "high": float(support.high[i])}
    record: dict[str, Any] = {side: end for side, end in limits.items() if np.isfinite(end)}
    levels = support.levels[i].tolist() if i in support.levels else None
    extras = {"whole": bool(support.whole[i]), "levels": levels, "unit": column.unit}
    return record | {key: value for key, value in extras.items() if value}


def write(record: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Save a JSON object, with a line for each key."""
    lines = (f"  {json.dumps(key)}: {json.dumps(record[key], allow_nan=False)}" for key in record)
    text = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if len(text) > MOST_BYTES:
        raise _too_large(path)
    with whole_file(path) as stream:
        stream.write(text)


def read(path: str | os.PathLike[str]) -> Any:
    """The JSON document in a file."""
    try:
        with open(os.fspath(path), "rb") as stream:
            if os.fstat(stream.fileno()).st_size > MOST_BYTES:
                raise _too_large(path)
            text = b"".join(stream.read(2**20) for _ in range(MOST_BYTES // 2**20))
    except (OSError, TypeError) as cause:
        raise CovaryError(f"Cannot read {path}: {getattr(cause, 'strerror', cause)}.") from None
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as cause:
        raise _damaged(path, f"it is not whole JSON ({cause})") from None


def by_group(record: Any, origin: str) -> tuple[str | None, dict[str | None, Any]]:
    """The column of labels, and each label's record. The label None is for the whole table."""
    if not (isinstance(record, dict) and record.get("format") == GROUPS):
        return None, {None: record}
    match record:
        case {"by": str(by), "models": [_, *_] as pairs} if all(map(_is_labelled, pairs)):
            return by, dict(pairs)
    raise _damaged(origin, "it does not list its groups")


def _is_labelled(pair: Any) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str | None)


def from_record(record: Any, origin: str) -> Parts:
    """The parts of the model that a JSON object describes, with each field checked."""
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise CovaryError(
            f"{origin} is not a covary model file. Make one with Model.save or covary fit -o."
        )
    if type(version := record.get("version")) is not int or version < 1:
        raise _damaged(origin, f"its version is {version!r:.40}")
    if version > VERSION:
        raise CovaryError(
            f"{origin} has format version {version}, which is newer than the {VERSION} that this "
            "covary reads. Upgrade covary."
        )
    try:
        return _parts(record)
    except KeyError as key:
        raise _damaged(origin, f"it lacks {key}") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as cause:
        raise _damaged(origin, str(cause).rstrip(".")) from None


def _parts(record: dict[str, Any]) -> Parts:
    names, log = (as_names(map(read_name, read_list(record, key)), key) for key in ("names", "log"))
    require(0 < len(names) <= MOST_COLUMNS, f"'names' must have 1 to {MOST_COLUMNS} entries")
    require(set(log) <= set(names), "'log' has a name that 'names' lacks")
    margins, notes = Margins.with_logs(names, log), tuple(read_list(record, "notes"))
    require(all(isinstance(note, str) for note in notes), "'notes' must be text")
    if record["version"] == 1:  # one Gaussian, whose keys stood beside the names
        first = {"family": "gaussian", "columns": [{}] * len(names), "gaussian": record}
        record = first | {"mixture": None}
    require(record["family"] in ("auto", "gaussian"), "'family' must be auto or gaussian")
    columns, support = _columns(names, read_list(record, "columns"))
    schema = Schema(columns, notes, record["mixture"] is not None)
    numbers = tuple(column.name for column in columns if not column.is_category)
    require(schema.bounds or numbers == tuple(names), "a model with categories needs a 'mixture'")
    require(set(log) <= set(numbers), "'log' names a category")
    require(not numbers or isinstance(record["gaussian"], dict), "'gaussian' must be an object")
    return Parts(
        schema,
        margins,
        support,
        gaussian_record.from_record(record["gaussian"], numbers) if numbers else None,
        mixture_record.from_record(record["mixture"], schema, support, margins)
        if schema.bounds
        else None,
        record["family"],
        Timing.from_record(record["time"], len(names)) if record.get("time") else None,
    )


def _columns(names: Names, records: list[Any]) -> tuple[tuple[Column, ...], Support]:
    described = len(records) == len(names) and all(isinstance(each, dict) for each in records)
    require(described, "'columns' must have an object for each name")
    columns, support, levels = [], Support.unlimited(len(names)), {}
    for i, (name, record) in enumerate(zip(names, records, strict=True)):
        if "labels" in record:
            labels = tuple(read_list(record, "labels"))
            plain = bool(labels) and all(isinstance(label, str | int | float) for label in labels)
            require(plain, "'labels' must be text or numbers")
            columns.append(Column(name, labels, bool(record["ordered"])))
            levels[i] = np.arange(len(labels), dtype=float)
            continue
        columns.append(Column(name, unit=str(record.get("unit", ""))))
        for side, limits in (("low", support.low), ("high", support.high)):
            limits[i] = read_numbers(record, side, ()) if side in record else limits[i]
        support.whole[i] = bool(record.get("whole"))
        if "levels" in record:
            levels[i] = read_numbers(record, "levels", (max(len(read_list(record, "levels")), 1),))
            require(bool((np.diff(levels[i]) > 0).all()), "'levels' must ascend")
    require(bool((support.low <= support.high).all()), "a column's 'low' is above its 'high'")
    return tuple(columns), Support(support.low, support.high, support.whole, levels)


def _damaged(origin: Any, fault: str) -> CovaryError:
    return CovaryError(f"{origin} is a damaged model file: {fault}. Fit the table again.")


def _too_large(path: Any) -> CovaryError:
    return CovaryError(
        f"{path} is over {MOST_BYTES // 2**20} MiB, the limit for a model file. Fit fewer columns."
    )
