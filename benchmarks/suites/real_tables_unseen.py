"""The same on tables that no default was chosen on. Keep it so: choose none on these."""

from benchmarks.real.comparison import compare


def rows():
    yield from compare("unseen", 0.88, 20)
