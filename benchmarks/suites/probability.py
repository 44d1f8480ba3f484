"""Box probabilities against SciPy, which is given just enough points to match covary's error."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import multivariate_normal

import covary as cv
from benchmarks.harness import Row, race
from covary.distributions.box.integrate import CONFIDENCE

MOST_POINTS = 200_000


def problems(size: int) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    rng, index = np.random.default_rng(size), np.arange(size)
    corr = np.corrcoef(rng.normal(size=(size, size + 5)))
    reach, unbounded = rng.uniform(0.5, 2.5, (2, size)), np.full(size, -np.inf)
    yield "orthant, equal correlations", 0.5 + 0.5 * np.eye(size), unbounded, np.zeros(size)
    yield "cdf, random correlations", corr, unbounded, reach[0]
    yield "box, random correlations", corr, -reach[1], reach[0]
    yield (
        "band, autoregressive",
        0.7 ** abs(index - index[:, None]),
        np.full(size, -2),
        np.full(size, 2),
    )


def compare(work: str, cov: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Row:
    def ours() -> float:
        return cv.Gaussian(np.zeros(len(cov)), cov=cov).prob(lower, upper)

    def scipy(points: int, seed: int = 0) -> float:
        options = {"maxpts": points, "abseps": 0, "lower_limit": lower, "rng": seed}
        return multivariate_normal.cdf(upper, cov=cov, **options)

    # SciPy's standard error over seeds, on a ladder of sizes, gives the size that matches ours.
    wanted, ladder = ours().error / CONFIDENCE, [2_000, 8_000, 32_000, 128_000]
    errors = [np.std([scipy(points, seed) for seed in range(12)], ddof=1) for points in ladder]
    line = np.polynomial.Polynomial.fit(np.log(ladder), np.log(errors), 1)
    points = int(min(np.exp((line - np.log(wanted)).roots()[0]), MOST_POINTS))

    def agree(mine: float, theirs: float) -> None:
        np.testing.assert_allclose(float(mine), theirs, rtol=5e-3)

    return race(work, ours, {"SciPy": lambda: scipy(points)}, 3, agree)


def rows() -> Iterator[Row]:
    for size in 5, 10, 20:
        for name, *problem in problems(size):
            yield compare(f"prob at equal error, d = {size}: {name}", *problem)
