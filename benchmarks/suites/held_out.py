"""Quality on real tables: errors on hidden cells, and the likelihood of rows left out of a fit."""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.covariance import OAS, LedoitWolf
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import covary as cv
from benchmarks.harness import Row, duration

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


IMPUTERS = {
    "covary": lambda x: cv.fit(x).impute(x),
    "IterativeImputer": lambda x: IterativeImputer(random_state=0).fit_transform(x),
    "KNNImputer": lambda x: KNNImputer().fit_transform(x),
}


def hidden_cells(name, truth, repeats=3):
    """Hide 15% of the cells that a table has, and fill them back in."""
    rng, errors = np.random.default_rng(0), {imputer: [] for imputer in IMPUTERS}
    seconds, inside = dict.fromkeys(IMPUTERS, np.inf), []
    for _ in range(repeats):
        hidden = (rng.random(truth.shape) < 0.15) & ~np.isnan(truth)
        x = np.where(hidden, np.nan, truth)
        for imputer, fill in IMPUTERS.items():
            start = time.perf_counter()
            errors[imputer].extend((fill(x) - truth)[hidden])
            seconds[imputer] = min(seconds[imputer], time.perf_counter() - start)
        _, low, high = cv.fit(x).impute(x, 0.95)
        inside.extend(((low <= truth) & (truth <= high))[hidden])
    rms = {imputer: np.sqrt(np.mean(np.square(errors[imputer]))) for imputer in IMPUTERS}
    figure = "; ".join(f"{each} {rms[each]:.3f} in {duration(seconds[each])}" for each in IMPUTERS)
    work = f"error in sds on hidden cells, {name}, {len(truth):,} x {truth.shape[1]}"
    figure += f"; 95% intervals hold {np.mean(inside):.1%}"
    return Row(work, figure, "the least", rms["covary"] == min(rms.values()))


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
        if not (model := cv.fit(x)).shrink:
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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # IterativeImputer seldom converges in its ten rounds
        found = tables()
        for name, table in found.items():
            yield hidden_cells(name, table)
        for name, table in found.items():
            yield from few_rows(name, table)
