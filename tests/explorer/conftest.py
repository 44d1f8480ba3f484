import os
import subprocess
import sys
from contextlib import contextmanager

import pytest


@pytest.fixture(scope="session")
def explorer(tmp_path_factory):
    """Starts `covary explore` with some arguments: a context that gives its process."""
    state = tmp_path_factory.mktemp("state")

    @contextmanager
    def start(*arguments, **environment):
        command = [sys.executable, "-m", "covary", "explore", *map(str, arguments)]
        command += ["--no-browser"] * ("BROWSER" not in environment)
        env = os.environ | {"XDG_STATE_HOME": str(state)} | environment
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
            try:
                process.address = process.stdout.readline().strip()
                yield process
            finally:
                process.terminate()

    return start


@pytest.fixture(scope="session")
def address(explorer, tmp_path_factory):
    """That of one server, on a table with awkward names, and an option that Python lacks."""
    table = tmp_path_factory.mktemp("explorer") / "awkward.csv"
    rows = (f"{i % 7 + i % 3},{i % 7 + i % 5 / 4},{i % 7 + i % 4 / 3}" for i in range(84))
    table.write_text("\n".join(["<b>x</b>,$a_1$,<img src=x>", *rows, "1,2.5,-999"]))
    with explorer(table, "--shrink", "0.1", "--missing", "-999") as process:
        yield process.address
