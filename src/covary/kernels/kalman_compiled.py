"""Importing this lets a kernel call the Kalman steps."""

import inspect
from types import ModuleType
from typing import Any

from numba.extending import overload, register_jitable

from covary.kernels import kalman, kalman_flat, kalman_lanes, kalman_rows


def _functions(module: ModuleType) -> dict[str, Any]:
    found = inspect.getmembers(module, inspect.isfunction)
    return {name: function for name, function in found if function.__module__ == module.__name__}


def _replace(function: Any, body: Any) -> None:
    overload(function, jit_options=kalman_lanes.STEP_OPTIONS, strict=False)(lambda *_: body)


for _name, _function in _functions(kalman_rows).items():
    _replace(_function, getattr(kalman_lanes, _name))
for _function in [*_functions(kalman_flat).values(), *_functions(kalman).values()]:
    register_jitable(**kalman_lanes.STEP_OPTIONS)(_function)
