"""`covary track` on real logs whose truth is known, from ../shared/real_logs.

Each run has three bars: on its RMSE, on the share of the truth inside its 95% ellipse, and on how
much larger the stated error is than the actual one.
"""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from pymap3d import geodetic2enu
from scipy.stats import chi2

from benchmarks.harness import Row
from covary.cli import main
from covary.data.times import parse_times

LOGS = Path(__file__).parents[3] / "shared" / "real_logs"


def rows():
    if not LOGS.is_dir():
        return
    for case in json.loads((LOGS / "cases.json").read_text()):
        for mode in ("filter", "smooth"):
            track = run([*case["args"], *["--smooth"] * (mode == "smooth")])
            rmse, inside, ratio = measure(track, pl.read_csv(LOGS / case["truth"]), case["warm_up"])
            bars = case[f"rmse_{mode}"], case["inside"] or 0, case["ratio"] or np.inf
            yield Row(
                f"{case['name']}, {mode}",
                f"{rmse:.2f} m; {inside:.0%} inside; stated {ratio:.1f}x",
                "{:g} m; {:.0%}; {:g}x".format(*bars),
                rmse <= bars[0] and inside >= bars[1] and ratio <= bars[2],
            )


def run(arguments):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(LOGS):
        with contextlib.suppress(SystemExit), contextlib.redirect_stderr(io.StringIO()):
            main(["track", *arguments, "-o", f"{folder}/track.csv"])
        return pl.read_csv(f"{folder}/track.csv", infer_schema_length=None)


def measure(track, truth, warm_up):
    """The RMSE, the share inside the ellipse, and the stated RMS radius over the RMSE."""
    t, known = (parse_times(table["t"], str).seconds for table in (truth, track))

    def ground(table):
        degrees = table["lat", "lon"].to_numpy().T
        east, north, _ = geodetic2enu(*degrees, 0, truth["lat"][0], truth["lon"][0], 0)
        return east + 1j * north

    # The ellipses are on the track's own axes, which a lidar may have turned.
    places, own = ground(track), track["x", "y"].to_numpy() @ [1, 1j]
    turn = np.exp(1j * np.angle(np.vdot(places - places.mean(), own - own.mean())))
    scored = t >= t[0] + warm_up
    miss = (turn * (np.interp(t, known, places) - ground(truth)))[scored]
    x_sd, y_sd, corr = (np.interp(t[scored], known, track[c]) for c in ("x_sd", "y_sd", "xy_corr"))
    u, v = miss.real / x_sd, miss.imag / y_sd
    inside = (u**2 - 2 * corr * u * v + v**2) / (1 - corr**2) <= chi2(2).ppf(0.95)
    rmse = np.sqrt(np.mean(abs(miss) ** 2))
    return rmse, inside.mean(), np.sqrt(np.mean(x_sd**2 + y_sd**2)) / rmse
