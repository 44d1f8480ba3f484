"""Tables in and out: start-up, small frames, and filling a table from file to file."""

import compileall
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import covary as cv
from benchmarks.harness import Row, duration, memory, race, seconds
from benchmarks.suites.fit import numpy_em, numpy_impute
from covary.data.opening import open_rows

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
COVARY = [sys.executable, "-m", "covary"]
GAUSSIAN = ["--family", "gaussian"]
COPY = "import polars, sys; polars.read_csv(sys.argv[1]).write_csv(sys.argv[2])"
# A child's peak starts at its parent's size, so a small process stands between.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6)
"""


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def start_up():
    peers = {"import scipy.stats": lambda: run(sys.executable, "-c", "import scipy.stats")}
    given = [*COVARY, "given", PENGUINS, "flipper_length_mm=210"]
    jobs = [
        ("import covary", [sys.executable, "-c", "import covary"], 3),
        ("import covary and a Gaussian", [sys.executable, "-c", "from covary import Gaussian"], 3),
        ("covary given, 344 rows", given, 0.4),
        ("covary given --family gaussian, 344 rows", [*given, *GAUSSIAN], 1),
    ]
    for work, command, target in jobs:
        yield race(work, lambda command=command: run(*command), peers, target, lambda *_: None)


def write_table(path, millions):
    """Ten correlated columns to six decimals, with a tenth of the cells empty."""
    rng = np.random.default_rng(0)
    root = rng.normal(size=(20, 10))
    factor = np.linalg.cholesky(root.T @ root)
    with path.open("wb") as file:
        for part in range(millions):
            x = rng.normal(size=(1_000_000, 10)) @ factor.T
            x[rng.random(x.shape) < 0.1] = np.nan
            frame = pl.DataFrame(x.round(6), schema=[f"x{i}" for i in range(10)]).fill_nan(None)
            frame.write_csv(file, include_header=part == 0)


def impute(source, target, *options):
    """Seconds, and the peak of resident memory in MB."""
    start = time.perf_counter()
    peak = run(sys.executable, "-c", PEAK, *COVARY, "impute", source, "-o", target, *options)
    return time.perf_counter() - start, float(peak)


def pandas_impute(source, target):
    start = time.perf_counter()
    frame = pd.read_csv(source)
    x = frame.to_numpy()
    filled, _ = numpy_impute(*numpy_em(x), x)
    pd.DataFrame(filled, columns=frame.columns).to_csv(target, index=False)
    return time.perf_counter() - start


def polars_copy(source, target):
    start = time.perf_counter()
    run(sys.executable, "-c", COPY, source, target)
    return time.perf_counter() - start


def file_to_file(folder):
    source, ours, theirs = (folder / name for name in ("in.csv", "ours.csv", "theirs.csv"))
    write_table(source, 1)
    single, _ = min(impute(source, ours, *GAUSSIAN) for _ in range(2))
    peer = pandas_impute(source, theirs)
    np.testing.assert_allclose(pl.read_csv(ours), pl.read_csv(theirs), atol=1e-5)
    figure = f"{peer / single:.2f}x ({duration(single)}; pandas and NumPy EM {duration(peer)})"
    work = "covary impute --family gaussian, CSV to CSV, 1,000,000 x 10"
    yield Row(work, figure, "2x", peer / single >= 2)

    small, _ = min(impute(source, ours) for _ in range(2))
    copy = min(polars_copy(source, theirs) for _ in range(2))
    figure = f"{copy / small:.2f}x (Polars copying the file {duration(copy)})"
    yield Row("covary impute, CSV to CSV, against a copy", figure, "0.4x", copy / small >= 0.4)

    write_table(source, 10)
    large, peak = impute(source, ours)
    work = "covary impute, CSV to CSV, 10,000,000 x 10"
    figure = f"{large / small:.1f}x the time ({duration(large)})"
    yield Row(work, figure, "about 10x", large / small <= 12)
    yield Row(f"{work}, peak memory", f"{peak:.0f} MB", "1,000 MB", peak < 1000)


def correlated(count, width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 1)) + rng.normal(size=(count, width))
    return pd.DataFrame(x).add_prefix("x").mask(rng.random(x.shape) < 0.1)


def one_row():
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    def agree(mine, theirs):
        np.testing.assert_allclose(mine, theirs, atol=0.3)  # two estimates of one regression

    table = correlated(1000, 10)
    model, peer = cv.fit(table), IterativeImputer(max_iter=50).fit(table)
    row = table[table.isna().any(axis=1)][:1]
    peers = {"IterativeImputer": lambda: peer.transform(row)}
    yield race(
        "impute, one row of a frame of 10 columns", lambda: model.impute(row), peers, 2, agree
    )


def text_columns(folder):
    table = correlated(2_000_000, 2).round(1).astype({"x1": "string"})
    model = cv.fit(table[:1000], family="gaussian")
    yield memory("impute, 2,000,000 rows of numbers as text", lambda: model.impute(table))

    correlated(200, 4000).round(4).to_csv(path := folder / "wide.csv", index=False)
    took = seconds(lambda: open_rows(path))
    yield Row("Opening a CSV of 200 x 4,000", duration(took), "0.75 s", took <= 0.75)


def rows():
    # As an install does, and as the peers have been. An editable one may have no bytecode.
    compileall.compile_dir(Path(cv.__file__).parent, quiet=1)
    yield from start_up()
    yield from one_row()
    with tempfile.TemporaryDirectory() as folder:
        yield from text_columns(Path(folder))
        yield from file_to_file(Path(folder))
