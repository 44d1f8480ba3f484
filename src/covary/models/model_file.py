"""The model file: JSON that holds every bit, described in docs/model-file.md."""

import json
import os
from collections.abc import Hashable
from typing import Any

import numpy as np

from covary.data.choosing import MOST_COLUMNS
from covary.data.files.atomic import whole_file
from covary.errors import CovaryError
from covary.models.gaussian import record as gaussian_record
from covary.models.gaussian.fitted import GaussianFit
from covary.models.margins import Margins
from covary.models.records import read_list, require
from covary.names import as_names

FORMAT, VERSION = "covary model", 2
GROUPS = "covary models by group"
MOST_BYTES = 2**29  # room for a model of the most columns


def to_record(margins: Margins, fit: GaussianFit) -> dict[str, Any]:
    """The model as a JSON object."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "names": [_plain(name) for name in margins.names],
        "log": [_plain(name) for name in margins.log],
        **gaussian_record.to_record(fit),
    }


def _plain(name: Hashable) -> Any:
    name = name.item() if isinstance(name, np.generic) else name
    if isinstance(name, tuple):
        return [_plain(part) for part in name]
    if isinstance(name, str | int) or (isinstance(name, float) and np.isfinite(name)):
        return name
    raise CovaryError(f"The column name {name!r} cannot be saved. Use text or numbers as names.")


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


def from_record(record: Any, origin: str) -> tuple[Margins, GaussianFit]:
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


def _parts(record: dict[str, Any]) -> tuple[Margins, GaussianFit]:
    names, log = (as_names(map(_label, read_list(record, key)), key) for key in ("names", "log"))
    require(0 < len(names) <= MOST_COLUMNS, f"'names' must have 1 to {MOST_COLUMNS} entries")
    require(set(log) <= set(names), "'log' has a name that 'names' lacks")
    return Margins.with_logs(names, log), gaussian_record.from_record(record, names)


def _label(name: Any) -> Hashable:
    require(isinstance(name, str | int | float | list), "a name must be text or a number")
    return tuple(map(_label, name)) if isinstance(name, list) else name


def _damaged(origin: Any, fault: str) -> CovaryError:
    return CovaryError(f"{origin} is a damaged model file: {fault}. Fit the table again.")


def _too_large(path: Any) -> CovaryError:
    return CovaryError(
        f"{path} is over {MOST_BYTES // 2**20} MiB, the limit for a model file. Fit fewer columns."
    )
