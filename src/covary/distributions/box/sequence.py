"""Points that fill a cube evenly: Niederreiter's sequence in base two, scrambled.

It is about as even as Sobol's but needs no table of starting numbers, for which SciPy takes most
of a second to import ``scipy.stats``. A polynomial over GF(2) is held as the bits of an integer.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count, islice, takewhile

import numpy as np

BITS = 30  # of a coordinate, and of a point's place in the sequence
BLOCK = 1024


def blocks(size: int) -> Iterator[np.ndarray]:
    """The binary digits of the points, ``(size, BLOCK)`` at a time."""
    first, later = _generators(size)
    for number in count():
        ones = [bit for bit in range(number.bit_length()) if number >> bit & 1]
        yield first ^ np.bitwise_xor.reduce(later[:, ones], axis=1, keepdims=True)


@lru_cache(maxsize=32)
def _generators(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The first block, and the digits that each bit of a block's number flips."""
    places = np.arange(BITS)[::-1]
    rows = np.array([list(islice(_expansions(each), BITS)) for each in _irreducibles(size)])
    # Adding earlier digits to later ones at random keeps the points even.
    mixing = np.tril(np.random.default_rng(0).integers(2, size=(size, BITS, BITS)), -1)
    matrices = (mixing + np.eye(BITS, dtype=int)) @ (rows[..., None] >> places & 1) % 2
    flips, first = (2**places @ matrices).astype("i4"), np.zeros((size, 1), "i4")
    while first.shape[1] < BLOCK:
        first, flips = np.hstack([first, first ^ flips[:, :1]]), flips[:, 1:]
    return first, flips


def _irreducibles(size: int) -> list[int]:
    found: list[int] = []
    for candidate in takewhile(lambda _: len(found) < size, count(2)):
        small = (each for each in found if 2 * each.bit_length() <= candidate.bit_length() + 1)
        if all(_divide(candidate, each)[1] for each in small):
            found.append(candidate)
    return found


def _expansions(polynomial: int) -> Iterator[int]:
    """The first digits after the point of ``xᵏ / polynomialⁿ``, each starting one place later."""
    degree, power = polynomial.bit_length() - 1, 1
    while True:
        power = _multiply(power, polynomial)
        for k in reversed(range(degree)):
            yield _divide(1 << (BITS + k), power)[0]


def _multiply(first: int, second: int) -> int:
    product = 0
    for bit in range(second.bit_length()):
        product ^= (first << bit) * (second >> bit & 1)
    return product


def _divide(rest: int, divisor: int) -> tuple[int, int]:
    quotient = 0
    while (gap := rest.bit_length() - divisor.bit_length()) >= 0:
        quotient, rest = quotient | 1 << gap, rest ^ divisor << gap
    return quotient, rest
