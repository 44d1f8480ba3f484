"""Mixtures against scikit-learn, which scores complete rows only."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture

import covary as cv
from benchmarks.harness import Row, close, memory, race

SIZES = [(1_000_000, 3, 3), (500_000, 10, 5), (100_000, 30, 8)]  # rows, variables, components


def problem(count: int, size: int, components: int):
    rng = np.random.default_rng(size)
    factors = rng.normal(size=(components, size, 2 * size))
    mixture = cv.Mixture(cv.Gaussian(3 * rng.normal(size=(components, size)), factor=factors))
    peer = GaussianMixture(components)
    peer.weights_, peer.means_ = mixture.weights, mixture.components.mean
    peer.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(mixture.components.cov)).mT
    x = mixture.sample(count, rng)
    return mixture, peer, x, np.where(rng.random(x.shape) < 0.1, np.nan, x)


def races(count: int, size: int, components: int) -> Iterator[Row]:
    mixture, peer, x, holed = problem(count, size, components)
    shape, whole = f"{count:,} x {size}, {components} components", ~np.isnan(holed).any(axis=1)
    peers, first = {"scikit-learn": partial(peer.score_samples, x)}, (~whole).argmax()

    def on_whole_rows(ours, theirs):
        close(ours[whole], theirs[whole])

    def as_given(ours, _):
        facts = {j: value for j, value in enumerate(holed[first]) if value == value}
        close(ours[0][first][np.isnan(holed[first])], mixture.given(facts).mean)

    score, fill = partial(mixture.logpdf, holed), partial(mixture.impute, holed)
    yield race(f"mixture logpdf, {shape}", partial(mixture.logpdf, x), peers, 2)
    yield race(f"mixture logpdf with holes, {shape}", score, peers, 2, on_whole_rows)
    yield race(f"mixture impute, {shape}", fill, peers, 2, as_given)
    yield memory(f"mixture impute, {shape}", fill)


def rows() -> Iterator[Row]:
    for sizes in SIZES:
        yield from races(*sizes)
