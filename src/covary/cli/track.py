"""``covary track``."""

from pathlib import Path
from typing import Annotated

import typer

from covary.cli.options import Json, Output, ReadingOptions, option
from covary.errors import CovaryError


def track(
    *,
    gps: Annotated[str | None, option("FILE", "GPX, NMEA, or t with lat, lon or x, y.")] = None,
    imu: Annotated[
        str | None, option("FILE", "t with ax, ay, az, gx, gy, gz, or with accel, yaw_rate.")
    ] = None,
    lidar: Annotated[
        str | None, option("FILE", "t, x, y in metres: odometry, or on a map.")
    ] = None,
    speed: Annotated[str | None, option("FILE", "t, speed in m/s; negative in reverse.")] = None,
    smooth: Annotated[bool, typer.Option("--smooth", help="Use later readings too.")] = False,
    output: Output = None,
    mapped: Annotated[
        list[str] | None,
        option(
            "NAME=COLUMN", "Take a column of another name: yaw_rate=-gz, gps.t=ms/1000.", "--map"
        ),
    ] = None,
    sd: Annotated[
        list[str] | None,
        option("NAME=SD", "State the noise of gps, lidar, speed, accel or yaw_rate.", "--sd"),
    ] = None,
    origin: Annotated[str | None, option("LAT,LON", "The place where x and y are zero.")] = None,
    figure: Annotated[
        Path | None, option("FIGURE", "Also draw the track: .png, .svg or .pdf.", "--plot")
    ] = None,
    as_json: Json = False,
    reading: ReadingOptions,
) -> None:
    """Fuse any of GPS, IMU, lidar and wheel-speed logs into one track.

    Times are seconds or dates. The result has a row for each distinct time. Noise levels, biases,
    latency and how the IMU is mounted are learned; spikes and copied fixes are left out. -o also
    writes .gpx, .geojson and .kml.

    \b
    Examples:
      covary track --gps drive.nmea --smooth -o track.gpx
      covary track --gps gps.csv --imu imu.csv --lidar lidar.csv --smooth -o track.csv
      covary track --gps gps.csv --imu imu.csv --map accel=acc_fwd,yaw_rate=-gyro_down --sd gps=2
    """
    given = {"gps": gps, "lidar": lidar, "imu": imu, "speed": speed}
    if not (paths := {name: path for name, path in given.items() if path is not None}):
        raise typer.BadParameter("Give at least one of --gps, --imu, --lidar and --speed.")
    if as_json and output:
        raise typer.BadParameter("--json prints the track, so it cannot go with -o.")

    from covary.cli import inputs, printing
    from covary.cli.plot import prepare
    from covary.data.files.writer import format_of, write_table
    from covary.distributions.summary import text_table
    from covary.tracking.drive import track_drive
    from covary.tracking.drive_files import read_drive, stated_levels
    from covary.tracking.maps import is_map_file, write_map

    if not is_map_file(output):
        format_of(output)
    inputs.protect(output, *paths.values())
    if figure:
        prepare(figure)
    levels, place = stated_levels(sd or [], list(paths)), _place(origin)
    files = read_drive(paths, mapped or [], reading)
    if is_map_file(output) and not ("gps" in files and "lat" in files["gps"].sources):
        raise CovaryError(f"{output} needs latitudes and longitudes, and no --gps file has any.")
    result = track_drive(files, levels, place, smooth)
    if as_json:
        printing.show_json(result.table().iter_rows(named=True))
    elif output and is_map_file(output):
        write_map(result.table(), output)
    else:
        write_table((part.fill_nan(None) for part in result.table().iter_slices(2**15)), output)
    if figure:
        from covary import plot

        plot.save(plot.track(result), figure)
    for line in [*text_table(result.report.cells()).split("\n"), *result.notes]:
        printing.note(line)


def _place(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        lat, lon = map(float, text.split(","))
    except ValueError:
        raise CovaryError(
            f"--origin {text}: write two numbers of degrees, as in 48.14,11.58."
        ) from None
    return lat, lon
