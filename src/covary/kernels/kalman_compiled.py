"""The loops of a linear model, compiled. Importing this lets any kernel call the Kalman steps."""

import inspect
from types import ModuleType
from typing import Any

from numba.extending import overload, register_jitable

from covary.kernels import (
    kalman,
    kalman_exact,
    kalman_flat,
    kalman_lanes,
    kalman_rows,
    kalman_score,
    kalman_series,
)
from covary.kernels.compiler import kernel


def _functions(module: ModuleType) -> dict[str, Any]:
    found = inspect.getmembers(module, inspect.isfunction)
    return {name: function for name, function in found if function.__module__ == module.__name__}


def _replace(function: Any, body: Any) -> None:
    overload(function, jit_options=kalman_lanes.STEP_OPTIONS, strict=False)(lambda *_: body)


for _name, _function in _functions(kalman_rows).items():
    _replace(_function, getattr(kalman_lanes, _name))
for _module in (kalman_flat, kalman, kalman_exact, kalman_series, kalman_score):
    for _function in _functions(_module).values():
        register_jitable(**kalman_lanes.STEP_OPTIONS)(_function)


def _loop(function: Any) -> Any:
    compiled = kernel(function)
    compiled.targetoptions.update(kalman_lanes.STEP_OPTIONS)
    return compiled


forward = _loop(kalman_series.forward)
backward = _loop(kalman_series.backward)
covariances = _loop(kalman_series.covariances)
score = _loop(kalman_score.score)
