"""Keeps BLAS on one thread through a run of small products.

Its threads gain nothing on those, and on a busy machine each call waits milliseconds for them.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

from covary.kernels.threads import Result, map_chunks

_limited = Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the whole process, unless another caller already has.

    Only the thread that set a limit can lift it, so the limit ends when that caller leaves.
    """
    with ExitStack() as stack:
        if _limited.acquire(blocking=False):
            stack.callback(_limited.release)
            stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        yield


def map_blocks(work: Callable[[int, int], Result], count: int, chunk: int) -> list[Result]:
    """``map_chunks`` for work that calls BLAS, whose threads would fight with the pool's."""
    with one_blas_thread() if count > chunk else nullcontext():
        return map_chunks(work, count, chunk)


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
