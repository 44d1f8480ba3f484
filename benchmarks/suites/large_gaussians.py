"""Large dense Gaussians against the bare formulas, and low rank plus diagonal against PyTorch."""

import tracemalloc

import numpy as np
import torch

import covary as cv
from benchmarks.harness import Row, close, race
from benchmarks.peers import random_cov


def rows():
    for size in (500, 1700):
        yield from dense(size)
    yield from low_rank(1_000_000, 16, 1)
    yield from low_rank(6000, 8, 100)
    yield low_rank_memory(1_000_000, 16)


def dense(size):
    """Each side ends with the mean and the covariance in hand."""
    rng, half = np.random.default_rng(size), size // 2
    mean, other_mean = rng.normal(size=(2, size))
    cov, other_cov = random_cov(rng, size), random_cov(rng, size)
    g, other = cv.Gaussian(mean, cov=cov), cv.Gaussian(other_mean, cov=other_cov)
    H = rng.normal(size=(5, size))

    def update(cross, spread, residual, prior_mean, prior_cov):
        gain = np.linalg.solve(spread, cross).T
        return prior_mean + gain @ residual, prior_cov - gain @ cross

    def given(known):
        rest = np.setdiff1d(np.arange(size), known)
        blocks = cov[np.ix_(known, rest)], cov[np.ix_(known, known)]
        return update(*blocks, 1 - mean[known], mean[rest], cov[np.ix_(rest, rest)])

    def given_first(count):
        blocks = cov[:count, count:], cov[:count, :count]
        return update(*blocks, 1 - mean[:count], mean[count:], cov[count:, count:])

    def observe():
        cross = H @ cov
        return update(cross, cross @ H.T + np.eye(5), 1 - H @ mean, mean, cov)

    def moments(after):
        return after.mean, after.cov

    def ours_given(known):
        facts = dict.fromkeys(known, 1.0)
        return lambda: moments(g.given(facts))

    scattered = rng.permutation(size)[: size // 10].tolist()
    jobs = {
        "`given` the first half": (ours_given(range(half)), lambda: given_first(half)),
        "`given` the first three": (ours_given(range(3)), lambda: given_first(3)),
        "`given` a scattered tenth": (ours_given(scattered), lambda: given(scattered)),
        "`observe`": (lambda: moments(g.observe(np.ones(5), H, sd=1)), observe),
        "`fuse`": (
            lambda: moments(g.fuse(other)),
            lambda: update(cov, cov + other_cov, other_mean - mean, mean, cov),
        ),
        "`add_independent`": (
            lambda: moments(g.add_independent(other)),
            lambda: (mean + other_mean, cov + other_cov),
        ),
        "`principal_axes`": (
            lambda: g.principal_axes().variances,
            lambda: np.linalg.eigh(cov)[0][::-1],
        ),
    }
    for verb, (ours, formula) in jobs.items():
        yield race(f"{verb}, d = {size:,}", ours, {"bare NumPy": formula}, 0.8)


def factor_model(size, width):
    rng = np.random.default_rng(size)
    return rng.normal(size=size), rng.normal(size=(size, width)), rng.uniform(0.5, 2, size)


def build(mean, loadings, noise):
    return cv.Gaussian(mean, factor=loadings).add_independent(cv.Gaussian(0 * mean, sd=noise))


def low_rank(size, width, count):
    mean, loadings, noise = parts = factor_model(size, width)
    tensors = [torch.tensor(part) for part in (mean, loadings, noise**2)]

    def peer():
        return torch.distributions.LowRankMultivariateNormal(*tensors, validate_args=False)

    g, theirs, label = build(*parts), peer(), f"d = {size:,}, k = {width}"
    x = g.sample(count, rng=0)
    point, shifted = torch.tensor(x), 1.1 * g

    def same_distances(ours, draws):
        close(np.round(g.mahalanobis(ours) ** 2 / g.mahalanobis(draws.numpy()) ** 2), 1)

    other = torch.distributions.LowRankMultivariateNormal(
        1.1 * tensors[0], 1.1 * tensors[1], 1.21 * tensors[2]
    )
    jobs = {
        "Build and score": (lambda: build(*parts).logpdf(x), lambda: peer().log_prob(point), close),
        "`logpdf`": (lambda: g.logpdf(x), lambda: theirs.log_prob(point), close),
        "`sample`": (lambda: g.sample(count), lambda: theirs.sample((count,)), same_distances),
        "`kl`": (
            lambda: g.kl(shifted),
            lambda: torch.distributions.kl_divergence(theirs, other),
            close,
        ),
    }
    for verb, (ours, job, agree) in jobs.items():
        points = "" if verb == "`kl`" else f" {count} point{'s' * (count > 1)}"
        yield race(f"{verb}{points}, {label}", ours, {"PyTorch": job}, 2, agree)


def low_rank_memory(size, width):
    tracemalloc.start()
    g = build(*factor_model(size, width))
    x = g.sample(rng=0)
    g.logpdf(x), g.given({0: 1.0}).entropy(), g.observe({5: 1.0}, sd=1).sd, g.kl(g)
    g.observe(0, np.ones(size), sd=1).quantile(0.05)
    x[::3] = np.nan
    g.impute(x)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    work = f"All memory to build, draw, score, condition and fill, d = {size:,}, k = {width}"
    return Row(work, f"{peak:.0f} MB", "1,000 MB", peak <= 1000)
