"""Prints a Markdown table of each measured figure beside its target."""

import argparse
from importlib import import_module
from pathlib import Path

suites = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("*.py"))
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suite", nargs="*", help=f"any of {', '.join(suites)}; by default all")

print("| Work | Measured | Target | |\n|---|---|---|---|")
for suite in parser.parse_args().suite or suites:
    for row in import_module(f"benchmarks.suites.{suite}").rows():
        print(
            f"| {row.work} | {row.figure} | {row.target} | {'' if row.met else 'missed'} |",
            flush=True,
        )
