import numpy as np

import covary as cv
from tests.strategies import random_gaussian


def hard(kind, size):
    """A Gaussian far from the origin, in units that span 18 orders of magnitude."""
    rng = np.random.default_rng(size)
    unit = 10 ** rng.uniform(-9, 9, size)
    if kind == "diagonal":
        return cv.Gaussian(unit * 100, sd=unit * (np.arange(size) != 1))
    return (
        random_gaussian(rng, size, rank=size // 2 + 1 if kind == "singular" else None) + 100
    ) * unit
