"""Fitting tables and filling their holes."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import covary as cv
from benchmarks.harness import Row, duration, memory, race, seconds
from benchmarks.r import race_r

fit_gaussian = partial(cv.fit, family="gaussian")
EM_NORM = (
    "{s <- prelim.norm(x); getparam.norm(s, em.norm(s, showits = FALSE, criterion = 1e-8))$mu}"
)


def table(rows, size, missing=0.0):
    rng = np.random.default_rng(size)
    x = rng.normal(size=(rows, 2 * size)) @ rng.normal(size=(2 * size, size))
    x[rng.random(x.shape) < missing] = np.nan
    return x


def frames(x):
    names = [f"x{i}" for i in range(x.shape[1])]
    frame = pd.DataFrame(x, columns=names)
    return {"pandas": frame, "Polars": pl.from_pandas(frame), "Arrow": pa.table(frame)}


def numpy_conditionals(mean, cov, x):
    """Rows with equally many holes, those holes, and their conditional means and covariances."""
    precision, missing = np.linalg.inv(cov), np.isnan(x)
    pull, counts = np.where(missing, 0, x - mean) @ precision, missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)[:, None]
        holes = np.nonzero(missing[rows[:, 0]])[1].reshape(-1, count)
        spread = np.linalg.inv(precision[holes[:, :, None], holes[:, None, :]])
        yield rows, holes, mean[holes] - np.einsum("nij,nj->ni", spread, pull[rows, holes]), spread


def numpy_impute(mean, cov, x):
    filled, sd = np.array(x), np.zeros(x.shape)
    for rows, holes, center, spread in numpy_conditionals(mean, cov, x):
        filled[rows, holes], sd[rows, holes] = center, np.sqrt(np.einsum("nii->ni", spread))
    return filled, sd


def numpy_em(x):
    mean, cov, filled = np.nanmean(x, axis=0), np.diag(np.nanvar(x, axis=0)), x.copy()
    size, unit = len(mean), np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))
    while True:
        extra, before = np.zeros(size * size), cov
        for rows, holes, center, spread in numpy_conditionals(mean, cov, x):
            filled[rows, holes] = center
            cells = holes[:, :, None] * size + holes[:, None, :]
            extra += np.bincount(cells.ravel(), spread.ravel(), size * size)
        mean, cov = filled.mean(axis=0), np.cov(filled.T, ddof=0) + extra.reshape(size, -1) / len(x)
        if abs((cov - before) / unit).max() < 1e-8:
            return mean, cov


def complete():
    import torch

    for size, target in (2, 5), (8, 5), (32, 4), (256, 1.5):
        x = table(8_000_000 // size, size)
        tensor = torch.from_numpy(x)
        peers = {"np.cov": lambda: np.cov(x.T), "torch.cov": lambda: torch.cov(tensor.T)}  # noqa: B023
        for kind, data in {"array": x, **(frames(x) if size == 32 else {})}.items():
            work = f"fit, complete, {len(x):,} x {size}, {kind}"
            yield race(work, lambda data=data: fit_gaussian(data).gaussian.cov, peers, target)


def with_holes():
    for count, size in (100_000, 8), (10_000, 30):  # R's norm packs a pattern of holes into 31 bits
        x = table(count, size, 0.15)
        peers = {"NumPy EM": lambda x=x: numpy_em(x)[1]}
        work = f"fit, 15% missing, {count:,} x {size}"
        yield race(work, lambda x=x: fit_gaussian(x, ddof=0).gaussian.cov, peers, 12)
        yield race_r(
            work, lambda x=x: fit_gaussian(x).gaussian.mean, "norm", "em.norm", EM_NORM, x, 2
        )


def imputation():
    for size in 8, 20, 48:
        x = table(4_000_000 // size, size, 0.15)
        g = fit_gaussian(x).gaussian
        for kind, data in {"array": x, **(frames(x) if size == 20 else {})}.items():
            peers = {"NumPy": lambda g=g, data=data: numpy_impute(g.mean, g.cov, np.asarray(data))}
            work = f"impute with sd, 15% missing, {len(x):,} x {size}, {kind}"
            yield race(work, lambda g=g, data=data: g.impute(data), peers, 10)
    for size in 8, 48:
        x = table(90_000 // size, size, 0.15)
        g = fit_gaussian(x).gaussian
        peers = {"NumPy": lambda g=g, x=x: numpy_impute(g.mean, g.cov, x)}
        work = f"impute with sd, without compiling, {len(x):,} x {size}"
        yield race(work, lambda g=g, x=x: g.impute(x), peers, 1)


def intervals():
    for size in 8, 48:
        x = table(4_000_000 // size, size, 0.15)
        for kind, data in {"array": x, "pandas": frames(x)["pandas"]}.items():
            model = fit_gaussian(data)
            plain, wide = (
                seconds(lambda model=model, data=data, level=level: model.impute(data, level))
                for level in (None, 0.95)
            )
            figure = f"{wide / plain:.2f} times impute ({duration(wide)}; {duration(plain)})"
            yield Row(
                f"intervals, {len(x):,} x {size}, {kind}", figure, "2 times", wide <= 2 * plain
            )


def default_family():
    """What choosing the family costs, on a Gaussian table and on one that needs mixtures."""
    x = table(1_000_000, 10, 0.1)
    skewed = np.exp(x / 8) + 2 * (np.arange(len(x)) % 3 == 0)[:, None]
    for kind, data in ("array", x), ("pandas", frames(x)["pandas"]):
        one, default = (seconds(partial(fit, data)) for fit in (fit_gaussian, cv.fit))
        figure = f"{duration(default)} (one Gaussian {duration(one)})"
        work = f"default fit, 1,000,000 x 10 Gaussian, 10% missing, {kind}"
        yield Row(work, figure, "0.2 s more", default <= one + 0.2)
        one, default = (seconds(partial(fit(data).impute, data)) for fit in (fit_gaussian, cv.fit))
        figure = f"{default / one:.2f} times one Gaussian's ({duration(default)})"
        yield Row(work.replace("fit", "impute"), figure, "1.2 times", default <= 1.2 * one)
    cv.fit(skewed[:20_000])
    took = seconds(partial(cv.fit, skewed))
    yield Row(
        "default fit, 1,000,000 x 10 skewed groups, 10% missing", duration(took), "5 s", took <= 5
    )


def footprint():
    x = table(2_000_000, 10, 0.1)
    for kind, data in {"array": x, **frames(x)}.items():
        model = fit_gaussian(data)
        yield memory(f"fit, 2,000,000 x 10, {kind}", lambda data=data: fit_gaussian(data))
        work = f"impute with intervals, 2,000,000 x 10, {kind}"
        yield memory(work, lambda model=model, data=data: model.impute(data, 0.95))


def rows():
    for part in complete, with_holes, imputation, intervals, default_family, footprint:
        yield from part()
