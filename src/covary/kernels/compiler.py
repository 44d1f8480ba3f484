"""The one set of options that every kernel is compiled with."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from covary.algebra import tolerances

Function = TypeVar("Function", bound=Callable[..., Any])

# The other fast-math flags assume that there is no NaN, and NaN marks a hole.
OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy"}

# A caller's float64 matrix, in C order, Fortran order or strided, writable or not.
ANY_ROWS = "Array(f8, 2, 'A', readonly=True)"

# Numba's cache misses a change to any file but a kernel's own. It files kernels by qualified name,
# so that gets a checksum of all that a kernel can inline.
_SOURCES = [*sorted(Path(__file__).parent.rglob("*.py")), Path(tolerances.__file__)]
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, _SOURCES)))


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use, to run without the GIL, and cache it on disk."""
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles its own
        compiled.enable_caching()
    return cast(Function, compiled)


def kernel_for(*arguments: str) -> Callable[[Function], Function]:
    """Like ``kernel``, but compiled on import, for these Numba types and what converts to them."""

    def decorate(function: Function) -> Function:
        compiled: Any = kernel(function)
        compiled.compile(f"({', '.join(arguments)},)")
        compiled.disable_compile()
        return cast(Function, compiled)

    return decorate


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when a kernel is not in the cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("covary"):
            self.given = True
            logging.getLogger("covary").info("Compiling for this machine; later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
