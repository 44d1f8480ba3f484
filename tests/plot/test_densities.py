import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import covary as cv
from covary import plot
from covary.plot import densities

WIDE = cv.Gaussian({"x": 0, "y": 0}, sd=[1, 2], corr=0.5)
NEEDLE = cv.Mixture([WIDE, WIDE / 100 + 5], [0.7, 0.3])


@pytest.mark.parametrize("subject", [NEEDLE, WIDE.given(x=cv.above(3))], ids=["mixture", "range"])
def test_a_contour_holds_its_share_of_the_draws(subject):
    heights, grid = subject.pdf(subject.sample(20_000, rng=0)), densities.grid(subject)
    for mass in 0.25, 0.5, 0.95:
        assert np.mean(heights > grid.level(mass)) == pytest.approx(mass, abs=0.015)


def test_a_curve_resolves_a_narrow_component_and_a_step():
    mixed, cut = plot.curves(NEEDLE["x"], WIDE.given(x=cv.above(0))["x"]).lines
    x, y = mixed.get_data()
    assert_allclose(y, 0.7 * stats.norm.pdf(x) + 0.3 * stats.norm.pdf(x, 5, 0.01))
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(*cut.get_data()[::-1]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "draw", [plot.contours, plot.samples, plot.marginals, plot.slices, plot.surface]
)
def test_figures_of_the_plane_hold_every_component(draw):
    ax = draw(NEEDLE)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")
    assert ax.get_xlim()[0] < -2.5 < 5.03 < ax.get_xlim()[1]


def test_singular_components_leave_a_mark():
    mixture = cv.Mixture([WIDE * [0, 1], WIDE * 0 + 3], [0.75, 0.25])
    segment, point = plot.contours(mixture).lines
    assert_allclose(np.ptp(segment.get_xydata(), axis=0), [0, 4 * 1.96], atol=0.01)
    assert_allclose(point.get_xydata(), 3)
    labels = [text.get_text() for text in plot.ellipse(mixture).get_legend().get_texts()]
    assert labels == ["weight 0.75", "weight 0.25"]
    with pytest.raises(cv.CovaryError, match=r"plot\.contours"):
        plot.surface(mixture)
