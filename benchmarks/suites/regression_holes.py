"""Whether the intervals of a regression hold when holes in its predictors depend on y."""

from pathlib import Path

import numpy as np
import pandas as pd

import covary as cv
from benchmarks.harness import Row

ROOT = Path(__file__).parents[2]
NHANES = ROOT.parent / "shared" / "data" / "tables" / "nhanes_adults.csv"


def populations():
    """Each table's last column is y."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 2)) @ [[1, 0.5], [0, 1]]
    yield (
        "Gaussian",
        pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x.sum(1) + rng.normal(size=len(x))}),
    )
    penguins = pd.read_csv(ROOT / "examples" / "penguins.csv")
    yield "penguins", penguins[["sex", "flipper_length_mm", "species", "body_mass_g"]].dropna()
    if NHANES.exists():
        columns = ["sex", "weight_kg", "age_years", "systolic_mmhg"]
        yield "NHANES", pd.read_csv(NHANES)[columns].dropna()


def coverage(name, table, repeats=150):
    """The first two columns lose a cell with chance 0.45 above the median of y, and 0.05 below."""
    rng, y, hits = np.random.default_rng(0), table.columns[-1], []
    truth = cv.regress(table, y).weights.mean
    for _ in range(repeats):
        full = table.sample(300, replace=True, random_state=rng).reset_index(drop=True)
        chance, holed = np.where(full[y] > table[y].median(), 0.45, 0.05), full.copy()
        for column in table.columns[:2]:
            holed[column] = full[column].mask(rng.random(300) < chance)
        summaries = (cv.regress(each, y).summary() for each in (holed, holed.dropna(), full))
        hits.append([(each.low <= truth) & (truth <= each.high) for each in summaries])
    ours, dropped, whole = np.mean(hits, axis=0).min(axis=1)
    figure = f"{ours:.0%}; dropping those rows {dropped:.0%}; with no holes {whole:.0%}"
    return Row(f"the worst coefficient's 95% interval holds, {name}", figure, "90%", ours >= 0.9)


def rows():
    for name, table in populations():
        yield coverage(name, table)
