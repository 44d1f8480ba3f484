"""Checked reading of the JSON objects in a model file. A fault is a ``ValueError``."""

from typing import Any

import numpy as np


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


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
