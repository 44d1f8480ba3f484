"""Calls a user's function of the variables, in whichever way it was written."""

import inspect
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from covary.algebra import arrays, conversion, tolerances
from covary.algebra.backend import Array, known_any, library, namespace
from covary.errors import CovaryError
from covary.names import Names, is_unnamed, listing, locate, unknown

# The parameters of their functions do not mean variables: np.sum(a) is not about a variable "a".
LIBRARIES = ("jax", "math", "numpy", "scipy", "torch")


class NamedPoint(np.lib.mixins.NDArrayOperatorsMixin):
    """One value of each variable: ``p["a"]``, ``p.a`` or ``p[0]``, and otherwise a vector."""

    def __init__(self, values: Array, names: Names) -> None:
        self._values, self._names = values, names

    def __getitem__(self, key: Any) -> Any:
        index = locate(self._names, key)
        several = isinstance(key, list | slice)
        return arrays.take(self._values, index, -1) if several else self._values[index[0]]

    def __getattr__(self, name: str) -> Any:
        if name in self._names:
            return self[name]
        if name.startswith("_") or hasattr(self._values, name):
            return getattr(self._values, name)
        raise unknown(name, self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Any]:
        yield from self._values

    def __float__(self) -> float:
        if len(self) > 1:
            raise CovaryError(
                f"The function takes a whole point for one number. {_advice(self._names)}"
            )
        return float(self._values[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._values, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        plain = (x._values if isinstance(x, NamedPoint) else x for x in inputs)
        return getattr(ufunc, method)(*plain, **options)


class Formula:
    """A function whose parameters name variables, or which takes one ``NamedPoint``."""

    def __init__(
        self, function: Callable[..., Any], names: Names, label: Hashable, takes_point: bool = False
    ) -> None:
        self._function, self.label = function, label
        wanted = _parameters(function, names)
        keys: list[Any] = [parameter.name for parameter in wanted]
        self._takes_point = takes_point or (len(keys) < 2 and not set(keys) & set(names))
        # In `lambda x: x[0] * x[1]`, x is the point even if some variable is called x.
        self.may_take_point = len(keys) == 1 and not self._takes_point
        if self._takes_point or (is_unnamed(names) and len(keys) == len(names)):
            keys = list(names)
        self._keywords = [p.name for p in wanted if p.kind is not p.POSITIONAL_ONLY]
        self.index = locate(names, keys)
        self.names = tuple(names[i] for i in self.index)

    def __call__(self, points: Array) -> Array:
        """The value at each of ``points`` ``(..., len(names))``: NaN where there is none."""
        xp = namespace(points)
        rows = xp.reshape(points, (-1, len(self.names)))
        with np.errstate(all="ignore"):
            values = None if self._takes_point else self._at_once(rows)
            values = self._one_by_one(rows) if values is None else values
        return xp.reshape(values, points.shape[:-1])

    def _at_once(self, rows: Array) -> Array | None:
        """The values from one call on whole columns, if the function treats rows separately."""
        try:
            values = self._call([rows[:, i] + 0 for i in range(len(self.names))])
        except (TypeError, ValueError, RuntimeError, IndexError):  # it was written for numbers
            return None
        if library(values) != library(rows) or values.shape != rows.shape[:1]:
            return None
        values = conversion.as_floats(values, f"The value of {self.label!r}", rows)
        gap = abs(values[-3:] - self._one_by_one(rows[-3:, :]))
        mixed = gap > tolerances.rounding(arrays.epsilon(rows)) * abs(values[-3:])
        return None if known_any(mixed) else arrays.cast(values, rows)

    def _one_by_one(self, rows: Array) -> Array:
        values = [self._at(rows[i, :] + 0) for i in range(rows.shape[0])]
        stacked = conversion.as_floats(values, f"The value of {self.label!r}", rows)
        if tuple(stacked.shape[1:]) not in ((), (1,)):
            raise CovaryError(
                f"The function for {self.label!r} returns shape {tuple(stacked.shape[1:])}, but a "
                f"variable is one number. {_advice(self.names)}"
            )
        return namespace(rows).reshape(stacked, (-1,))

    def _at(self, row: Array) -> Any:
        try:
            if self._takes_point:
                return self._function(NamedPoint(row, self.names))
            return self._call([row[i] for i in range(len(self.names))])
        except (ArithmeticError, ValueError) as cause:
            if isinstance(cause, ValueError) and not _is_domain_error(cause):
                raise
            return np.nan

    def _call(self, arguments: list[Any]) -> Any:
        split = len(arguments) - len(self._keywords)
        keywords = dict(zip(self._keywords, arguments[split:], strict=True))
        return self._function(*arguments[:split], **keywords)


def _parameters(function: Callable[..., Any], names: Names) -> list[inspect.Parameter]:
    """The parameters that need a value, or that are named after a variable."""
    if str(getattr(function, "__module__", "")).partition(".")[0] in LIBRARIES:
        return []
    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions declare none
        return []
    single = (p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p for p in single if p.default is p.empty or p.name in names]


def _advice(names: Names) -> str:
    return f"Name its parameters after variables ({listing(names)}), or index the point: p[name]."


def _is_domain_error(error: ValueError) -> bool:
    """Whether this is how ``math`` says NaN, in any version of Python."""
    return str(error).startswith(("math domain error", "expected a"))
