"""Keeps BLAS on one thread through a run of small products.

Its threads gain nothing on those, and on a busy machine each call waits milliseconds for them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

# The limit belongs to the whole process, so the first caller in sets it and the last out lifts it.
_lock, _limit, _callers = Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
