"""The same on tables of up to 10,000 rows."""

from benchmarks.real.comparison import compare


def rows():
    yield from compare("large", 0.98, 10, with_mice=False)
