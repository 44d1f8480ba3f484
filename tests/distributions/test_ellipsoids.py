import json
import math

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import covary as cv


def test_tilt_and_coverage():
    tilted = cv.Gaussian([1, 2], cov=[[5, -2], [-2, 2]]).ellipse(radius=1)
    assert tilted.semi_axes == pytest.approx([math.sqrt(6), 1])
    assert math.degrees(tilted.angle) == pytest.approx(-26.565051)
    assert tilted.center.tolist() == [1, 2]
    wide = cv.Gaussian([0, 0], cov=np.diag([9, 1])).ellipse(0.95)
    assert wide.semi_axes == pytest.approx([7.34324, 2.44775], abs=5e-6)
    assert wide.angle == 0
    assert cv.Gaussian([0, 0], sd=[1, 3]).ellipse().angle == math.pi / 2
    assert repr(wide).splitlines()[3].split() == ["center", "[0", "0]"]


@pytest.mark.parametrize(("size", "rank"), [(1, 1), (2, 1), (2, 2), (6, 6), (6, 3)])
def test_an_ellipsoid_holds_its_mass(size, rank):
    g = cv.Gaussian(np.ones(size), factor=np.random.default_rng(0).normal(size=(size, rank)))
    region = g.ellipsoid(0.8)
    assert region.contains(g.sample(10_000, rng=0)).mean() == pytest.approx(0.8, abs=0.015)
    assert region.radius == pytest.approx(stats.chi(rank).ppf(0.8))
    assert g.ellipsoid(radius=region.radius).mass == pytest.approx(0.8)
    assert np.count_nonzero(region.semi_axes) == rank
    tip = region.semi_axes[0] * region.directions[0]
    assert region.contains([1 + 0.999 * tip, 1 + 1.001 * tip]).tolist() == [True, False]


def test_a_batch_equals_a_loop():
    batch = cv.Gaussian([0, 0], cov=[[[5, -2], [-2, 2]], [[1, 1], [1, 1]], [[0, 0], [0, 0]]])
    for field in "semi_axes", "angle", "radius":
        loop = [getattr(g.ellipse(), field) for g in batch.batch]
        np.testing.assert_allclose(getattr(batch.ellipse(), field), loop)


def test_pca_matches_r(shared):
    checked = 0
    for path in (shared / "tables").glob("*.json"):
        reference = json.loads(path.read_text())
        rows = pd.read_csv(path.with_suffix(".csv"))[reference["columns"]].dropna()
        g = cv.Gaussian(rows.mean(), cov=rows.cov())
        for kind, scaled in ("covariance", g), ("correlation", g / g.sd):
            if pca := reference.get("pca_complete_rows", {}).get(kind):
                axes, checked = scaled.principal_axes(), checked + 1
                np.testing.assert_allclose(axes.variances, pca["variances"], rtol=1e-10)
                np.testing.assert_allclose(
                    axes.directions[:3], pca["first_3_components"], atol=1e-10
                )
    assert checked


def test_projection_and_reconstruction():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3)) + 5, columns=list("abc"))
    axes = cv.Gaussian(rows.mean(), cov=rows.cov()).principal_axes()
    scores = axes.project(rows[["c", "a", "b"]])
    np.testing.assert_allclose(np.cov(scores.T), np.diag(axes.variances), atol=1e-12)
    np.testing.assert_allclose(axes.reconstruct(scores), rows)
    lost = (rows - axes.reconstruct(axes.project(rows, 2))).var().sum()
    assert lost / rows.var().sum() == pytest.approx(axes.explained[2])


def test_small_axes_keep_their_digits():
    sd = np.array([1e-8, 1, 1e8, 1e-3])
    g = cv.Gaussian(np.zeros(4), sd=sd, corr=0.5)
    with mp.workdps(80):
        exact = sorted(map(float, mp.eigsy(mp.matrix(g.cov.tolist()), eigvals_only=True)))
    np.testing.assert_allclose(g.principal_axes().variances[::-1], exact, rtol=1e-12)


def test_ties_have_a_fixed_sign():
    for corr in np.linspace(-0.9, 0.9, 10):
        assert (cv.Gaussian([0, 0], sd=1, corr=corr).principal_axes().directions[:, 0] > 0).all()


def test_pytorch_arrays_stay_so():
    torch = pytest.importorskip("torch")
    sd = torch.tensor([3.0, 1.0], requires_grad=True)
    ellipse = cv.Gaussian(torch.zeros(2), sd=sd).ellipse(radius=2)
    ellipse.semi_axes[0].backward()
    assert sd.grad.tolist() == pytest.approx([2, 0])
    assert ellipse.contains([5, 0])
    assert ellipse.angle == 0


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda g: g.ellipse(95), "mass is 95, but must be between 0 and 1"),
        (lambda g: g.ellipse(0.5, radius=1), "not both"),
        (lambda g: g.ellipse(radius=-1), "radius is -1"),
        (lambda g: g[0].ellipse(), "needs 2 variables"),
        (lambda g: g.principal_axes().project([0, 0], 3), "count is 3"),
        (lambda g: g.principal_axes().reconstruct([0, 0, 0]), r"shape \(3,\)"),
        (lambda g: cv.Gaussian.flat(2).ellipse(), "flat"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(cv.CovaryError, match=message):
        attempt(cv.Gaussian([0, 0], sd=1))
