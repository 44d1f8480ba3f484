"""Simulated tables for the tests of models."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import covary as cv

fit, outliers = partial(cv.fit, family="gaussian"), partial(cv.outliers, family="gaussian")
LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


def correlated(count, size, rng=0, neighbours=0.6):
    """Gaussian rows in which neighbouring columns have this correlation."""
    lower = np.linalg.cholesky(neighbours ** abs(np.subtract.outer(range(size), range(size))))
    return np.random.default_rng(rng).normal(size=(count, size)) @ lower.T


def punch(x, share=0.15):
    return np.where(np.random.default_rng(1).random(x.shape) < share, np.nan, x)


def assert_same(g, mean, cov, tolerance):
    sd = np.sqrt(np.diagonal(cov))
    assert abs((g.mean - mean) / sd).max() < tolerance
    assert abs((g.cov - cov) / np.outer(sd, sd)).max() < tolerance
