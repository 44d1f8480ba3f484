import numpy as np
import pytest
from numpy.testing import assert_allclose

import covary as cv

F, H = np.array([[0.9, 0.2], [-0.1, 0.7]]), np.array([[1, 0.5], [0, 1], [1, -1]])
Q, R = np.array([[1, 0.4], [0.4, 0.5]]), np.array([[0.5, 0.2, 0], [0.2, 1, -0.3], [0, -0.3, 2]])


def model(process_cov=Q, noise_cov=R, prior=None, transition=F, observation=H):
    return cv.StateSpace(
        prior or cv.Gaussian([0, 0], sd=1),
        transition=transition,
        process_cov=process_cov,
        observation=observation,
        noise_cov=noise_cov,
    )


def readings(truth, steps, series=None, gaps=0.2):
    rng = np.random.default_rng(0)
    ys = truth.simulate(steps, series=series, rng=rng).readings
    return np.where(rng.random(ys.shape) < gaps, np.nan, ys)


def assert_at_the_top(learned, ys):
    """No nudge to the covariances raises the likelihood."""
    rng, top = np.random.default_rng(1), learned.loglik(ys).sum()
    for _ in range(5):
        covs = learned.process_cov, learned.noise_cov
        nudges = [1e-4 * rng.normal(size=cov.shape) for cov in covs]
        for sign in (1, -1):
            moves = [np.eye(len(nudge)) + sign * nudge for nudge in nudges]
            moved = [move @ cov @ move.T for move, cov in zip(moves, covs, strict=True)]
            nudged = model(*moved, learned.prior, learned.transition, learned.observation)
            assert nudged.loglik(ys).sum() < top


@pytest.mark.parametrize(("series", "gaps"), [(None, 0.2), (5, 0.2), (5, 0)])
@pytest.mark.parametrize("prior", [None, cv.Gaussian.flat(2)], ids=["proper", "flat"])
def test_it_finds_the_maximum_near_the_truth(series, gaps, prior):
    ys = readings(model(), 5000 // (series or 1), series, gaps)
    learned = model(1, 1, prior).learn(ys)
    assert_at_the_top(learned, ys)
    assert_allclose(learned.process_cov, Q, atol=0.15)
    assert_allclose(learned.noise_cov, R, atol=0.15)


@pytest.mark.usefixtures("either_body")
def test_of_white_noise_it_is_the_sample_covariance():
    ys = np.random.default_rng(0).normal(size=(12, 2)) @ [[1e5, 1e-3], [0, 1e-3]]
    learned = model(0, 1, cv.Gaussian.flat(2), 1, 1).learn(ys)
    assert_allclose(learned.noise_cov, np.cov(ys.T), rtol=1e-5)
    assert not learned.process_cov.any()


@pytest.mark.parametrize("start", [(1e-12, 1e-12), (1e10, 1e10), (1e-8, 1e6), (1e6, 1e-8)])
def test_the_start_does_not_matter(start):
    ys = readings(model(), 1000)
    found, usual = model(*start).learn(ys), model().learn(ys)
    assert_allclose(found.process_cov, usual.process_cov, atol=1e-5)
    assert_allclose(found.noise_cov, usual.noise_cov, atol=1e-5)


def test_a_variance_may_end_at_zero():
    ys = np.tile([1.0, -1.0], 400)  # no random walk is this restless
    learned = model(1, 1, cv.Gaussian.flat(1), 1, 1).learn(ys)
    assert learned.process_cov < 1e-12
    assert_allclose(learned.noise_cov, ys.var(ddof=1), rtol=1e-6)


def test_forms():
    ys, start = readings(model(), 1000), model(3 * Q, 2 * R)
    held = start.learn(ys, process_cov="fixed", noise_cov="diagonal")
    assert_allclose(held.process_cov, 3 * Q)
    assert_allclose(held.noise_cov, np.diag(held.noise_cov.diagonal()))
    assert held.loglik(ys) > model(3 * Q, np.diag(R.diagonal())).loglik(ys)
    scaled = start.learn(ys, process_cov="scale", noise_cov="scale")
    assert_allclose(scaled.process_cov / Q, scaled.process_cov[0, 0])
    assert_allclose(scaled.noise_cov, R * scaled.noise_cov[0, 0] / R[0, 0], atol=1e-12)
    for a, b in [(1, 0.999), (1, 1.001), (0.999, 1), (1.001, 1)]:
        assert model(a * scaled.process_cov, b * scaled.noise_cov).loglik(ys) < scaled.loglik(ys)
    assert_allclose(start.process_cov, 3 * Q)


def test_a_covariance_that_varies_is_learned_up_to_scale():
    shapes = np.random.default_rng(0).uniform(0.1, 3, size=(1999, 1, 1)) * Q
    ys = readings(model(4 * shapes), 2000)
    learned = model(shapes).learn(ys, noise_cov="fixed")
    ratio = learned.process_cov / shapes
    assert_allclose(ratio, ratio[0, 0, 0])
    assert_allclose(ratio, 4, rtol=0.1)
    assert all(model(k * ratio * shapes).loglik(ys) < learned.loglik(ys) for k in (0.999, 1.001))


def test_an_exact_sensor_stays_exact():
    ys = readings(model(Q, np.diag([1, 0, 2])), 2000)
    learned = model(1, np.diag([5, 0, 5])).learn(ys)
    assert not learned.noise_cov[1].any()
    assert_allclose(learned.noise_cov, np.diag([1, 0, 2]), atol=0.2)


def test_readings_that_fit_exactly_have_no_maximum():
    with pytest.warns(cv.CovaryWarning, match="has no maximum"):
        model(1, 1, cv.Gaussian.flat(1), 1, 1).learn(np.full(5, 3.0))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: model().learn(np.full((5, 3), np.nan)), "nothing to learn"),
        (lambda: model().learn(np.ones((5, 3)), noise_cov=R), "noise_cov must be 'full', "),
        (lambda: model([Q] * 5).learn(np.ones((5, 3)), process_cov="full"), "varies by step"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(cv.CovaryError, match=message):
        attempt()
