"""Writes the simulated drive in this folder: ``python examples/drive/make.py``.

GPS is out from 35 s to 65 s and has a few spikes. The lidar knows its map from 45 s on, and its
frame has x east and y north of ORIGIN. truth.csv is what really happened.
"""

from pathlib import Path

import polars as pl

from covary.tracking import LatLon, simulate_drive

ORIGIN = 48.15, 11.57

drive = simulate_drive(90, rng=4, imu_rate=10, lidar_period=1, spikes=0.04, gps_persistence=0)
gps, lidar, imu = (pl.DataFrame(drive.log[name]) for name in ("gps", "lidar", "imu"))
lat, lon = LatLon(origin=ORIGIN).degrees(gps["x"].to_numpy(), gps["y"].to_numpy())
tables = {
    "gps": (gps.select("t", lat=lat, lon=lon).filter(~pl.col("t").is_between(35, 65)), 7),
    "lidar": (lidar.filter(pl.col("t") >= 45), 2),
    "imu": (imu, 4),
    "truth": (pl.DataFrame(drive.truth).gather_every(10), 2),
}
for name, (table, digits) in tables.items():
    table.select(pl.all().round(digits)).write_csv(Path(__file__).with_name(f"{name}.csv"))
