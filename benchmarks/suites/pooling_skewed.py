"""Whether the pooled mean of a real skewed column holds, when many of its cells are missing.

Each table stands for a population, of which samples are taken.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

import covary as cv
from benchmarks.harness import Row
from benchmarks.real import imputers, scoring

DRAWS = 10
# The tables, the rows in a sample, the samples of each table, and the log odds of a hole: a + b z.
DESIGNS = {
    "200 rows, the tail mostly missing": ("skewed", 200, 40, -1, 1.2),
    "2,000 rows, the tail mostly missing": ("skewed", 2000, 20, -1, 1.2),
    "500 rows, four cells in five missing": ("skewed", 500, 30, np.log(4), 0),
    "2,000 rows of other tables": ("skewed_unseen", 2000, 20, -1, 1.2),
    "2,000 rows of other tables, flags and scales": ("levels_unseen", 2000, 20, -1, 1.2),
}


def interval(estimate, sd):
    return estimate - 1.97 * sd, estimate + 1.97 * sd


def pooled(tables, name, finite):
    pairs = [(table[name].mean(), finite * table[name].sem()) for table in tables]
    summary = cv.pool(pairs, degrees_of_freedom=len(tables[0]) - 1).summary()
    return summary.low.item(), summary.high.item()


def weighted(cells, chances, finite):
    """Hájek's estimate, from the true chances of being seen, which no imputer is told."""
    weights = 1 / chances[cells.notna()]
    mean = weights @ cells.dropna() / weights.sum()
    variance = (weights * (cells.dropna() - mean)) ** 2 @ (1 - (1 - finite**2) / weights)
    return interval(mean, np.sqrt(variance) / weights.sum())


def shares_held(spec, size, samples, intercept, slope, with_mice):
    """How often each method's 95% interval holds the table's mean."""
    table, name, rng = scoring.load(spec)[0], spec["pooled"], np.random.default_rng(0)
    if table[name].dtype.kind not in "if":
        table[name] = 1 * (table[name] == table[name][0])
    ranks = table[spec["hidden_by"]].rank()
    z = np.sign(ranks.corr(table[name].rank())) * (ranks - ranks.mean()) / ranks.std()
    seen, finite = expit(-intercept - slope * z.to_numpy()), np.sqrt(1 - size / len(table))
    pairs, results = [], []
    for _ in range(samples):
        full = table.iloc[rows := rng.choice(len(table), size, False)].reset_index(drop=True)
        cells = full[name].where(rng.random(size) < seen[rows])
        pairs.append((full, holes := full.assign(**{name: cells})))
        results.append(
            {
                "covary": pooled(cv.fit(holes).impute(holes, draws=DRAWS, rng=rng), name, finite),
                "true weights": weighted(cells, seen[rows], finite),
                "rows dropped": interval(cells.mean(), finite * cells.sem()),
                "nothing hidden": interval(full[name].mean(), finite * full[name].sem()),
            }
        )
    by_mice = with_mice and imputers.in_r("mice", pairs, DRAWS)
    for result, (tables, _) in zip(results, by_mice or (), strict=False):
        result["mice"] = pooled(tables, name, finite)
    return pd.DataFrame(results).map(lambda ends: ends[0] <= table[name].mean() <= ends[1]).mean()


def rows():
    for label, (tables, *design) in DESIGNS.items():
        specs = scoring.TABLES[tables]
        shares = pd.DataFrame(shares_held(s, *design, tables == "skewed") for s in specs).mean()
        figure = "; ".join(f"{method} {share:.1%}" for method, share in shares.items())
        met = shares["covary"] >= shares["true weights"] - 0.02
        yield Row(f"95% intervals hold, {label}", figure, "within 2 points of true weights", met)
