import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv
from covary.plot import geometry

BODY = cv.Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)


@pytest.mark.parametrize("units", [(1, 1), (1e8, 1e-4), (1e-12, 1e-12)])
def test_an_outline_is_at_one_distance_in_any_units(units):
    offsets = geometry.outline((BODY * units).ellipse(0.95)) / units - [70, 170]
    squared = np.einsum("ni,ij,nj->n", offsets, np.linalg.inv([[144, 72], [72, 100]]), offsets)
    assert_allclose(squared, stats.chi2.ppf(0.95, 2))


def test_a_singular_outline_lies_on_the_support():
    path = geometry.outline(cv.Gaussian([0, 0], cov=[[1, 2], [2, 4]]).ellipse(0.95))
    assert_allclose(path[:, 1], 2 * path[:, 0], atol=1e-12)
    assert path[:, 0].max() == pytest.approx(1.959964)


def test_diameters_are_the_principal_axes():
    long, short = geometry.diameters(cv.Gaussian([0, 0], cov=[[5, -2], [-2, 2]]).ellipse(radius=1))
    assert_allclose(long[1], np.sqrt(6 / 5) * np.array([2, -1]))
    assert_allclose(short[1], np.sqrt(1 / 5) * np.array([1, 2]))


def test_a_bell_is_the_density_and_a_constant_is_a_spike():
    bell, spike = geometry.bell(BODY["height"]), geometry.bell(cv.Gaussian(3, sd=0))
    assert_allclose(bell.density, stats.norm.pdf(bell.x, 170, 10))
    assert set(spike.x) == {3}
    assert [each.max() for each in geometry.heights([bell, spike])] == [1, 1]


def test_the_regression_line_passes_through_the_conditional_means():
    path = geometry.regression_line(BODY, 1, np.array([170, 190]))
    assert_allclose(path, [[70, 170], [84.4, 190]])


def test_ranges_come_from_sds_and_a_constant_has_room():
    ranges = geometry.extent(cv.Gaussian([70, 5, 0], sd=[2, 0, 0]))
    assert_allclose(ranges, [[63, 77], [4.5, 5.5], [-1, 1]])


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 1e3), st.integers(-30, 30))
def test_ticks_are_few_and_inside(low, width, power):
    ends = np.array([low, low + width]) * 10.0**power
    shares = (geometry.ticks(ends, 10) - ends[0]) / np.ptp(ends)
    assert 3 <= len(shares) <= 11
    assert (abs(shares - 0.5) <= 0.5 + 1e-6).all()
