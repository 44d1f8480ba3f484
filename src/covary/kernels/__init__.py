"""Compiled loops over rows and over time.

Importing Numba and loading a kernel takes about half a second, so callers import the modules of
this package only when the work is large.
"""

# From this many numbers on, row-wise work goes to a kernel. The choice depends on size alone, so
# that a call gives the same bits whatever ran before it.
LARGE = 100_000
