"""The model file: JSON that holds every bit, described in docs/model-file.md."""

import json
import os
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.algebra.belief import Belief
from covary.data.columns import MOST_COLUMNS
from covary.data.files.atomic import whole_file
from covary.distributions.gaussian import belief_of, from_belief
from covary.errors import CovaryError
from covary.models.estimation.uncertainty import Uncertainty
from covary.names import as_names

if TYPE_CHECKING:
    from covary.models.model import Model

FORMAT, VERSION = "covary model", 1
GROUPS = "covary models by group"
MOST_BYTES = 2**29  # room for a model of the most columns


def to_record(model: "Model") -> dict[str, Any]:
    """The model as a JSON object."""
    belief, known = belief_of(model.gaussian), model.uncertainty
    return {
        "format": FORMAT,
        "version": VERSION,
        "names": [_plain(name) for name in model.names],
        "log": [_plain(name) for name in model.log],
        "n": model.n,
        "loglik": model.loglik,
        "ddof": model.ddof,
        "shrink": model.shrink,
        "notes": list(model.notes),
        "mean": belief.mean.tolist(),
        "factor": [np.trim_zeros(row, "b").tolist() for row in belief.factor],
        "signs": model.signs.tolist(),
        "uncertainty": {
            field: np.asarray(value, float).tolist()
            for field, value in vars(known).items()
            if not field.startswith("_")
        },
        "robust": model.robust,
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


def to_fields(record: Any, origin: str) -> dict[str, Any]:
    """The fields of the ``Model`` that a JSON object describes, each of them checked."""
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
        return _fields(record)
    except KeyError as key:
        raise _damaged(origin, f"it lacks {key}") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as cause:
        raise _damaged(origin, str(cause).rstrip(".")) from None


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    names, log = (as_names(map(_label, _list(record, key)), key) for key in ("names", "log"))
    _require(0 < len(names) <= MOST_COLUMNS, f"'names' must have 1 to {MOST_COLUMNS} entries")
    _require(set(log) <= set(names), "'log' has a name that 'names' lacks")
    size, notes, robust = len(names), _list(record, "notes"), record["robust"]
    _require(all(isinstance(note, str) for note in notes), "'notes' must be text")
    _require(robust is None or isinstance(robust, dict), "'robust' must be null or an object")
    for key in robust or ():
        _numbers(robust, key, ())
    n = _numbers(record, "n", (), 1)
    belief = Belief(_numbers(record, "mean", (size,)), _factor(_list(record, "factor"), size))
    return {
        "gaussian": from_belief(belief, names),
        "n": int(n) if n.is_integer() else n,
        "loglik": _numbers(record, "loglik", ()),
        "log": log,
        "shrink": _numbers(record, "shrink", (), 0, 1),
        "ddof": _numbers(record, "ddof", (), 0, np.nextafter(n, 0)),
        "notes": tuple(notes),
        "signs": _numbers(record, "signs", (size,), -1, 1),
        "uncertainty": _uncertainty(record["uncertainty"], size),
        "robust": robust,
    }


def _factor(rows: list[Any], size: int) -> np.ndarray:
    _require(len(rows) == size, f"'factor' must have {size} rows")
    factor = np.zeros((size, size))
    for target, row in zip(factor, rows, strict=True):
        _require(
            isinstance(row, list) and len(row) <= size, "'factor' has a row of the wrong length"
        )
        target[: len(row)] = _numbers({"factor": row}, "factor", (len(row),), -2e154, 2e154)
    return factor


def _uncertainty(record: Any, size: int) -> Uncertainty:
    _require(isinstance(record, dict), "'uncertainty' must be an object")
    curve, tiny = (max(len(_list(record, "knots")), 1),), 1e-100
    knots = _numbers(record, "knots", curve, 0, size)
    _require(bool((np.diff(knots) > 0).all()), "'knots' must ascend")
    return Uncertainty(
        _numbers(record, "counts", (size,), 1, 1 / tiny),
        _numbers(record, "shared", (size,), tiny, 1 / tiny),
        _numbers(record, "bias", (), tiny, 1),
        _numbers(record, "leverage", (), 0, 1),
        _numbers(record, "cost", (), 0, 1),
        tuple(knots.tolist()),
        tuple(_numbers(record, "stretch", curve, tiny, 1 / tiny).tolist()),
    )


def _label(name: Any) -> Hashable:
    _require(isinstance(name, str | int | float | list), "a name must be text or a number")
    return tuple(map(_label, name)) if isinstance(name, list) else name


def _list(record: dict[str, Any], key: str) -> list[Any]:
    _require(isinstance(record[key], list), f"{key!r} must be a list")
    return record[key]  # type: ignore[no-any-return]


def _numbers(
    record: dict[str, Any],
    key: str,
    shape: tuple[int, ...],
    low: float = -np.inf,
    high: float = np.inf,
) -> Any:
    cells = record[key] if isinstance(record[key], list) else [record[key]]
    _require(set(map(type, cells)) <= {int, float, bool}, f"{key!r} must hold numbers")
    values = np.array(record[key], float)
    _require(values.shape == shape, f"{key!r} has shape {values.shape}, but {shape} is needed")
    within = np.isfinite(values) & (low <= values) & (values <= high)
    _require(bool(within.all()), f"{key!r} holds an impossible number")
    return values if shape else float(values)


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _damaged(origin: Any, fault: str) -> CovaryError:
    return CovaryError(f"{origin} is a damaged model file: {fault}. Fit the table again.")


def _too_large(path: Any) -> CovaryError:
    return CovaryError(
        f"{path} is over {MOST_BYTES // 2**20} MiB, the limit for a model file. Fit fewer columns."
    )
