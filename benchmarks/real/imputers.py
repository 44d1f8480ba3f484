"""The peers that fill tables. Each gives its filled tables, and the seconds that it took."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from benchmarks.real.scoring import split

SCRIPT = """
peer <- commandArgs(TRUE)[1]
if (!requireNamespace(peer, quietly = TRUE)) quit()
for (path in commandArgs(TRUE)[-(1:2)]) {
  table <- read.csv(path, na.strings = "")
  labels <- startsWith(names(table), "c")
  table[labels] <- lapply(table[labels], factor)
  set.seed(1)
  took <- system.time(filled <- suppressWarnings(if (peer == "mice") {
    # With holes in only one column, further rounds would repeat the first.
    draws <- mice::mice(table, m = as.integer(commandArgs(TRUE)[2]), method = "cart",
      maxit = if (sum(sapply(table, anyNA)) > 1) 5 else 1,
      printFlag = FALSE, remove.collinear = FALSE)
    mice::complete(draws, "long")[names(table)]
  } else missForest::missForest(table)$ximp))
  write.csv(filled, path, row.names = FALSE)
  cat(took[["elapsed"]], "")
}
"""


def _levels(full):
    return {name: np.unique(full[name]) for name in split(full)[1]}


def _rounded(full, filled):
    """With whole numbers where the table has only those, as covary gives them."""
    whole = [name for name in split(full)[0] if (full[name] % 1 == 0).all()]
    return filled.round(dict.fromkeys(whole, 0))


def in_r(peer, tables, draws=5):
    """missForest's one table, or mice's ``draws``, for each of ``tables``; None without R."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.csv") for i in range(len(tables))]
        for path, (full, holes) in zip(paths, tables, strict=True):
            codes = {
                n: holes[n].map({v: i for i, v in enumerate(own)})
                for n, own in _levels(full).items()
            }
            names = [f"{'c' if name in codes else 'x'}{i}" for i, name in enumerate(full)]
            pd.DataFrame({**holes, **codes}).to_csv(path, index=False, header=names)
        command = ["Rscript", "-e", SCRIPT, peer, str(draws), *paths]
        printed = subprocess.check_output(command, text=True)
        if not printed:
            return None
        results = []
        for path, (full, _), seconds in zip(paths, tables, printed.split(), strict=True):
            filled = pd.read_csv(path).set_axis(full.columns, axis=1)
            for name, own in _levels(full).items():
                filled[name] = filled[name].map(dict(enumerate(own)))
            copies = [filled[at : at + len(full)] for at in range(0, len(filled), len(full))]
            copies = [_rounded(full, each.reset_index(drop=True)) for each in copies]
            results.append((copies, float(seconds)))
    return results


def in_scikit_learn(peer, tables):
    """On standardised numbers and indicators of the levels."""
    results = []
    for full, holes in tables:
        numbers, levels = split(full)[0], _levels(full)
        mean, sd = holes[numbers].mean(), holes[numbers].std()
        parts = [((holes[numbers] - mean) / sd).to_numpy()]
        for name, own in levels.items():
            indicators = holes[name].to_numpy(object)[:, None] == own
            parts.append(np.where(holes[[name]].isna(), np.nan, indicators))
        imputer = IterativeImputer(random_state=0) if peer == "IterativeImputer" else KNNImputer()
        start = time.perf_counter()
        matrix = imputer.fit_transform(np.hstack(parts))
        seconds = time.perf_counter() - start
        first, *others = np.split(matrix, np.cumsum([part.shape[1] for part in parts])[:-1], axis=1)
        filled = pd.DataFrame(first, columns=numbers) * sd + mean
        for (name, own), scores in zip(levels.items(), others, strict=True):
            filled[name] = own[scores.argmax(axis=1)]
        results.append(([_rounded(full, filled)], seconds))
    return results
