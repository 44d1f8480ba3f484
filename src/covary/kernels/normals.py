"""Standard normal numbers by Marsaglia and Tsang's ziggurat, from the SFC64 generator.

NumPy draws them the same way, but branches on each one's sign, and takes four times as long.
"""

import math

import numpy as np

from covary.kernels.simd.compiler import inlined, step

_TAIL = 3.6541528853610088  # where the tail starts, if 256 layers of equal area cover the density


def _layers() -> tuple[np.ndarray, np.ndarray]:
    """The half-width of each layer, from the bottom, and the density there."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / height, _TAIL]  # the first is widened to stand for the tail too
    while len(widths) < 256:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    edges = np.array([*widths, 0.0])
    return edges, np.exp(-(edges**2) / 2)


_WIDTHS, _HEIGHTS = _layers()
_UNITS = _WIDTHS * 2.0**-52

State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


@inlined
def _advance(state: State) -> tuple[np.uint64, State]:
    a, b, c, counter = state
    bits = a + b + counter
    turned = c << np.uint64(24) | c >> np.uint64(40)
    return bits, (b ^ b >> np.uint64(11), c * np.uint64(9), turned + bits, counter + np.uint64(1))


@inlined
def _uniform(state: State) -> tuple[float, State]:
    """A number in (0, 1]."""
    bits, state = _advance(state)
    return (np.int64(bits >> np.uint64(11)) + 1) * 2.0**-53, state


@step
def fill(out: np.ndarray, seed: np.ndarray) -> None:
    """Fill a vector from the generator whose four words of state are ``seed``."""
    state, done = (seed[0], seed[1], seed[2], seed[3]), 0
    while done < len(out):
        bits, state = _advance(state)
        layer = bits & np.uint64(255)
        x = (np.int64(bits) >> 11) * _UNITS[layer]
        kept = True
        if abs(x) >= _WIDTHS[layer + np.uint64(1)]:  # not under the layer above: 1.5% of the time
            u, state = _uniform(state)
            if layer:
                low, high = _HEIGHTS[layer], _HEIGHTS[layer + np.uint64(1)]
                kept = low + u * (high - low) <= math.exp(-x * x / 2)  # no branch could be foreseen
            else:
                v, state = _uniform(state)
                while -2 * math.log(v) < (math.log(u) / _TAIL) ** 2:
                    u, state = _uniform(state)
                    v, state = _uniform(state)
                x = math.copysign(_TAIL - math.log(u) / _TAIL, x)
        out[np.uint64(done)] = x
        done += kept
