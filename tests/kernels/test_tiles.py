"""The copies that kernels make, at every size around a tile's and in every layout."""

from itertools import product

import numpy as np
from numpy.testing import assert_array_equal

from covary.kernels import tiles
from covary.kernels.simd.compiler import ANY_ROWS, kernel_for

SIZES = list(product([1, 3, 7, 8, 9, 16, 21], repeat=2))


def test_a_transpose_writes_its_corner_and_nothing_else():
    transpose = kernel_for("f8[:, :], f8[:, :]")(tiles.transpose)
    rows = np.random.default_rng(0).normal(size=(24, 24))
    for height, width in SIZES:
        out, expected = np.zeros((2, 25, 25))
        transpose(out[1 : 1 + height, 1 : 1 + width], rows)
        expected[1 : 1 + height, 1 : 1 + width] = rows.T[:height, :width]
        assert_array_equal(out, expected)


def test_rows_of_any_layout_go_into_lanes():
    lay_out = kernel_for("f8[:, ::1]", ANY_ROWS)(tiles.lay_out)
    cells = np.random.default_rng(0).normal(size=(50, 50))
    layouts = cells, cells.T, cells[::2, ::2], cells[::-1], cells.T[:, ::-1], cells[:, ::-1]
    for (count, size), whole in product(SIZES, layouts):
        block, panel = whole[:count, :size], np.zeros((size, 32))
        lay_out(panel, block)
        assert_array_equal(panel.T, block[[*range(count), *[0] * (32 - count)]])
