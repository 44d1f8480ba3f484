"""The decorators that compile: a ``kernel`` is called from Python, and a ``step`` from a kernel."""

import inspect
from collections.abc import Callable, Container
from contextlib import suppress
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import config
from numba.core.codegen import get_host_cpu_features

from covary.kernels.simd.cache import KernelCache
from covary.kernels.simd.linking import KernelCompiler, link
from covary.kernels.simd.matrices import as_passed

Function = TypeVar("Function", bound=Callable[..., Any])

# A caller's float64 matrix, in C order, Fortran order or strided, writable or not.
ANY_ROWS = "Array(f8, 2, 'A', readonly=True)"
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_AVX512 = "+avx512f" in _FEATURES

# The other fast-math flags assume that there is no NaN, and NaN marks a hole.
_OPTIONS = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy", "no_cfunc_wrapper": True}
# Code that allocates nothing need not count references, which would cost more than its sums.
# Those are not reordered, or the sum down a column would be vectorised with slow gathers.
_WITHOUT_ALLOCATION = {**_OPTIONS, "_nrt": False, "fastmath": {"contract"}}


def kernel(function: Function, *, allocates: bool = True) -> Function:
    """Compile ``function`` on first use, to run without the GIL, and cache it on disk."""
    options = _OPTIONS if allocates else _WITHOUT_ALLOCATION
    compiled = numba.njit(nogil=True, pipeline_class=KernelCompiler, **options)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles its own
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def kernel_for(*arguments: str) -> Callable[[Function], Function]:
    """Like ``kernel``, but compiled on import, for these Numba types and what converts to them."""

    def decorate(function: Function) -> Function:
        compiled: Any = kernel(function)
        compiled.compile(f"({', '.join(arguments)},)")
        compiled.disable_compile()
        return cast(Function, compiled)

    return decorate


def step(function: Function) -> Function:
    """Compile a part of a kernel. Python cannot call it.

    It counts no references, so it must not allocate, or return an array to a caller that does.
    """
    link(function, function, _WITHOUT_ALLOCATION, types.unliteral)
    return function


def allocating(function: Function) -> Function:
    """A ``step`` that counts references, and so may allocate. Only such code may call it."""
    link(function, function, _OPTIONS, types.unliteral)
    return function


def inlined(function: Function) -> Function:
    """A ``step`` that does so little that a call would be most of its time."""
    link(function, function, {**_WITHOUT_ALLOCATION, "forceinline": True}, types.unliteral)
    return function


def share(function: Any, body: Any = None, *, inline: bool = False) -> None:
    """Let kernels call a plain function, as ``body`` if that is given. Python calls the original.

    It is a ``step`` in which each matrix is a ``Matrix``, whatever the layout that was passed.
    """
    link(function, body or function, {**_WITHOUT_ALLOCATION, "forceinline": inline}, as_passed)


def share_all(*modules: ModuleType, inline: Container[str] = ()) -> None:
    """``share`` each function that these modules define, unless kernels can already call it."""
    for module in modules:
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not hasattr(function, "compiled"):
                share(function, inline=name in inline)
