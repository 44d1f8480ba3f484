"""The standard worked examples of the subject, each with its number computed elsewhere."""

import math

import numpy as np
import pytest
from scipy import stats

import covary as cv

DAY = cv.JointTable(
    [[0.05, 0.10, 0.30], [0.10, 0.15, 0.10], [0.15, 0.04, 0.01]],
    {"weather": ["sunny", "cloudy", "rainy"], "mood": ["grumpy", "neutral", "happy"]},
)
BODY = cv.Gaussian({"weight": 70, "height": 170}, cov=[[144, 72], [72, 100]])
SECOND = cv.Gaussian([1, 2], cov=[[2, 1.2], [1.2, 1]])


def unit(corr):
    return cv.Gaussian([0, 0], sd=1, corr=corr)


def test_joint_table():
    assert DAY["weather"].probabilities == pytest.approx([0.45, 0.35, 0.20])
    assert DAY["mood"].probabilities == pytest.approx([0.30, 0.29, 0.41])
    assert DAY.given(weather="rainy").probabilities == pytest.approx([0.75, 0.20, 0.05])


def test_conditional_expectation():
    score = {"mood": {"grumpy": -1, "neutral": 0, "happy": 1}}
    assert DAY.given(weather="rainy").expectation(score) == pytest.approx(-0.7)
    by_weather = DAY.expectation(score, given="weather")
    assert by_weather("rainy") == pytest.approx(-0.7)
    assert by_weather.distribution.probabilities == pytest.approx([0.2, 0.35, 0.45])
    means = by_weather.mean, by_weather.distribution.expectation("expectation")
    assert (*means, DAY.expectation(score)) == pytest.approx([0.11] * 3)


def test_independence():
    square = cv.JointTable.from_counts({(x, x * x): 1 for x in (-1, 0, 1)}, ["x", "y"])
    assert square.covariance("x", "y") == pytest.approx(0, abs=1e-16)
    assert not square.independent("x", "y")
    g = cv.Gaussian([1, 2], cov=np.diag([4, 9]))
    assert g.mutual_information(0, 1) == pytest.approx(0, abs=1e-16)
    assert g.pdf([0, 3]) == pytest.approx(g[0].pdf(0) * g[1].pdf(3))


def test_density():
    assert cv.Gaussian(0, sd=1).pdf(0) == pytest.approx(0.3989, abs=5e-5)
    assert unit(0.9).pdf([1.5, 1.5]) > unit(0).pdf([1.5, 1.5])
    ticks = 1 + (np.arange(100) + 0.5) / 100
    volume = unit(0.9).pdf(np.stack(np.meshgrid(ticks, ticks), axis=-1)).mean()
    assert unit(0.9).prob(1, 2).value == pytest.approx(volume, rel=1e-4)


def test_marginal():
    assert (unit(0.8)[0].mean, unit(0.8)[0].cov) == pytest.approx((0, 1))


def test_conditioning():
    for height, mean in (190, 84.4), (150, 55.6):
        weight = BODY.given(height=height)["weight"]
        assert (weight.mean, weight.cov) == pytest.approx((mean, 92.16))
    assert BODY.regression("weight", on="height") == pytest.approx((0.72, -52.4, 92.16))
    first = SECOND.given({1: 3})[0]
    assert (first.mean, first.cov) == pytest.approx((2.2, 0.56))
    first = cv.Gaussian([0, 0], cov=[[1, -0.7], [-0.7, 1.5]]).given({1: 1})[0]
    assert (first.mean, first.cov) == pytest.approx((-7 / 15, 101 / 150))


def test_mahalanobis():
    assert SECOND.mahalanobis([3, 2]) == pytest.approx(2.673, abs=5e-4)
    assert cv.Gaussian([1, 2], sd=1).mahalanobis([3, 2]) == 2


def test_principal_axes():
    rows = SECOND.sample(40, rng=0)
    _, sizes, directions = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    axes = cv.fit(rows).gaussian.principal_axes()
    assert axes.variances == pytest.approx(sizes**2 / 39)
    np.testing.assert_allclose(abs(axes.directions @ directions.T), np.eye(2), atol=1e-12)


def test_ellipses():
    assert SECOND.ellipse(radius=2).semi_axes == pytest.approx([2 * 2.8**0.5, 2 * 0.2**0.5])
    assert SECOND.ellipse(radius=2).mass == pytest.approx(1 - math.exp(-2))
    assert SECOND.ellipse(0.95).radius == pytest.approx(2.448, abs=5e-4)
    wide = cv.Gaussian([0, 0], cov=np.diag([4, 1])).ellipse()
    assert (wide.semi_axes[0] / wide.semi_axes[1], wide.angle) == pytest.approx((2, 0))


def test_region_for_the_mean():
    assert (unit(0) / math.sqrt(100)).ellipse(0.95).semi_axes == pytest.approx(
        [0.245] * 2, abs=5e-4
    )
    covered = []
    for rows in SECOND.sample((600, 10), rng=0):
        model = cv.fit(rows)
        simple = cv.Gaussian(model.gaussian.mean, cov=model.gaussian.cov / 10).ellipse(0.95)
        covered.append([simple.contains([1, 2]), model.mean_region(level=0.95).contains([1, 2])])
    assert np.mean(covered, axis=0) == pytest.approx([0.87, 0.95], abs=0.025)


def test_degenerate_gaussian():
    line = cv.Gaussian([0, 0], cov=[[1, 1], [1, 1]])
    assert line.logpdf([[0, 0], [0, 0.1]]) == pytest.approx([-1.2655, -np.inf], abs=5e-5)
    np.testing.assert_allclose(*line.sample(5, rng=0).T)


def test_affine_map():
    matrix, shift = np.array([[1, 2], [0, -1], [3, 1]]), np.array([1, 0, 5])
    moved = matrix @ SECOND + shift
    np.testing.assert_allclose(moved.mean, matrix @ [1, 2] + shift)
    np.testing.assert_allclose(moved.cov, matrix @ [[2, 1.2], [1.2, 1]] @ matrix.T)
    assert (np.array([1, 0]) @ SECOND).cov == pytest.approx(SECOND[0].cov)


def test_product():
    product = unit(0.7).fuse(unit(-0.5))
    np.testing.assert_allclose(product.cov, np.array([[7, 1.5], [1.5, 7]]) / 22)
    assert math.exp(product.log_evidence) == pytest.approx(0.0799784, abs=5e-8)


def test_exponential_family():
    precision, x = np.linalg.inv([[2, 1.2], [1.2, 1]]), np.array([0.3, 1.1])
    eta1, eta2 = SECOND.natural
    np.testing.assert_allclose(eta1, precision @ [1, 2])
    np.testing.assert_allclose(eta2, -precision / 2)
    assert SECOND.log_partition() == pytest.approx(3.46009, abs=5e-6)
    first, second = SECOND.sufficient_statistics(x)
    exponent = eta1 @ first + (eta2 * second).sum() - SECOND.log_partition()
    assert exponent - math.log(2 * math.pi) == pytest.approx(SECOND.logpdf(x))

    one, two = np.array([0.3, -0.8]), np.array([[0.5, 0.2], [0.2, -0.1]])
    ahead, behind = (
        cv.Gaussian.from_natural(eta1 + h * one, eta2 + h * two).log_partition()
        for h in (1e-6, -1e-6)
    )
    first, second = SECOND.expected_statistics()
    assert (ahead - behind) / 2e-6 == pytest.approx(first @ one + (second * two).sum())


def test_conjugate_priors():
    reading = cv.Gaussian([0, 4], sd=[1, 2])
    summed = cv.Gaussian.from_natural(
        *(a + b for a, b in zip(SECOND.natural, reading.natural, strict=True))
    )
    assert summed.kl(SECOND.observe([0, 4], sd=[1, 2])) < 1e-25
    with pytest.raises(cv.CovaryError, match="singular Gaussian has no natural parameters"):
        _ = unit(1).natural


def test_information():
    p, q = cv.Gaussian([0, 1], sd=[1, 2]), cv.Gaussian([3, 5], sd=[2, 2])
    assert p.kl(q) == pytest.approx(math.log(2) + 10 / 8 - 0.5 + 2)
    assert p.wasserstein(q) == pytest.approx(math.sqrt(9 + 16 + 1))
    assert SECOND.entropy() == pytest.approx(stats.multivariate_normal(cov=SECOND.cov).entropy())
    assert BODY.mutual_information("weight", "height") == pytest.approx(-math.log(0.8))
    assert cv.Gaussian([0, 0, 0], sd=1, corr=0.5).partial_corr[0, 1] == pytest.approx(1 / 3)


def test_change_of_variables():
    standard, double = cv.Gaussian(0, sd=1), cv.maps.affine(2)
    assert cv.Transformed(standard, double).pdf(0) == pytest.approx(0.1995, abs=5e-5)
    chained = cv.Transformed(standard, double, "exp").logpdf(math.exp(3))
    assert chained == pytest.approx(stats.norm.logpdf(1.5) - math.log(2) - 3)


def test_reparameterization():
    np.testing.assert_allclose(
        (BODY.colorize(np.eye(2)) - BODY.mean).T, [[12, 0], [6, 8]], atol=1e-13
    )
    assert BODY.whiten([82, 184]) == pytest.approx([1, 1])
