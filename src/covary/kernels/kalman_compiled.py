"""The loops of a linear model, compiled. Importing this lets any kernel call the Kalman steps."""

import inspect
from types import ModuleType
from typing import Any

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
from covary.kernels.kalman_views import STEP_OPTIONS, share

# These do so little that a call would be most of their time.
_BRIEF = {"copy", "clear", "swap", "length", "padded", "weigh", "correct", "remember"}
_BRIEF |= {"_move", "_find_residuals", "_advance", "_standardize"}


def functions(module: ModuleType) -> dict[str, Any]:
    """Those that the module itself defines, by name."""
    found = inspect.getmembers(module, inspect.isfunction)
    return {name: function for name, function in found if function.__module__ == module.__name__}


def loop(function: Any) -> Any:
    """A kernel that calls steps, and so must not allocate."""
    compiled = kernel(function)
    compiled.targetoptions.update(STEP_OPTIONS)
    return compiled


for _module in (kalman_rows, kalman_flat, kalman, kalman_exact, kalman_series, kalman_score):
    for _name, _function in functions(_module).items():
        _body = getattr(kalman_lanes, _name) if _module is kalman_rows else _function
        share(_function, _body, inline=_name in _BRIEF)

forward = loop(kalman_series.forward)
backward = loop(kalman_series.backward)
covariances = loop(kalman_series.covariances)
score = loop(kalman_score.score)
