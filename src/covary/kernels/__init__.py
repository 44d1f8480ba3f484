"""Compiled loops over rows and over time.

Importing Numba and loading a kernel takes a quarter of a second, so callers import the modules of
this package only when the work is large. Every kernel has a NumPy twin for smaller work.
"""

import os
import sys

# Kernels use vector instructions, so they cannot run uncompiled. Their twins then do all the work.
ENABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")

# From this many numbers on, row-wise work goes to a kernel. The choice depends on size alone, so
# that a call gives the same bits whatever ran before it.
LARGE = 100_000 if ENABLED else sys.maxsize
MIXTURE_WORK = 150_000  # the same for a model's mixtures, in rows x components x variables


def expect_one_job() -> None:
    """Compile for larger work only, since no later job in this process will share the wait."""
    global LARGE, MIXTURE_WORK
    LARGE, MIXTURE_WORK = max(LARGE, 1_000_000), 15_000_000
