"""Many columns and few rows: portfolios of real stocks, and the time and memory of wide fits."""

import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.covariance import ledoit_wolf

import covary as cv
from benchmarks.harness import Row, duration, seconds

STOCKS = Path(__file__).parents[3] / "shared" / "data" / "returns" / "stocks.csv"
HALF_YEAR = 126  # trading days


def least_variance(cov):
    weights = np.linalg.solve(cov, np.ones(len(cov)))
    return weights / weights.sum()


def portfolios(returns, size, days, windows=12):
    """On random stocks and spans: the next half-year's risk over Ledoit-Wolf's, and two sds."""
    rng, found = np.random.default_rng(days), []
    for start in np.linspace(0, len(returns) - days - HALF_YEAR, windows).astype(int):
        stocks = rng.choice(returns.shape[1], size, replace=False)
        past, future = np.split(returns[start : start + days + HALF_YEAR, stocks], [days])
        cov = cv.fit(past, family="gaussian").gaussian.cov
        ours, theirs = (np.std(future @ least_variance(c)) for c in (cov, ledoit_wolf(past)[0]))
        found.append([ours / theirs, cov.mean() ** 0.5 / past.mean(axis=1).std(ddof=1)])
    return np.transpose(found)


def stocks():
    returns = pd.read_csv(STOCKS).to_numpy(float)
    ratios, equal = [], []
    for size, per_column in [(s, r) for s in (100, 150) for r in (0.5, 1, 1.5, 2, 3)] + [(220, 1)]:
        risk, sd = portfolios(returns, size, days := int(size * per_column))
        ratios.append(risk.mean())
        equal.extend(sd)
        work = f"least-variance risk over Ledoit-Wolf's, {size} stocks, {days} days"
        yield Row(work, f"{risk.mean():.3f}", "0.93 at most", risk.mean() <= 0.93)
    mean = np.mean(ratios)
    yield Row("the same, over all those sizes", f"{mean:.3f}", "0.93 at most", mean <= 0.93)
    figure, worst = f"{min(equal):.3f} to {max(equal):.3f}", abs(np.array(equal) - 1).max()
    yield Row("sd of the equal portfolio over the sample's", figure, "within 5%", worst <= 0.05)

    year = returns[:252] / 100
    model = cv.fit(np.c_[year, year.mean(axis=1)], family="gaussian")
    fall = (np.full(220, 1 / 220) @ model.given({220: -3})).mean
    work = "the equal portfolio if the market falls 3%, 220 stocks, 252 days"
    yield Row(work, f"{fall:.2f}%", "-3.0%", abs(fall + 3) < 0.1)


def factor_table(rng, count, size, factors):
    signal = rng.normal(size=(count, factors)) @ rng.normal(0.3, 1, size=(factors, size))
    return signal + rng.normal(size=(count, size))


def ragged():
    rng = np.random.default_rng(0)
    x, day = factor_table(rng, 5000, 101, 3), np.arange(5000)[:, None]
    x[day < np.r_[0, rng.integers(4500, size=100)]] = np.nan
    gaps = np.where(rng.random(x.shape) < 0.001, np.nan, x)
    for kind, table in ("ragged", x), ("ragged, with stray holes", gaps):
        cv.fit(table, family="gaussian")
        took = seconds(lambda table=table: cv.fit(table, family="gaussian"))
        yield Row(f"fit, 5,000 x 101, {kind}", duration(took), "1 s", took <= 1)


def very_wide():
    rng = np.random.default_rng(0)
    truth = factor_table(rng, 200, 20_000, 8)
    x = np.where(hole := rng.random(truth.shape) < 0.1, np.nan, truth)
    tracemalloc.start()
    start = time.perf_counter()
    filled, low, high = cv.fit(x).impute(x, 0.95)
    took, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    error, inside = np.std((filled - truth)[hole]), ((low <= truth) & (truth <= high))[hole].mean()
    figure = (
        f"{duration(took)}, {peak / 1e9:.2f} GB; error {error:.3f} of the noise, {inside:.1%} held"
    )
    work = "fit and impute with intervals, 200 x 20,000, 10% missing"
    yield Row(work, figure, "60 s, 2 GB", took <= 60 and peak <= 2e9)


def rows():
    if STOCKS.exists():
        yield from stocks()
    yield from ragged()
    yield from very_wide()
