import itertools
from pathlib import Path

import numpy as np
import polars as pl
import pymap3d
import pytest
from numpy.testing import assert_allclose

from covary.tracking import simulate_drive
from tests.tracking.drives import raw_imu

EXAMPLE = Path(__file__).parents[2] / "examples" / "drive"
DRIVE = simulate_drive(
    60, rng=0, imu_rate=10, lidar_period=0.5, spikes=0.03, start_speed=5, gps_persistence=0
)
TABLES = {name: pl.DataFrame(table) for name, table in DRIVE.log.items()}
SUBSETS = [names for count in (1, 2, 3, 4) for names in itertools.combinations(TABLES, count)]


@pytest.fixture
def track(covary, tmp_path):
    """Runs the command on tables, and gives its run and its output."""

    def run(*options, **tables):
        out = tmp_path / "out.csv"
        for name, table in tables.items():
            table.write_csv(tmp_path / f"{name}.csv")
            options += (f"--{name}", tmp_path / f"{name}.csv")
        result = covary("track", *options, "-o", out)
        return result, None if result.status else pl.read_csv(out, infer_schema_length=None)

    return run


def rmse(table, truth):
    gaps = [table[axis] - np.interp(table["t"], truth["t"], truth[axis]) for axis in "xy"]
    return (gaps[0] ** 2 + gaps[1] ** 2).mean() ** 0.5


def in_degrees(table):
    lat, lon, _ = pymap3d.enu2geodetic(table["x"].to_numpy(), table["y"].to_numpy(), 0, -33, 151, 0)
    return table.select("t", lat=lat, lon=lon)


@pytest.mark.parametrize("smooth", [[], ["--smooth"]])
@pytest.mark.parametrize("names", SUBSETS, ids="+".join)
def test_any_of_the_files(track, names, smooth):
    tables = {name: TABLES[name][2 * (name in ("gps", "lidar")) :] for name in names}
    _, table = track(*smooth, **tables)
    assert table.columns[:6] == ["t", "x", "y", "x_sd", "y_sd", "xy_corr"]
    assert table["t"].to_list() == sorted({t for each in tables.values() for t in each["t"]})
    assert np.isfinite(table[:, :6].to_numpy()).all()
    if {"gps", "lidar"} & set(names):
        assert rmse(table.filter(pl.col("t") > 6), DRIVE.truth) < 4


def test_comma2k19_through_an_outage(covary, shared, tmp_path):
    folder = shared / "fusion" / "comma2k19"
    fixes = pl.read_csv(folder / "gps_ublox.csv").filter(~pl.col("t").is_between(25, 40, "left"))
    fixes.write_csv(tmp_path / "gps.csv")
    reference = pl.read_csv(folder / "reference.csv").filter(pl.col("t").is_between(25, 40, "left"))
    for smooth in ([], ["--smooth"]):
        covary(
            *("track", "--gps", tmp_path / "gps.csv", "--imu", folder / "imu.csv", *smooth),
            *("--speed", folder / "wheel_speed.csv", "--map", "accel=acc_fwd,yaw_rate=-gyro_down"),
            *("-o", tmp_path / "out.csv"),
        )
        out = pl.read_csv(tmp_path / "out.csv")
        x, y, _ = pymap3d.geodetic2enu(*out["lat", "lon"].to_numpy().T, 30, 37.721, -122.4723, 30)
        assert (
            rmse(reference.rename({"east": "x", "north": "y"}), {"t": out["t"], "x": x, "y": y})
            < 1.6
        )


@pytest.mark.parametrize(("turn", "shift"), [(0, 0), (2, 5e5 + 4e6j)])
def test_degrees_are_matched_to_the_frame_of_the_lidar(track, turn, shift):
    def moved(table):
        places = (np.asarray(table["x"]) + 1j * np.asarray(table["y"])) * np.exp(1j * turn) + shift
        return pl.DataFrame({"t": table["t"], "x": places.real, "y": places.imag})

    lidar = moved(TABLES["lidar"]).filter(pl.col("t") < 45)
    run, table = track("--smooth", gps=in_degrees(TABLES["gps"]), lidar=lidar, imu=TABLES["imu"])
    assert "lidar's frame" in run.err
    assert rmse(table, moved(DRIVE.truth)) < 1
    assert_allclose(table["t", "lat", "lon"], in_degrees(pl.DataFrame(DRIVE.truth)), atol=3e-5)


@pytest.mark.parametrize("form", [in_degrees, lambda table: table], ids=["degrees", "metres"])
def test_odometry_needs_no_flag(track, form):
    odometry = {"lidar_period": 0.1, "lidar_sd": 0.005, "lidar_drift": 0.01}
    drive = simulate_drive(200, rng=1, imu_rate=10, gps_period=5, gps_sd=0.3, **odometry)
    gps, lidar = form(pl.DataFrame(drive.log["gps"])), pl.DataFrame(drive.log["lidar"])
    run, table = track("--smooth", "--sd", "gps=0.3", gps=gps, lidar=lidar)
    assert "odometry" in run.err
    if "lat" in table:
        x, y, _ = pymap3d.geodetic2enu(*table["lat", "lon"].to_numpy().T, 0, -33, 151, 0)
        table = table.with_columns(x=x, y=y)
    assert rmse(table, drive.truth) < 0.6


def test_the_receivers_own_speed_may_stand_for_the_wheels(track):
    drive = simulate_drive(400, rng=0, imu_rate=1, gps_sd=0.3, gps_persistence=1)
    speed = pl.DataFrame(drive.truth).select("t", "speed")
    run, table = track(gps=pl.DataFrame(drive.log["gps"]), speed=speed)
    assert run.err.split("\n")[2].split()[:3] == ["gps", "401", "0"]
    assert rmse(table, drive.truth) < 1.5


def test_sparse_fixes_alone_do_not_talk_their_noise_down(track):
    fixes = pl.DataFrame(simulate_drive(600, rng=0, imu_rate=1, gps_period=10, gps_sd=3).log["gps"])
    assert track("--smooth", gps=fixes)[1]["x_sd"].min() > 2.9


def with_velocity(fixes):
    truth = pl.DataFrame(DRIVE.truth).select("t", "speed", course=90 - pl.col("heading").degrees())
    return fixes.join(truth, "t", maintain_order="left")


def test_speed_and_course_are_used_unless_the_fixes_contradict_them(track):
    fixes = with_velocity(TABLES["gps"])
    plain, (run, table) = track(gps=TABLES["gps"])[1], track(gps=fixes)
    assert "gps_velocity" in run.err
    assert rmse(table, DRIVE.truth) < 0.9 * rmse(plain, DRIVE.truth)
    for wrong, word in [(pl.col("speed") * 3.6, "km/h"), (pl.col("course") + 90, "clockwise")]:
        run, table = track(gps=fixes.with_columns(wrong))
        assert word in run.err
        assert table.equals(plain)


@pytest.mark.parametrize(
    ("headers", "speed", "clock"),
    [
        ("seconds_elapsed,latitude,longitude,speed,bearing,horizontalAccuracy", 1, (1, 0)),
        (
            "Time (s),Latitude (°),Longitude (°),Velocity (km/h),Direction (°),"
            "Horizontal Accuracy (m)",
            3.6,
            (1, 0),
        ),
        (
            "UnixTimeMillis,LatitudeDegrees,LongitudeDegrees,SpeedMps,BearingDegrees,"
            "AccuracyMeters",
            1,
            (1e3, 1.7e12),
        ),
        ("timestamp,lat,lng,speed_knots,course,accuracy", 3600 / 1852, (1e3, 1.7e12)),
        (
            "locationTimestamp_since1970(s),locationLatitude(WGS84),locationLongitude(WGS84),"
            "locationSpeed(m/s),locationCourse(°),locationHorizontalAccuracy(m)",
            1,
            (1, 1.7e9),
        ),
    ],
)
def test_the_headers_of_phone_loggers_need_no_map(track, headers, speed, clock):
    fixes = with_velocity(in_degrees(TABLES["gps"])).with_columns(accuracy=2.0)
    logged = fixes.with_columns(pl.col("speed") * speed, pl.col("t") * clock[0] + clock[1])
    logged.columns = headers.split(",")
    assert_allclose(track(gps=logged)[1][:, 1:], track(gps=fixes)[1][:, 1:], atol=1e-6)


LONG = simulate_drive(200, rng=2, imu_rate=10, gps_sd=0.5)
FIXES, PLANAR = pl.DataFrame(LONG.log["gps"]), pl.DataFrame(LONG.log["imu"])
RAW = pl.DataFrame(raw_imu(LONG, (0.1, 0.2, 2), np.random.default_rng(0)))
OF_DAY = pl.col("t") + 14 * 3600 + 59 * 60
HHMMSS = OF_DAY // 3600 * 10000 + OF_DAY // 60 % 60 * 100 + OF_DAY % 60


@pytest.mark.parametrize(
    ("tables", "wrong"),
    [
        ({"gps": FIXES}, pl.col("t") * 1000),
        ({"gps": FIXES}, pl.col("t") * 1000 + 1.7e12),
        ({"gps": FIXES}, pl.col("t") * 1e6),
        ({"gps": FIXES}, pl.col("t") / 3600),
        ({"gps": FIXES}, HHMMSS),
        ({"gps": FIXES}, HHMMSS * 1000),
        ({"gps": FIXES, "imu": PLANAR}, -pl.col("yaw_rate")),
        ({"gps": FIXES, "imu": PLANAR}, -pl.col("accel")),
        ({"gps": FIXES, "imu": PLANAR}, pl.col("accel") / 9.81),
        ({"gps": FIXES, "imu": RAW}, pl.col("ax", "ay", "az") / 9.81),
        ({"gps": FIXES, "imu": RAW}, pl.col("gx", "gy", "gz") * 57.29578),
        ({"gps": FIXES, "imu": RAW}, -pl.col("gz")),
        ({"gps": FIXES, "imu": RAW}, -pl.col("ax")),
        ({"gps": FIXES, "imu": RAW}, -pl.col("ay")),
        ({"gps": FIXES[::10], "imu": RAW}, -pl.col("ax")),
        ({"gps": FIXES, "imu": RAW}, -pl.col("gx")),
    ],
)
def test_a_wrong_clock_unit_or_sign_is_refused_with_a_fix_that_works(track, tables, wrong):
    *_, last = tables
    damaged = tables | {last: tables[last].with_columns(wrong)}
    run, _ = track(**damaged)
    assert run.status == 1
    _, mended = track("--map", run.err.split("--map '")[1].split("'")[0], **damaged)
    assert_allclose(mended["x", "y"], track(**tables)[1]["x", "y"], atol=1e-3)


@pytest.mark.parametrize(("log", "start"), [("kitti00", 70), ("kitti00", 88), ("boulder", 90)])
def test_a_raw_imu_settles_within_three_sparse_fixes(track, shared, log, start):
    fixes, truth, imu = (
        pl.read_csv(shared.parent / "real_logs" / log / f"{name}.csv").filter(
            pl.col("t").is_between(start, start + 130)
        )
        for name in ("gps", "truth", "imu")
    )
    every = pl.concat([table["t", "lat", "lon"] for table in (fixes, truth)]).sort("t")
    every = every.filter(pl.col("t").round().is_first_distinct())
    lat, lon = every.row(0)[1:]
    x, y, _ = pymap3d.geodetic2enu(*every["lat", "lon"].to_numpy().T, 0, lat, lon, 0)
    _, table = track(gps=every[::10], imu=imu)
    scored = table.filter(pl.col("t").is_between(start + 20, start + 120))
    assert rmse(scored, {"t": every["t"], "x": x, "y": y}) < 8  # a corner missed is 50 m


def test_a_clock_is_checked_under_any_name_unless_it_is_confirmed(track):
    slow = FIXES.select("x", "y", stamp=pl.col("t") * 1000)
    assert "t=stamp/1000" in track("--map", "t=stamp", gps=slow)[0].err
    assert track("--map", "t=stamp*1", gps=slow)[0].status == 0
    digits = FIXES.with_columns(HHMMSS * 1000)
    assert "hhmmss(t/1000)" in track("--map", "t=t/1000", gps=digits)[0].err


def test_an_imu_may_log_its_forces_and_its_gyros_on_rows_of_their_own(track):
    rows = [RAW.select("t", "ax", "ay", "az"), RAW.select("t", "gx", "gy", "gz")]
    _, table = track(gps=FIXES, imu=pl.concat(rows, how="diagonal"))
    assert_allclose(table["x", "y"], track(gps=FIXES, imu=RAW)[1]["x", "y"], atol=1e-3)


def test_text_under_a_likely_name_is_left_out(track):
    run, table = track(gps=FIXES.with_columns(direction=pl.lit("NE")))
    assert "Left out 'direction'" in run.err
    assert table.equals(track(gps=FIXES)[1])


def test_a_track_goes_to_a_map_and_comes_back(covary, track, tmp_path):
    dated = in_degrees(FIXES).with_columns(pl.col("t") + 1.7e9)
    _, table = track(gps=dated)
    covary("track", "--gps", tmp_path / "gps.csv", "-o", gpx := tmp_path / "track.gpx")
    again = pl.DataFrame(covary("track", "--gps", gpx, "--sd", "gps=0", "--json").json)
    assert_allclose(again["lat", "lon"], table["lat", "lon"], atol=1e-8, rtol=0)
    assert "needs latitudes" in covary("track", "--gps", EXAMPLE / "lidar.csv", "-o", gpx).err


def test_an_origin_makes_degrees_the_same_as_metres(track):
    _, metres = track(gps=TABLES["gps"])
    _, degrees = track("--origin", "-33,151", gps=in_degrees(TABLES["gps"]))
    assert_allclose(degrees["x", "y"], metres["x", "y"], atol=1e-5)


def test_other_names_signs_units_and_clocks(track):
    _, clean = track(gps=TABLES["gps"], imu=TABLES["imu"], speed=TABLES["speed"])
    t = pl.col("t")
    _, mapped = track(
        *("--map", "imu.t=ms/1000", "--map", "yaw_rate=-gyro z/57.29578,speed=0.25*v,gps.t=t-64"),
        gps=TABLES["gps"].select(T=t + 64, X="x", Y="y"),
        imu=TABLES["imu"].select(
            "accel", ms=(t * 1000).round(), Gyro_Z=pl.col("yaw_rate") * -57.29578
        ),
        speed=TABLES["speed"].select(Time="t", v=pl.col("speed") * 4),
    )
    assert_allclose(mapped, clean, rtol=1e-6, atol=1e-8)


def test_blank_rows_are_skipped(track):
    fixes = TABLES["gps"]
    assert track(gps=pl.concat([fixes[:9], fixes.clear(2), fixes[9:]]))[1].equals(
        track(gps=fixes)[1]
    )


def test_a_first_fix_that_is_repeated_still_gives_positions(track):
    fixes = TABLES["gps"]
    run, table = track(gps=pl.concat([fixes, fixes.with_columns(pl.col("t") + 0.5)]))
    assert np.isfinite(table.to_numpy()).all()
    assert run.err.split("\n")[1].split()[3] == str(len(fixes))  # repeated


def test_dates_come_back(track):
    def dated(table):
        return table.with_columns(
            t=pl.datetime(2025, 3, 1) + pl.duration(milliseconds=(pl.col("t") * 1e3).round())
        )

    _, numbered = track(gps=TABLES["gps"], imu=TABLES["imu"])
    _, table = track(gps=dated(TABLES["gps"]), imu=dated(TABLES["imu"]))
    assert table["t"].str.to_datetime().to_list() == dated(numbered)["t"].to_list()
    assert_allclose(table["x", "y"], numbered["x", "y"], atol=1e-3)


def test_noise_from_an_option_or_a_column(track):
    fixes = TABLES["gps"].with_columns(sd=7.0)
    assert track(gps=fixes)[1]["x_sd"][0] == pytest.approx(7)
    assert track("--sd", "gps=4", gps=fixes)[1]["x_sd"][0] == pytest.approx(4)
    assert "0.25" in track("--sd", "accel=0.25", gps=fixes, imu=TABLES["imu"])[0].err


def test_a_speed_in_other_units_is_pointed_out(track):
    run, _ = track(
        gps=TABLES["gps"],
        imu=TABLES["imu"],
        speed=TABLES["speed"].with_columns(pl.col("speed") * 3.6),
    )
    assert "km/h" in run.err


def with_cell(table, column, row, value):
    cells = (
        pl.when(pl.int_range(pl.len()) == row)
        .then(pl.lit(value))
        .otherwise(pl.col(column).cast(str))
    )
    return table.with_columns(cells.alias(column))


GPS, IMU = TABLES["gps"], TABLES["imu"]


@pytest.mark.parametrize(
    ("options", "tables", "words"),
    [
        ([], {"gps": with_cell(in_degrees(GPS), "lat", 3, "91")}, ["'gps'", "line 5", "latitude"]),
        ([], {"gps": with_cell(GPS, "t", 3, None)}, ["'gps'", "line 5", "time is missing"]),
        ([], {"gps": with_cell(GPS, "t", 3, "soon")}, ["'gps'", "line 5", "soon"]),
        (
            [],
            {"gps": GPS, "imu": IMU.with_columns(pl.col("t") + 70)},
            ["overlap", "'gps'", "'imu'"],
        ),
        ([], {"imu": IMU.with_columns(pl.col("t") * 1000)}, ["milliseconds"]),
        ([], {"gps": GPS.with_columns(pl.col("t") / 86400 + 45737)}, ["count of days"]),
        ([], {"gps": GPS.with_columns(x=None, y=None)}, ["gps.csv"]),
        ([], {"imu": IMU.rename({"accel": "ax"})}, ["--map accel=COLUMN", "ax"]),
        ([], {"imu": IMU.with_columns(pl.col("yaw_rate") * 57.3)}, ["degrees"]),
        ([], {"gps": in_degrees(GPS)[:30], "lidar": TABLES["lidar"][57:]}, ["--origin"]),
        (["--map", "x=eats"], {"gps": GPS}, ["'eats'"]),
        (["--map", "x"], {"gps": GPS}, ["NAME=VALUE"]),
        (["--map", "x=x/0"], {"gps": GPS}, ["factor"]),
        (["--sd", "gps=-1"], {"gps": GPS}, ["from 0 up"]),
        (["--sd", "lidar=1"], {"gps": GPS}, ["'lidar'"]),
        (["--origin", "north"], {"gps": GPS}, ["--origin"]),
    ],
)
def test_refusals(track, tmp_path, options, tables, words):
    run, _ = track(*options, **tables)
    assert run.status == 1
    assert [word for word in words if word not in run.err] == [], run.err
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("seed", range(40))
def test_damaged_logs_give_a_track_or_a_refusal(track, seed):
    rng = np.random.default_rng(seed)
    tables = {name: TABLES[name].filter(pl.col("t") < 12) for name in SUBSETS[seed % len(SUBSETS)]}
    for name in rng.choice(list(tables), 3):
        cell = [None, "0", "-9999", "1e9", "1e38", "1e-12", "1e300", "NaN"][rng.integers(8)]
        column, row = str(rng.choice(tables[name].columns)), int(rng.integers(12))
        tables[name] = with_cell(tables[name], column, row, cell)
    run, table = track(*["--smooth"] * (seed % 2), **tables)
    assert (
        run.err.startswith("Error: ") if run.status else np.isfinite(table[:, :5].to_numpy()).all()
    )


def test_usage(covary, tmp_path):
    GPS.write_csv(copied := tmp_path / "gps.csv")
    assert covary("track").status == 2
    assert "names the input" in covary("track", "--gps", copied, "-o", copied).err


def test_the_example_as_json_and_as_a_figure(covary, tmp_path):
    files = [
        part for name in ("gps", "imu", "lidar") for part in (f"--{name}", EXAMPLE / f"{name}.csv")
    ]
    run = covary("track", *files, "--smooth", "--json", "--plot", tmp_path / "drive.png")
    assert rmse(pl.read_csv(EXAMPLE / "truth.csv"), pl.DataFrame(run.json)) < 1.2
    assert (tmp_path / "drive.png").read_bytes().startswith(b"\x89PNG")
