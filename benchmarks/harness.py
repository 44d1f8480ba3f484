"""Times covary and its peers on one job, after checking that they agree."""

import math
import time
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Job = Callable[[], Any]


class Row(NamedTuple):
    """One line of the report."""

    work: str
    figure: str
    target: str
    met: bool


def seconds(job: Job, budget: float = 0.4) -> float:
    """The best time of a warm job, over as many runs as fit the budget."""
    time.sleep(0.15)  # the threads of the last library spin for a while before they sleep
    best, deadline, runs = math.inf, time.perf_counter() + budget, 0
    while runs < (3 if best < 1 else 1) or time.perf_counter() < deadline:
        start = time.perf_counter()
        job()
        best, runs = min(best, time.perf_counter() - start), runs + 1
    return best


def close(ours: Any, theirs: Any) -> None:
    """Fail unless two arrays, or two tuples of arrays, hold the same answer."""
    pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
    for mine, other in pairs:
        np.testing.assert_allclose(np.asarray(mine), np.asarray(other), rtol=1e-6, atol=1e-6)


def race(
    work: str,
    ours: Job,
    peers: Mapping[str, Job],
    target: float,
    agree: Callable[[Any, Any], None] = close,
) -> Row:
    """The fastest peer's time over covary's. Checking the answers also warms both sides."""
    answer = ours()
    for peer in peers.values():
        agree(answer, peer())
    mine = seconds(ours)
    theirs, name = min((seconds(peer), name) for name, peer in peers.items())
    figure = f"{theirs / mine:.2f}x ({duration(mine)}; {name} {duration(theirs)})"
    return Row(work, figure, f"{target:g}x", theirs / mine >= target)


def memory(work: str, job: Job, limit_mb: float = 64) -> Row:
    """The peak memory of a warm job, beyond its input and what it returns."""
    job()
    tracemalloc.start()
    result = job()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    extra = (peak - kept) / 1e6
    return Row(work, f"{extra:.0f} MB", f"{limit_mb:g} MB", extra <= limit_mb)


def duration(value: float) -> str:
    unit, size = next(pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 0)) if value >= pair[1])
    return f"{value / (size or 1e-6):.3g} {unit}"
