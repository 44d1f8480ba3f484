"""Shrinkage on real tables: the likelihood of rows left out of a fit to few."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.covariance import OAS, LedoitWolf

import covary as cv
from benchmarks.harness import Row

ROOT = Path(__file__).parents[2]


def tables():
    """Each in standard units, which the peers need and covary does not."""
    found = {"penguins": pd.read_csv(ROOT / "examples" / "penguins.csv").iloc[:, 4:]}
    for name in "airquality", "nhanes_adults":
        if (path := ROOT.parent / "shared" / "data" / "tables" / f"{name}.csv").exists():
            found[name] = pd.read_csv(path).select_dtypes("number")
    for name in "diabetes", "wine", "breast_cancer":
        found[name] = getattr(datasets, f"load_{name}")(as_frame=True).data
    return {
        name: ((t - t.mean()) / t.std()).dropna(how="all").to_numpy() for name, t in found.items()
    }


def toward_equal_correlation(x, shrink):
    cov = np.cov(x.T)
    scale, apart = np.outer(*[np.sqrt(cov.diagonal())] * 2), ~np.eye(len(cov), dtype=bool)
    return (1 - shrink) * cov + shrink * scale * np.where(apart, (cov / scale)[apart].mean(), 1)


def on_correlations(estimator, x):
    sd = x.std(axis=0, ddof=1)
    return estimator.fit((x - x.mean(axis=0)) / x.std(axis=0)).covariance_ * np.outer(sd, sd)


def few_rows(name, table, repeats=30):
    """Fit about as many rows as there are columns, and score the rest."""
    rng, table = np.random.default_rng(0), table[~np.isnan(table).any(axis=1)]
    count, scores = max(table.shape[1], 10), {}
    for _ in range(repeats):
        x, rest = np.split(rng.permutation(table), [count])
        if not (model := cv.fit(x, family="gaussian")).shrink:
            return
        candidates = {
            "covary": model.gaussian.cov,
            "toward equal correlations": toward_equal_correlation(x, model.shrink),
            "Ledoit-Wolf": on_correlations(LedoitWolf(), x),
            "OAS": on_correlations(OAS(), x),
        }
        for method, cov in candidates.items():
            score = cv.Gaussian(x.mean(axis=0), cov=cov).logpdf(rest).mean()
            scores.setdefault(method, []).append(score)
    typical = {method: np.median(values) for method, values in scores.items()}
    figure = "; ".join(f"{method} {score:.2f}" for method, score in typical.items())
    work = f"held-out log density of a row, {name}, fitted to {count} x {table.shape[1]}"
    yield Row(work, figure, "the highest", typical["covary"] == max(typical.values()))


def rows():
    for name, table in tables().items():
        yield from few_rows(name, table)
