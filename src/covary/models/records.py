"""Checked reading of the JSON objects in a model file. A fault is a ``ValueError``."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from covary.errors import CovaryError


def read_list(record: dict[str, Any], key: str) -> list[Any]:
    require(isinstance(record[key], list), f"{key!r} must be a list")
    return record[key]  # type: ignore[no-any-return]


def read_numbers(
    record: dict[str, Any],
    key: str,
    shape: tuple[int, ...],
    low: float = -np.inf,
    high: float = np.inf,
) -> Any:
    cells = record[key] if isinstance(record[key], list) else [record[key]]
    require(set(map(type, cells)) <= {int, float, bool}, f"{key!r} must hold numbers")
    values = np.array(record[key], float)
    require(values.shape == shape, f"{key!r} has shape {values.shape}, but {shape} is needed")
    within = np.isfinite(values) & (low <= values) & (values <= high)
    require(bool(within.all()), f"{key!r} holds an impossible number")
    return values if shape else float(values)


def plain_name(name: Hashable) -> Any:
    name = name.item() if isinstance(name, np.generic) else name
    if isinstance(name, tuple):
        return [plain_name(part) for part in name]
    if isinstance(name, str | int) or (isinstance(name, float) and np.isfinite(name)):
        return name
    raise CovaryError(f"The column name {name!r} cannot be saved. Use text or numbers as names.")


def read_name(name: Any) -> Hashable:
    require(isinstance(name, str | int | float | list), "a name must be text or a number")
    return tuple(map(read_name, name)) if isinstance(name, list) else name


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
