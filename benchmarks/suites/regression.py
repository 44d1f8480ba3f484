"""Ridge regression, Gaussian processes, and a training step in PyTorch."""

import numpy as np
import torch
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import BayesianRidge

import covary as cv
from benchmarks.harness import race


def rows():
    for count, size in ((1_000_000, 5), (1_000_000, 20), (50_000, 200), (200, 5)):
        yield ridge(count, size)
    for count, asked in ((100, 100), (700, 5000), (3000, 1000)):
        yield process(count, asked)
    for shape in ((128, 16), (4096, 256)):
        yield training_step(shape)


def ridge(count, size):
    rng = np.random.default_rng(size)
    X = rng.normal(size=(count, size))
    y = X @ rng.normal(size=size) + rng.normal(size=count)

    # scikit-learn's sd leaves out the intercept's uncertainty, so neither side has an intercept.
    def ours():
        new = cv.regress(X, y, prior_sd="auto", intercept=False).predict(X, noise=True)
        return new.mean, new.sd

    def theirs():
        return BayesianRidge(fit_intercept=False).fit(X, y).predict(X, return_std=True)

    target = 2 if count > 1000 else 1
    return race(
        f"Ridge, fit and predict with sd, {count:,} x {size}",
        ours,
        {"BayesianRidge": theirs},
        target,
    )


def process(count, asked):
    rng, kernel = np.random.default_rng(count), kernels.RBF()
    x, new = rng.uniform(0, 9, (count, 3)), rng.uniform(0, 9, (asked, 3))
    y = np.sin(x).sum(axis=1) + 0.1 * rng.normal(size=count)

    def ours():
        values = cv.GaussianProcess(kernel, noise_sd=0.1).given(x, y).predict(new)
        return values.mean, values.sd

    def theirs():
        model = GaussianProcessRegressor(kernel, alpha=0.01, optimizer=None)
        return model.fit(x, y).predict(new, return_std=True)

    return race(
        f"GP, fit {count:,} and predict {asked:,} with sd", ours, {"scikit-learn": theirs}, 1
    )


def training_step(shape):
    mean, log_sd = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for _ in "ab")
    zeros, normal = torch.zeros(shape[1], dtype=torch.float64), torch.distributions.Normal

    def gradients(draw, divergence):
        return torch.autograd.grad(draw.square().sum() + divergence.sum(), (mean, log_sd))

    def ours():
        torch.default_generator.manual_seed(0)
        g = cv.Gaussian(mean, sd=log_sd.exp())
        return gradients(g.sample(), g.kl(cv.Gaussian(zeros, sd=1)))

    def theirs():
        torch.default_generator.manual_seed(0)
        g = normal(mean, log_sd.exp())
        return gradients(g.rsample(), torch.distributions.kl_divergence(g, normal(zeros, 1)))

    work = f"Diagonal draw, KL and backward pass, {shape[0]:,} x {shape[1]}"
    return race(work, ours, {"torch.distributions": theirs}, 0.83)
