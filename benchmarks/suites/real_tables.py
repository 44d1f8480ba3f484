"""The default model on real tables of up to 1,000 rows, beside its peers."""

from benchmarks.real.comparison import compare


def rows():
    yield from compare("small", 0.88, 20)
