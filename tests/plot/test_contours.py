import numpy as np
import pytest
from matplotlib.path import Path
from scipy import stats

from covary.plot.contours import Density

WEIGHTS, MEANS = np.array([0.7, 0.3]), np.array([[0.0, 0], [1.5, 2.5]])
COVS = np.array([[[1, 0.9], [0.9, 1]], [[0.2, -0.1], [-0.1, 0.3]]]) / 4
BOXES = [np.array([[-np.inf] * 2, [np.inf] * 2]), np.array([[1.2, -np.inf], [5, np.inf]])]


def to_axes(latent):
    return np.column_stack([np.exp(latent[:, 0]), 1e6 * latent[:, 1]])


def draws_in(box):
    rng = np.random.default_rng(0)
    parts = zip(MEANS, COVS, (20_000 * WEIGHTS).astype(int), strict=True)
    draws = to_axes(np.vstack([rng.multivariate_normal(*part) for part in parts]))
    return draws[(draws == draws.clip(*box)).all(axis=1)]


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("mass", [0.5, 0.95])
def test_a_contour_holds_its_share_of_the_draws(box, mass):
    (paths,) = Density(WEIGHTS, MEANS, COVS, to_axes, box=box).contours([mass])
    inside = sum(Path(path).contains_points(draws_in(box)) for path in paths) % 2
    assert inside.mean() == pytest.approx(mass, abs=0.025)


def test_a_contour_is_level_on_the_axes():
    (paths,) = Density(WEIGHTS, MEANS, COVS, to_axes).contours([0.9], size=80)
    x, y = np.vstack(paths).T
    parts = (stats.multivariate_normal(*each) for each in zip(MEANS, COVS, strict=True))
    heights = WEIGHTS @ [part.pdf(np.column_stack([np.log(x), y / 1e6])) for part in parts] / x
    assert heights.max() < 1.1 * heights.min()


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_marginal_is_that_of_the_draws(box, axis):
    x, pdf, _ = Density(WEIGHTS, MEANS, COVS, to_axes, box=box).marginal(axis)
    held = np.cumsum(np.diff(x) * (pdf[1:] + pdf[:-1]) / 2)
    assert abs(held - (draws_in(box)[:, [axis]] <= x[1:]).mean(axis=0)).max() < 0.02
