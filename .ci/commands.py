"""Runs every command of the covary that is installed beside this Python, on every file format.

It needs nothing but covary's own dependencies, so it also finds one that was not declared.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from http.client import HTTPConnection
from operator import xor
from pathlib import Path
from urllib.parse import urlsplit

from websockets.sync.client import connect

ROOT = Path(__file__).resolve().parent.parent
COVARY = Path(sys.executable).with_name("covary")
BILLS = "--columns bill_length_mm,bill_depth_mm,species"
DRIVE = "--gps drive/gps.csv --imu drive/imu.csv --lidar drive/lidar.csv"

# Each list runs in order. An entry is a command, and text that its answer must hold.
JOBS = [
    [
        (f"track {DRIVE} --smooth --plot track.png -o track.gpx", "lidar"),
        ("track --gps fixes.gpx", "x_sd"),
        ("track --gps fixes.nmea", "x_sd"),
    ],
    [
        ("fit penguins.csv -o model.json", "344 rows"),
        ("given model.json flipper_length_mm=225 --json", '"estimate": "Gentoo"'),
        ("prob model.json body_mass_g>5000 species=Gentoo", "Gentoo) = 0."),
        ("outliers penguins.csv --model model.json", "344"),
        ("check penguins.csv --model model.json --plot qq.svg", "body_mass_g"),
    ],
    [
        (f"impute penguins.csv {BILLS} -o filled.xlsx", "Filled 4 cells"),
        ("impute filled.xlsx --columns delta15n,delta13c -o filled.parquet", "Filled 27 cells"),
        ("impute filled.parquet --columns sex,body_mass_g -o filled.arrow", "Filled 13 cells"),
        ("impute filled.arrow --columns year,flipper_length_mm -o filled.jsonl", "Filled 2 cells"),
        ("regress filled.jsonl body_mass_g --columns species,flipper_length_mm", "344 rows"),
    ],
    [
        ("forecast co2.csv --steps 2 --plot co2.pdf", "1968-01-13"),
        (f"plot penguins.csv {BILLS} -o pairs.png", ""),
        ("fit windows.csv", "Größe"),
    ],
]


def write_inputs():
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    Path("windows.csv").write_text("Größe;Länge\n1,5;2\n2,5;5\n3;6\n4,5;8\n5;11\n", "cp1252")
    fixes = (f"GPGGA,12000{t},4809.00{t},N,01134.200,E,1,08,0.9,545.4,M,46.9,M,," for t in range(9))
    lines = (f"${fix}*{reduce(xor, fix.encode()):02X}\n" for fix in fixes)
    Path("fixes.nmea").write_text("".join(lines))
    point = '<trkpt lat="48.1500{0}" lon="11.57"><time>2025-01-01T12:00:0{0}Z</time></trkpt>'
    points = "".join(map(point.format, range(9)))
    Path("fixes.gpx").write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')


def run(job):
    for command, expected in job:
        done = subprocess.run([COVARY, *shlex.split(command)], capture_output=True, text=True)
        report = f"covary {command}\n{done.stdout}{done.stderr}"
        assert done.returncode == 0, report
        assert expected in done.stdout + done.stderr, report
        assert all(map(os.path.getsize, re.findall(r"(?:-o|--plot) (\S+)", command))), report


def explore():
    """The explorer serves each file of its page, and answers with a scene of the table."""
    command = [COVARY, "explore", "penguins.csv", *BILLS.split(), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            _, host, _, token, _ = urlsplit(server.stdout.readline().strip())
            for file in (ROOT / "src" / "covary" / "explorer" / "static").iterdir():
                (page := HTTPConnection(host)).request("GET", f"/{file.name}?{token}")
                assert page.getresponse().status == 200, file.name
            with connect(f"ws://{host}/events?{token}", origin=f"http://{host}", proxy=None) as tab:
                tab.send(json.dumps({"id": "view", "value": "data"}))
                assert "bill_depth_mm" in tab.recv()
        finally:
            server.terminate()


def check_that_none_is_left_out():
    usage = subprocess.check_output([COVARY, "--help"], text=True).partition("Commands:")[2]
    tried = {command.split()[0] for job in JOBS for command, _ in job} | {"explore"}
    assert set(re.findall(r"^  (\w+)", usage, re.M)) == tried


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_STATE_HOME"] = folder
        write_inputs()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, JOBS))
        explore()
        check_that_none_is_left_out()
    print("Every command works.")
