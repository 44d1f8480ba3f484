"""The loops of a linear model, compiled. Importing this lets any kernel call the Kalman steps."""

import inspect
from types import ModuleType
from typing import Any

from covary.kernels.compiler import kernel
from covary.kernels.kalman import exact, flat, gradient, rows, series, steps, vectors
from covary.kernels.kalman.views import STEP_OPTIONS, share

# These do so little that a call would be most of their time.
_BRIEF = {"copy", "clear", "swap", "length", "padded", "weigh", "correct", "remember"}
_BRIEF |= {"_move", "_find_residuals", "_advance", "_standardize"}


def functions(module: ModuleType) -> dict[str, Any]:
    """Those that the module itself defines, by name."""
    found = inspect.getmembers(module, inspect.isfunction)
    return {name: function for name, function in found if function.__module__ == module.__name__}


def compile_loop(function: Any) -> Any:
    """A kernel that calls steps, and so must not allocate."""
    compiled = kernel(function)
    compiled.targetoptions.update(STEP_OPTIONS)
    return compiled


for _module in (rows, flat, steps, exact, series, gradient):
    for _name, _function in functions(_module).items():
        _body = getattr(vectors, _name) if _module is rows else _function
        share(_function, _body, inline=_name in _BRIEF)

forward = compile_loop(series.forward)
backward = compile_loop(series.backward)
covariances = compile_loop(series.covariances)
score = compile_loop(gradient.score)
