"""Numba's cache on disk, keyed on all that a kernel can inline, and safe against damaged files."""

import logging
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba alone would notice a change only in the kernel's own file."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = checksum(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first import all its implementations, which only compiling needs.
            rtsys.initialize(context)
            found = self._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise nearly anything
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            _announce()
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(signature, compiled)


@cache
def _announce() -> None:
    logging.getLogger("covary").info("Compiling for this machine; later runs skip this.")


@cache
def checksum(module: str) -> int:
    """Of a module of kernels, those that it imports from, and the constants that they import."""
    waiting, parts = [module], {}
    for name in waiting:
        source = sys.modules[name]
        parts[name] = Path(str(source.__file__)).read_bytes()
        for key, value in vars(source).items():
            if isinstance(value, int | float) or hasattr(value, "_fields"):
                parts[f"{name}.{key}"] = repr(getattr(value, "_fields", value)).encode()
            if (home := _home(value)).startswith("covary.kernels.") and home not in waiting:
                waiting.append(home)
    return zlib.crc32(b"".join(parts[key] for key in sorted(parts)))


def _home(value: Any) -> str:
    """The module that defines a value or, for a function that was shared, its compiled body."""
    if isinstance(value, ModuleType):
        return value.__name__
    return str(getattr(getattr(value, "compiled", value), "__module__", ""))
