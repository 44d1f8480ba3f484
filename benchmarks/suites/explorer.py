"""From a drag to its scene: the round trip to `covary explore`, through its WebSocket."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from websockets.sync.client import connect

from benchmarks.harness import Row, duration

TARGET = 8e-3
DRAGS = 300


def rows():
    yield from measure(
        [],
        {
            "shape, every layer on": (
                [("slice", True), ("probe", True), ("axes", True)],
                lambda share: ("g.arm.0", [share, 0.8]),
            ),
            "fusion, three sensors": (
                [("view", "fusion"), ("lidar", True), ("radar", True)],
                lambda share: ("gps.center", [share, 0.4]),
            ),
            "a frame of the drive": ([("play", None)], lambda _: ("tick", None)),
        },
    )
    yield from measure(
        [Path(__file__).parents[2] / "examples" / "penguins.csv"],
        {
            "the penguins' mixture, a value": ([], lambda share: ("slide.5", share)),
            "the same, with a level": ([("pin.1", 0)], lambda share: ("slide.5", share)),
            "the same, a range": ([("pin.5", "<17")], lambda share: ("slide.5", share)),
        },
    )
    for count, width in [(1_000_000, 8), (10_000, 200)]:
        rng = np.random.default_rng(0)
        table = rng.normal(size=(count, width)) + rng.normal(size=(count, 1))
        pins = [("axis.0", 0), ("axis.1", 1), ("slide.2", 0.4), ("slide.3", 0.6)]
        drags = {f"a table of {count:,} x {width}": (pins, lambda share: ("slide.4", share))}
        with tempfile.TemporaryDirectory() as folder:
            pl.DataFrame(table).write_parquet(path := Path(folder, "table.parquet"))
            yield from measure([path], drags)


def measure(arguments, drags):
    command = [sys.executable, "-m", "covary", "explore", "--no-browser", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            origin, query = server.stdout.readline().strip().split("/?")
            with connect(f"{origin.replace('http', 'ws')}/events?{query}", origin=origin) as page:
                for work, (setup, drag) in drags.items():
                    for event in setup:
                        round_trip(page, *event)
                    times = [round_trip(page, *drag(s)) for s in np.linspace(0.2, 0.8, DRAGS)]
                    median, slow = np.quantile(times, [0.5, 0.95])
                    figure = f"median {duration(median)}; 95% within {duration(slow)}"
                    yield Row(f"drag to scene: {work}", figure, duration(TARGET), median < TARGET)
        finally:
            server.terminate()


def round_trip(page, id, value):
    start = time.perf_counter()
    page.send(json.dumps({"id": id, "value": value}))
    scene = json.loads(page.recv())
    assert "message" not in scene, scene["message"]
    return time.perf_counter() - start
