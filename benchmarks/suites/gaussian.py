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

SIZES = {2: (2_000_000, 8), 8: (1_000_000, 8), 32: (250_000, 4), 256: (30_000, 2), 2000: (3000, 1)}


def rows():
    for size, (count, target) in SIZES.items():
        yield from scoring(size, count, target)
        yield sampling(size, count)
    yield from layouts()
    yield small_call()
    yield from batches()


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


def sampling(size, count):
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
        2,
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


def batches():
    rng, count = np.random.default_rng(0), 100_000
    roots = rng.normal(size=(count, 4, 8))
    mean, cov, x = rng.normal(size=(count, 4)), roots @ roots.mT, rng.normal(size=(count, 4))
    g = cv.Gaussian(mean, cov=cov)

    def logpdf():
        lower = np.linalg.cholesky(cov)
        z = np.linalg.solve(lower, (x - mean)[..., None])[..., 0]
        return (
            -(z * z).sum(-1) / 2 - np.log(lower.diagonal(0, 1, 2)).sum(-1) - 2 * np.log(2 * np.pi)
        )

    def schur():
        gain = np.linalg.solve(cov[:, 2:, 2:], cov[:, 2:, :2]).mT
        shift = (gain @ (x - mean)[:, 2:, None])[..., 0]
        return mean[:, :2] + shift, cov[:, :2, :2] - gain @ cov[:, 2:, :2]

    def given():
        rest = g.given({2: x[:, 2], 3: x[:, 3]})
        return rest.mean, rest.cov

    work = "100,000 Gaussians, d = 4"
    yield race(
        f"Build and score {work}",
        lambda: cv.Gaussian(mean, cov=cov).logpdf(x),
        {"NumPy": logpdf},
        1,
    )
    yield race(f"`given`, {work}", given, {"NumPy": schur}, 1)
