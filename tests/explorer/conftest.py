import subprocess
import sys
from contextlib import contextmanager

import pytest


@contextmanager
def _explorer(*arguments):
    command = [sys.executable, "-m", "covary", "explore", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.address = process.stdout.readline().strip()
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def explorer():
    """Starts `covary explore` with some arguments: a context that gives its process."""
    return _explorer


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    """That of one server, on a table whose columns have awkward names."""
    table = tmp_path_factory.mktemp("explorer") / "awkward.csv"
    rows = (f"{i % 7 + i % 3},{i % 7 + i % 5 / 4},{i % 7 + i % 4}" for i in range(84))
    table.write_text("\n".join(["<b>x</b>,$a_1$,<img src=x>", *rows]))
    with _explorer(table, "--shrink", "0.1") as process:
        yield process.address
