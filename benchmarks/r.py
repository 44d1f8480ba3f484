"""Times a peer that is written in R."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness import Row, close, duration, seconds

SCRIPT = """
if (!suppressMessages(require({package}, quietly = TRUE))) quit()
x <- matrix(readBin(commandArgs(TRUE)[1], "double", {size}), ncol = {columns}, byrow = TRUE)
x[is.nan(x)] <- NA
times <- c()
while (length(times) < 6 && sum(times) < 3) times <- c(times, system.time(answer <- {job})[[3]])
cat(format(c(min(times), answer), digits = 17))
"""


def race_r(work, ours, package, name, job, x, target, agree=close):
    """Like ``race``. ``job`` is an R expression for a vector, in the matrix ``x``."""
    printed = ""
    if shutil.which("Rscript"):
        script = SCRIPT.format(package=package, size=x.size, columns=x.shape[1], job=job)
        with tempfile.TemporaryDirectory() as folder:
            x.tofile(path := Path(folder) / "rows")
            printed = subprocess.check_output(["Rscript", "-e", script, path], text=True)
    if not printed:
        return Row(work, f"not measured: needs Rscript and {package}", f"{target:g}x", False)
    theirs, *answer = map(float, printed.split())
    agree(ours(), answer)
    mine = seconds(ours)
    figure = f"{theirs / mine:.2f}x ({duration(mine)}; R's {name} {duration(theirs)})"
    return Row(work, figure, f"{target:g}x", theirs / mine >= target)
