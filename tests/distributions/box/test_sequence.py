from itertools import islice

import numpy as np
import pytest

from covary.distributions.box.sequence import BITS, blocks

POINTS = np.hstack(list(islice(blocks(40), 8)))  # 2¹³ of them


def test_each_coordinate_visits_every_cell_once():
    assert (np.sort(POINTS >> (BITS - 13)) == np.arange(2**13)).all()


@pytest.mark.parametrize("digits", [(13, 0, 0, 0), (6, 7, 0, 0), (4, 3, 6, 0), (2, 4, 4, 3)])
def test_boxes_hold_one_point_each(digits):
    """They do if each side has a multiple of its polynomial's degree in digits: 1, 1, 2 and 3."""
    cells = POINTS[:4] >> (BITS - np.array(digits)[:, None])
    assert np.unique(cells, axis=1).shape[1] == 2**13
