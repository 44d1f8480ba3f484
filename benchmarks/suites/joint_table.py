"""Counting a table's rows into a JointTable, against pandas' value_counts."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import covary as cv
from benchmarks.harness import Row, race


def compare(work: str, table: pd.DataFrame) -> Row:
    def agree(mine: cv.JointTable, theirs: pd.Series) -> None:
        np.testing.assert_allclose(mine.probabilities.ravel(), theirs.sort_index())

    peers = {"pandas": lambda: table.value_counts(normalize=True)}
    return race(work, lambda: cv.JointTable.from_table(table), peers, 2, agree)


def rows() -> Iterator[Row]:
    for size in 2_000, 1_000_000:
        whole = pd.DataFrame(np.random.default_rng(0).integers(0, 5, (size, 3)), columns=[*"abc"])
        text = whole.map("level {}".format)
        tables = {"integers": whole, "text": text, "categories": text.astype("category")}
        for kind, table in tables.items():
            yield compare(f"JointTable.from_table, {size:,} x 3 {kind}", table)
