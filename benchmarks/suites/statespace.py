"""The Kalman filter and smoother. Every side is built, run, and asked for means and covariances."""

import warnings
from functools import partial

import numpy as np
from dynamax.linear_gaussian_ssm import inference as dynamax
from kalman_py import KalmanFilter
from statsmodels.tsa.statespace import kalman_filter, kalman_smoother
from statsmodels.tsa.statespace.structural import UnobservedComponents

import covary as cv
from benchmarks.harness import memory, race
from benchmarks.peers import jax, random_cov

# States, readings, steps; then the targets with gaps, without, and for the smoother.
SIZES = [
    (2, 1, 20_000, 5, 3, 3),
    (6, 3, 20_000, 5, 3, 3),
    (15, 5, 5_000, 2, 2, 5),
    (40, 10, 2_000, 1, 2, 2),
]


def problem(size, count, steps, seed=0):
    rng = np.random.default_rng(seed)
    F, H = 0.95 * np.linalg.qr(rng.normal(size=(size, size)))[0], rng.normal(size=(count, size))
    matrices = F, 0.1 * random_cov(rng, size), H, random_cov(rng, count)
    ys = model(*matrices).simulate(steps, rng=rng).readings
    return matrices, ys, np.where(rng.random(ys.shape) < 0.15, np.nan, ys)


def model(F, Q, H, R):
    prior = cv.Gaussian(np.zeros(len(F)), sd=1)
    return cv.StateSpace(prior, transition=F, process_cov=Q, observation=H, noise_cov=R)


def ours(verb, matrices, ys):
    states = getattr(model(*matrices), verb)(ys).states
    return states.mean, states.cov


def statsmodels(verb, matrices, ys, **options):
    """Its low-level filter, with no model around it, asked for as little else as it can be."""
    F, Q, H, R = matrices
    peer = kalman_smoother.KalmanSmoother(len(H), len(F), len(F), **options)
    peer.bind(np.ascontiguousarray(ys))
    peer["transition"], peer["selection"], peer["state_cov"] = F, np.eye(len(F)), Q
    peer["design"], peer["obs_cov"] = H, R
    peer.initialize_known(np.zeros(len(F)), np.eye(len(F)))
    if verb == "filter":
        unwanted = kalman_filter.MEMORY_NO_GAIN | kalman_filter.MEMORY_NO_SMOOTHING
        done = peer.filter(conserve_memory=unwanted)
        return done.filtered_state.T, done.filtered_state_cov.T
    done = peer.smooth(kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV)
    return done.smoothed_state.T, done.smoothed_state_cov.T


def both_statsmodels(verb, matrices, ys):
    job = partial(statsmodels, verb, matrices, ys)
    one_by_one = partial(job, filter_method=kalman_filter.FILTER_UNIVARIATE)
    return {"statsmodels": job, "statsmodels, univariate": one_by_one}


@jax.jit
def _dynamax(F, Q, H, R, ys):
    parameters = dynamax.make_lgssm_params(np.zeros(len(F)), np.eye(len(F)), F, Q, H, R)
    done = dynamax.lgssm_filter(parameters, ys)
    return done.filtered_means, done.filtered_covariances


def with_dynamax(matrices, ys):
    return jax.block_until_ready(_dynamax(*matrices, ys))


def with_kalman_py(matrices, ys):
    F, Q, H, R = matrices
    back = np.linalg.inv(F)  # its prior is one step before the first reading
    peer = KalmanFilter(F, H, Q, R, np.zeros(len(F)), back @ (np.eye(len(F)) - Q) @ back.T)
    done = peer.filter(ys, backend="jax")
    return jax.block_until_ready((done.means, done.covs))


def many_series():
    """dynamax maps its filter over the series; statsmodels would take them one at a time."""
    matrices, _, _ = problem(4, 2, 1)
    ys = model(*matrices).simulate(200, series=1000, rng=0).readings
    mapped = jax.jit(jax.vmap(_dynamax, in_axes=(None, None, None, None, 0)))
    peers = {"dynamax": lambda: jax.block_until_ready(mapped(*matrices, ys))}
    return race(
        "filter, 1,000 series of 200 steps", partial(ours, "filter", matrices, ys), peers, 2
    )


def learning():
    """A level that wanders, from a flat start."""
    rng = np.random.default_rng(0)
    ys = rng.normal(size=20_000).cumsum() + 3 * rng.normal(size=20_000)

    def with_covary():
        parts = {"transition": 1, "process_cov": 1, "observation": 1, "noise_cov": 1}
        learned = cv.StateSpace(cv.Gaussian.flat(1), **parts).learn(ys)
        return [learned.noise_cov.item(), learned.process_cov.item()]

    def with_statsmodels():
        peer = UnobservedComponents(ys, "local level", use_exact_diffuse=True)
        return peer.fit(disp=False, return_params=True)

    agree = partial(np.testing.assert_allclose, rtol=1e-2)
    return race("learn, 20,000 steps", with_covary, {"statsmodels": with_statsmodels}, 2, agree)


def rows():
    warnings.filterwarnings("ignore", "The univariate filtering approach")
    for size, count, steps, with_gaps, without, smoother in SIZES:
        matrices, ys, gappy = problem(size, count, steps)
        shape = f"{size} states, {count} read, {steps:,} steps"
        for verb, target in (("filter", with_gaps), ("smooth", smoother)):
            job, peers = (
                partial(ours, verb, matrices, gappy),
                both_statsmodels(verb, matrices, gappy),
            )
            yield race(f"{verb} with gaps, {shape}", job, peers, target)
        peers = both_statsmodels("filter", matrices, ys)
        peers["dynamax"] = partial(with_dynamax, matrices, ys)
        peers["kalman-py"] = partial(with_kalman_py, matrices, ys)
        job = partial(ours, "filter", matrices, ys)
        yield race(f"filter without gaps, {shape}", job, peers, without)

    yield many_series()
    yield learning()
    matrices, _, gappy = problem(1, 1, 100)
    job, peers = (
        partial(ours, "filter", matrices, gappy),
        both_statsmodels("filter", matrices, gappy),
    )
    yield race("filter with gaps, 1 state, 100 steps", job, peers, 3)
    matrices, _, gappy = problem(6, 3, 1_000_000)
    yield memory("loglik, 1,000,000 steps", partial(model(*matrices).loglik, gappy))
