"""Scoring, sampling, small calls and batches."""

import numpy as np
import pandas as pd
import polars as pl
import torch
from gmr import MVN
from scipy import stats

import covary as cv
from benchmarks.harness import memory, race
from benchmarks.peers import jax, random_cov

# Variables, rows, and the targets for `logpdf` and for `sample`.
SIZES = [(3, 2_000_000, 12, 8), (30, 250_000, 8, 8), (230, 30_000, 6, 8), (2000, 3000, 2, 2.5)]


def rows():
    for size, count, for_logpdf, for_sample in SIZES:
        yield from scoring(size, count, for_logpdf)
        yield sampling(size, count, for_sample)
    yield from layouts()
    yield small_call()
    yield from verbs(4, (), "d = 4", 0.2)
    yield from verbs(4, (100_000,), "100,000 Gaussians of d = 4", 1)
    yield from verbs(2000, (), "d = 2,000", 0.8)


def scoring(size, count, target):
    rng = np.random.default_rng(size)
    mean, cov = rng.normal(size=size), random_cov(rng, size)
    x = rng.multivariate_normal(mean, cov, count, method="cholesky")
    g, frozen = cv.Gaussian(mean, cov=cov), stats.multivariate_normal(mean, cov)
    normal = torch.distributions.MultivariateNormal(
        *map(torch.tensor, (mean, cov)), validate_args=False
    )
    compiled = jax.jit(lambda x: jax.scipy.stats.multivariate_normal.logpdf(x, mean, cov))
    tensor, array = torch.tensor(x), jax.numpy.asarray(x)
    peers = {
        "SciPy": lambda: frozen.logpdf(x),
        "PyTorch": lambda: normal.log_prob(tensor),
        "JAX": lambda: compiled(array).block_until_ready(),
    }
    yield race(f"`logpdf`, {count:,} x {size}", lambda: g.logpdf(x), peers, target)


def sampling(size, count, target):
    rng = np.random.default_rng(size)
    mean, cov = rng.normal(size=size), random_cov(rng, size)
    g = cv.Gaussian(mean, cov=cov)

    def same_moments(ours, theirs):
        for draws in (ours, theirs):
            white = np.linalg.solve(np.linalg.cholesky(cov), (draws[:3000] - mean).T)
            np.testing.assert_allclose(white @ white.T / 3000, np.eye(size), atol=0.13)

    return race(
        f"`sample`, {count:,} x {size}",
        lambda: g.sample(count, rng=rng),
        {"NumPy": lambda: rng.multivariate_normal(mean, cov, count, method="cholesky")},
        target,
        same_moments,
    )


def layouts():
    rng, names = np.random.default_rng(0), list("abcdefghijk")
    cov, x = random_cov(rng, 11), rng.normal(size=(700_000, 11))
    g, frozen = cv.Gaussian(np.zeros(11), cov=cov, names=names), stats.multivariate_normal(cov=cov)
    inputs = {
        "Fortran order": np.asfortranarray(x),
        "float32": x.astype(np.float32),
        "strided": x[::2],
        "pandas": pd.DataFrame(x, columns=names),
        "Polars": pl.DataFrame(x, schema=names),
        "1,000 rows": x[:1000],
    }
    for kind, points in inputs.items():
        peer = {"SciPy": lambda points=points: frozen.logpdf(points)}
        target = 1 if len(points) < 10_000 else 4
        yield race(
            f"`logpdf`, d = 11, {kind}", lambda points=points: g.logpdf(points), peer, target
        )
    thin = rng.normal(size=(11, 6))
    singular = cv.Gaussian(np.zeros(11), cov=thin @ thin.T)
    theirs = stats.multivariate_normal(cov=thin @ thin.T, allow_singular=True)
    on = singular.sample(700_000, rng=0)
    yield race(
        "`logpdf`, d = 11, rank 6",
        lambda: singular.logpdf(on),
        {"SciPy": lambda: theirs.logpdf(on)},
        4,
    )
    many = rng.normal(size=(7_000_000, 11))
    yield memory("Memory of `logpdf`, 7,000,000 x 11", lambda: g.logpdf(many))
    yield memory("Memory of `sample`, 7,000,000 x 11", lambda: g.sample(len(many), rng=0))


def small_call():
    rng = np.random.default_rng(0)
    mean, cov, point = rng.normal(size=4), random_cov(rng, 4), rng.normal(size=2)

    def theirs():
        rest = MVN(mean=mean, covariance=cov).condition(np.array([1, 3]), np.array([0.5, -1]))
        return stats.multivariate_normal.logpdf(point, rest.mean, rest.covariance)

    def ours():
        return cv.Gaussian(mean, cov=cov).given({1: 0.5, 3: -1.0}).logpdf(point)

    return race("Build, condition and score, d = 4", ours, {"gmr with SciPy": theirs}, 2)


def verbs(size, batch, label, target):
    """Against the textbook formulas, which check nothing and fail on singular or vague input."""
    rng, half, solve = np.random.default_rng(size), size // 2, np.linalg.solve
    roots = rng.normal(size=(2, *batch, size, 2 * size))
    (mean, other_mean), (cov, other_cov) = (
        rng.normal(size=(2, *batch, size)),
        roots @ roots.mT / size,
    )
    g, other = cv.Gaussian(mean, cov=cov), cv.Gaussian(other_mean, cov=other_cov)
    H, facts = rng.normal(size=(2, size)), dict.fromkeys(range(half), 1.0)

    def update(cross, spread, residual, rest=slice(None)):
        gain = solve(spread, cross).mT
        return mean[..., rest] + np.matvec(gain, residual), cov[..., rest, rest] - gain @ cross

    def logpdf():
        lower = np.linalg.cholesky(cov)
        z = solve(lower, (other_mean - mean)[..., None])[..., 0]
        volume = np.log(lower.diagonal(0, -2, -1) * np.sqrt(2 * np.pi)).sum(-1)
        return -np.vecdot(z, z) / 2 - volume

    def kl():
        shift = mean - other_mean
        both = solve(other_cov, cov + shift[..., None] * shift[..., None, :])
        volumes = np.linalg.slogdet(other_cov)[1] - np.linalg.slogdet(cov)[1]
        return (np.linalg.trace(both) - size + volumes) / 2

    def moments(after):
        return after.mean, after.cov

    known, rest = cov[..., :half, :], slice(half, None)
    jobs = {
        "Build and score": (lambda: cv.Gaussian(mean, cov=cov).logpdf(other_mean), logpdf),
        "`given`": (
            lambda: moments(g.given(facts)),
            lambda: update(known[..., half:], known[..., :half], 1 - mean[..., :half], rest),
        ),
        "`observe`": (
            lambda: moments(g.observe([1, 1], H, sd=1)),
            lambda: update(H @ cov, H @ cov @ H.T + np.eye(2), 1 - mean @ H.T),
        ),
        "`fuse`": (
            lambda: moments(g.fuse(other)),
            lambda: update(cov, cov + other_cov, other_mean - mean),
        ),
        "`kl`": (lambda: g.kl(other), kl),
    }
    for verb, (ours, formula) in jobs.items():
        yield race(f"{verb}, {label}", ours, {"bare NumPy": formula}, target)
