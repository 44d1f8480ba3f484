"""The filter is conditioning, done a step at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import covary as cv
from covary.kernels.kalman.series import STEADY_STEPS
from covary.statespace import grouping

pytestmark = pytest.mark.usefixtures("either_body")


def random_problem(seed, n, m, steps=6, *, varying=False, flat=0, push=None, noise=None):
    """A model, and readings with gaps that it can have made. ``push`` and ``noise`` are ranks."""
    rng = np.random.default_rng(seed)

    def matrix(rows, columns):
        return rng.normal(size=(steps, rows, columns) if varying else (rows, columns))

    def cov(size, rank):
        factor = matrix(size, size + 2 if rank is None else rank)
        return factor @ factor.mT

    parts = {
        "transition": matrix(n, n) / np.sqrt(n),
        "process_cov": cov(n, push),
        "control": matrix(n, 2),
        "observation": matrix(m, n),
        "noise_cov": cov(m, noise),
    }
    prior = cv.Gaussian(rng.normal(size=n), factor=rng.normal(size=(n, n)) + 2 * np.eye(n))
    controls = rng.normal(size=(steps, 2))
    ys = cv.StateSpace(prior, **parts).simulate(steps, controls, rng=rng).readings
    ys[rng.random(ys.shape) < 0.25] = np.nan
    if flat:
        prior = cv.Gaussian.flat(n)
        if flat < n:
            prior = prior.observe(rng.normal(size=n - flat), np.eye(n)[flat:], sd=2)
    return prior, parts, ys, controls


def whole_joint(prior, parts, steps, controls):
    """All the states as one Gaussian, with the matrix and the noise of all the readings."""
    F, Q, B, H, R = (np.broadcast_to(part, (steps, *part.shape[-2:])) for part in parts.values())
    n = F.shape[-1]
    reach = np.zeros((steps, n, steps, n))  # of each state, on the first state and on each move
    for t in range(steps):
        reach[t] = np.tensordot(F[t - 1], reach[t - 1], 1) if t else 0
        reach[t, :, t] = np.eye(n)
    reach = reach.reshape(steps * n, steps * n)
    drift = np.einsum("tij,tj->ti", B, controls)[:-1].ravel()
    moves = cv.Gaussian(drift, cov=block_diag(*Q[:-1]))
    joint = (reach[:, :n] @ prior).add_independent(reach[:, n:] @ moves)
    return joint, block_diag(*H), block_diag(*R)


def assert_same(ours, theirs, tolerance=1e-8):
    scale = max(np.max(theirs.sd, where=np.isfinite(theirs.sd), initial=0), 1)
    assert_allclose(ours.mean, theirs.mean, rtol=tolerance, atol=tolerance * scale)
    assert_allclose(ours.cov, theirs.cov, rtol=tolerance, atol=tolerance * scale**2)


def check_against_the_joint(prior, parts, ys, controls, *, loglik=True):
    model, (steps, m), n = cv.StateSpace(prior, **parts), ys.shape, len(prior.names)
    joint, through, noise = whole_joint(prior, parts, steps, controls)
    filtered, smoothed = model.filter(ys, controls), model.smooth(ys, controls)
    everything = joint.observe(ys.ravel(), through, cov=noise)
    for t in range(steps):
        now, so_far = list(range(t * n, (t + 1) * n)), ys.ravel().copy()
        so_far[(t + 1) * m :] = np.nan
        assert_same(filtered.states.batch[t], joint.observe(so_far, through, cov=noise)[now])
        assert_same(smoothed.states.batch[t], everything[now])
    if loglik:
        found = [filtered.loglik, smoothed.loglik, model.loglik(ys, controls)]
        assert_allclose(found, everything.log_evidence, rtol=1e-8)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 3), (8, 2), (9, 9), (17, 4), (3, 18), (26, 5)])
@pytest.mark.parametrize("varying", [False, True])
def test_filter_and_smoother_equal_conditioning_the_whole_joint(n, m, varying):
    check_against_the_joint(*random_problem(n + m, n, m, varying=varying))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "kind",
    [
        {"n": 3, "m": 1, "flat": 3},
        {"n": 4, "m": 3, "flat": 2, "varying": True},
        {"n": 3, "m": 2, "flat": 3, "noise": 0},
        {"n": 3, "m": 3, "flat": 1, "noise": 2, "push": 1},
        {"n": 3, "m": 2, "push": 0},
        {"n": 4, "m": 3, "noise": 1, "varying": True},
    ],
    ids=str,
)
def test_so_they_do_with_flat_priors_and_singular_noise(seed, kind):
    check_against_the_joint(*random_problem(seed, **kind, steps=8))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [{"push": 0, "noise": 0}, {"push": 1, "noise": 1}], ids=str)
def test_so_they_do_with_redundant_exact_readings(seed, kind):
    check_against_the_joint(*random_problem(seed, 3, 4, **kind), loglik=False)


@pytest.mark.parametrize(
    ("transition", "observation"),
    [
        ([[1, 0], [0, 1]], [[1, 1]]),  # only their sum is ever known
        ([[1, 0], [0, 1]], [[1, 0]]),  # one is never read
        ([[0.5, 0], [1, 0]], [[1, 0]]),  # one is forgotten before it is read
        ([[0.3, 0.3], [0.7, 0.7]], [[1, 1]]),  # their difference is forgotten
    ],
)
def test_what_the_readings_never_settle_stays_flat(transition, observation):
    _, parts, ys, controls = random_problem(0, 2, 1)
    parts |= {
        "transition": np.array(transition, float),
        "observation": np.array(observation, float),
    }
    check_against_the_joint(cv.Gaussian.flat(2), parts, ys, controls, loglik=False)


@pytest.mark.parametrize("kind", [{}, {"flat": 3}, {"noise": 1}], ids=str)
def test_units_change_nothing(kind):
    prior, parts, ys, controls = random_problem(1, 3, 2, steps=40, **kind)
    state, sensor = np.array([1e-9, 1, 1e11]), np.array([1e7, 1e-8])
    scaled = cv.StateSpace(
        prior * state,
        transition=parts["transition"] * np.outer(state, 1 / state),
        process_cov=parts["process_cov"] * np.outer(state, state),
        control=parts["control"] * state[:, None],
        observation=parts["observation"] * np.outer(sensor, 1 / state),
        noise_cov=parts["noise_cov"] * np.outer(sensor, sensor),
    ).smooth(ys * sensor, controls)
    plain = cv.StateSpace(prior, **parts).smooth(ys, controls)
    assert_same(scaled.states / state, plain.states)
    assert_allclose(scaled.innovations, plain.innovations, atol=1e-9)


@pytest.mark.parametrize("same_gaps", [False, True])
@pytest.mark.parametrize("flat", [0, 2])
def test_a_batch_equals_a_loop(same_gaps, flat):
    prior, parts, one, _ = random_problem(2, 3, 2, flat=flat)
    rng, model = np.random.default_rng(0), cv.StateSpace(prior, **parts)
    ys, controls = rng.normal(size=(2, 3, 6, 2)), rng.normal(size=(3, 6, 2))
    ys[..., np.isnan(one)] = np.nan
    ys[1, 2, 4] = ys[1, 2, 4] if same_gaps else np.nan
    for verb in (model.filter, model.smooth, lambda ys, u: model.forecast(ys[..., :4, :], 2, u)):
        batch = verb(ys, controls)
        for index in np.ndindex(2, 3):
            alone = verb(ys[index], controls[index[1]])
            assert_same(batch.states.batch[index], alone.states, 1e-12)
            assert_allclose(batch.loglik[index], alone.loglik)
            assert_allclose(batch.innovations[index], alone.innovations)


@pytest.mark.parametrize("series", [2 * 67, 131])
def test_series_that_share_their_gaps_keep_their_own_priors(series):
    prior, parts, _, controls = random_problem(2, 2, 1, steps=3)
    rng = np.random.default_rng(0)
    means, ys = rng.normal(size=(series, 2)), rng.normal(size=(series, 3, 1))
    batch = cv.StateSpace(prior + means, **parts).smooth(ys, controls)
    for i in (0, 66, 67, series - 1):
        alone = cv.StateSpace(prior + means[i], **parts).smooth(ys[i], controls)
        assert_same(batch.states.batch[i], alone.states, 1e-12)
        assert_allclose(batch.loglik[i], alone.loglik)


def test_a_batch_of_priors_equals_a_loop():
    _, parts, ys, controls = random_problem(3, 2, 2)
    priors = cv.Gaussian.flat(2).observe([[1, 2], [np.nan, 3], [np.nan, np.nan]], sd=[1, 2])
    batch = cv.StateSpace(priors, **parts).filter(ys, controls)
    for i, prior in enumerate(priors.batch):
        assert_same(
            batch.states.batch[i], cv.StateSpace(prior, **parts).filter(ys, controls).states
        )


def test_a_forecast_is_filtering_nothing():
    prior, parts, ys, controls = random_problem(4, 3, 2, varying=True)
    model, ys[4:] = cv.StateSpace(prior, **parts), np.nan
    forecast = model.forecast(ys[:4], 2, controls[:-1])
    assert_same(forecast.states, model.filter(ys, controls).states.batch[4:], 1e-12)
    H, cov = parts["observation"][4:], forecast.states.cov
    assert_allclose(forecast.readings.cov, H @ cov @ H.mT + parts["noise_cov"][4:])
    assert_allclose(forecast.readings.mean, np.matvec(H, forecast.states.mean))


def test_filtering_can_resume_from_a_forecast():
    prior, parts, ys, controls = random_problem(5, 3, 1, steps=10, flat=3)
    model = cv.StateSpace(prior, **parts)
    so_far = model.forecast(ys[:2], 1, controls[:2])
    rest = cv.StateSpace(so_far.states.batch[0], **parts).filter(ys[2:], controls[2:])
    whole = model.filter(ys, controls)
    assert_same(rest.states, whole.states.batch[2:])
    assert_allclose(so_far.loglik + rest.loglik, whole.loglik)


@pytest.mark.parametrize("kind", [{}, {"noise": 1}, {"varying": True}], ids=str)
def test_neither_blocks_nor_reused_gains_change_the_answer(kind, monkeypatch):
    prior, parts, _, controls = random_problem(6, 3, 2, steps=300, **kind)
    parts["transition"] *= 0.5
    model = cv.StateSpace(prior, **parts)
    ys = model.simulate(300, controls, rng=0).readings
    ys[100], ys[200:, 0] = np.nan, np.nan
    usual = model.smooth(ys, controls)
    steady = np.array_equal(*model.filter(ys, controls).states.cov[-2:])
    assert steady == ("varying" not in kind)
    monkeypatch.setattr(grouping, "BLOCK", 1)
    assert_same(model.smooth(ys, controls).states, usual.states, 1e-11)
    if not kind:
        every_step = parts | {"transition": np.tile(parts["transition"], (300, 1, 1))}
        thorough = cv.StateSpace(prior, **every_step).smooth(ys, controls)
        assert_same(usual.states, thorough.states, 1e-11)
        assert_allclose(usual.loglik, thorough.loglik, rtol=1e-12)


def test_a_spread_that_goes_round_is_not_steady():
    prior, steps = cv.Gaussian([0, 0, 0], sd=[1, 1, 2]), 5 * STEADY_STEPS
    swap = [[0.1, 0, 0], [0, 0, 1], [0, 1, 0]]
    model = cv.StateSpace(
        prior, transition=swap, process_cov=np.diag([1, 0, 0]), observation=[1, 0, 0], noise_cov=1
    )
    assert_allclose(model.filter(np.zeros(steps)).states.sd[:, 1], [1, 2] * (steps // 2))


TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]


def tripling(turn):
    """The first reading alone fixes the noise, but only by a recursion that triples any error."""
    F, push = np.array([[0, 1, 0], [0, 0, 0], [0, 0, 0.8]]), np.array([[1, 0], [3, 0], [0, 1]])
    return cv.StateSpace(
        cv.Gaussian(np.zeros(3), sd=1),
        transition=turn @ F @ turn.T,
        process_cov=turn @ push @ push.T @ turn.T,
        observation=turn.T,
        noise_cov=np.diag([0, 0, 1]),
    )


def test_round_off_cannot_grow_behind_redundant_readings():
    truth, ys = tripling(np.eye(3)).simulate(80, rng=0)
    plain, turned = tripling(np.eye(3)).smooth(ys), tripling(TURN).smooth(ys)
    assert_allclose(plain.states.mean[:, :2], truth[:, :2], atol=1e-12)
    assert_same(TURN.T @ turned.states, plain.states, 1e-11)
    assert_allclose(turned.loglik, plain.loglik, rtol=1e-12)
    ys[70, 1] += 1e-8
    with pytest.raises(cv.CovaryError, match="Reading 1 in row 70 is impossible"):
        tripling(TURN).filter(ys)


@pytest.mark.parametrize("turn", [np.eye(3), TURN], ids=["plain", "turned"])
def test_round_off_that_grows_through_a_gap_in_them_is_refused(turn):
    truth, ys = tripling(np.eye(3)).simulate(50, rng=0)
    ys[20:24, 1] = np.nan
    assert_allclose((tripling(turn).filter(ys).states.mean @ turn)[:, :2], truth[:, :2], atol=1e-11)
    ys[20:45, 1] = np.nan  # which would leave errors of 1e-5 or more, in states with no spread
    with pytest.raises(cv.CovaryError, match=r"in row 3\d is swamped by round-off"):
        tripling(turn).filter(ys)
