"""Draws each real table's error over its peers': ``python -m benchmarks.figure FILE``."""

import sys
import warnings

import numpy as np
import pandas as pd
from matplotlib import pyplot

import covary as cv
from benchmarks.real import imputers, scoring
from benchmarks.real.comparison import against, geometric

PEERS = {
    "missForest": imputers.in_r,
    "IterativeImputer": imputers.in_scikit_learn,
    "KNNImputer": imputers.in_scikit_learn,
}
SETS = {"unseen": ("not used in development", "#0072b2"), "small": ("used", "#999999")}

warnings.simplefilter("ignore")
figure, ax = pyplot.subplots(figsize=(9, 3.4), layout="constrained")
for shift, (name, (label, colour)) in zip((-0.17, 0.17), SETS.items(), strict=True):
    tables = [scoring.load(spec) for spec in scoring.TABLES[name]]
    ours = pd.DataFrame(
        scoring.errors(full, holes, cv.fit(holes).impute(holes)) for full, holes in tables
    )
    for place, (peer, run) in enumerate(PEERS.items()):
        ratios, _ = against(ours, tables, run(peer, tables))
        legend = None if place else f"{len(tables)} tables {label}"
        heights = np.full(len(ratios), place + shift)
        ax.plot(ratios, heights, "o", color=colour, alpha=0.55, mec="none", label=legend)
        ax.plot(geometric(ratios), place + shift, "|", color="black", ms=16, mew=2)
ax.axvline(1, color="black", lw=0.8)
ax.set_xscale("log")
ax.set_xticks(ticks := [0.25, 0.35, 0.5, 0.7, 1, 1.4], map(str, ticks))
ax.set_yticks(range(len(PEERS)), PEERS)
ax.minorticks_off()
ax.invert_yaxis()
ax.set_xlabel("covary's error over the peer's. Left of 1, covary is better. Bars are the means.")
ax.spines[["top", "right"]].set_visible(False)
figure.legend(loc="outside upper center", ncols=2, frameon=False)
figure.savefig(sys.argv[1], dpi=130)
