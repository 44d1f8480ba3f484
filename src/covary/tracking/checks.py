"""Clocks, units and signs that no drive has. Each is refused, with the option that mends it."""

import numpy as np

from covary.errors import CovaryError
from covary.kernels.tracker.vehicle import GRAVITY
from covary.tracking.imu import WINDOW, horizontal_forces, window_means
from covary.tracking.logs import Log
from covary.tracking.pose import velocities

ABSURD = 1e8  # metres, or seconds
SLOWEST_IMU = 2.0  # seconds between rows
SLOW_FIXES = 15.0  # seconds between rows; as milliseconds, that is faster than most receivers
CRAWL, SUPERSONIC = 0.15, 400.0  # m/s; the first is 540 km/h, if the clock counts milliseconds
FASTEST_TURN = 7.0  # rad/s; a log that often exceeds this is in degrees
DRIVING = 3.0  # m/s, above which fixes a window apart show the course
CORNER = 0.25  # radians
CLEAR = 0.6  # a correlation between what an IMU feels and what the fixes say that it should
ENOUGH = 4  # corners or windows, before they count as evidence
NOWHERE = np.zeros(0), np.zeros(0)
Columns = dict[str, str]  # the header of each quantity


def refuse_absurd(log: Log) -> None:
    """Loggers write such numbers for "unknown", and the year 1970 before they have the time."""
    if (absurd := abs(log.values) > ABSURD).any():
        row, column = np.argwhere(absurd)[0]
        raise CovaryError(
            f"{log.where(row)}: no drive has a reading of {log.values[row, column]:g}. Correct it, "
            "or name it with --missing."
        )
    apart = abs(log.times - np.median(log.times))
    if apart.max() > ABSURD:
        raise CovaryError(
            f"{log.where(int(apart.argmax()))}: the time is years from the others. Correct it or "
            "remove the row; for nanoseconds, pass --map t=t/1e9."
        )


def epoch_unit(times: np.ndarray) -> float:
    """The ticks per second of a clock that can only be counting from 1970, or else one."""
    return next((unit for unit in (1e3, 1e6, 1e9) if 6e8 < np.median(times) / unit < 4e9), 1.0)


def clock_of_day(digits: np.ndarray) -> np.ndarray:
    """Times like 235959.5 as seconds, which run on through midnight."""
    seconds = digits // 10000 * 3600 + digits // 100 % 100 * 60 + digits % 100
    known = ~np.isnan(seconds)
    seconds[known] = np.unwrap(seconds[known], period=86400)
    return np.asarray(seconds)


def refuse_clock(log: Log, column: str, is_imu: bool, is_place: bool) -> None:
    """Refuse times that are not seconds. The values of a log of places are in metres."""
    times = np.unique(log.times)
    if log.dated or len(times) < 3:
        return
    usual = float(np.median(np.diff(times)))
    speeds = abs(velocities(log, usual * max(len(times) // 100, 1))[1]) if is_place else np.zeros(0)
    speeds = speeds if len(speeds) > 1 else np.full(1, np.nan)

    def refusal(symptom: str, cause: str, source: str) -> CovaryError:
        return CovaryError(
            f"{log.where(1)}: {symptom}. If the times are {cause}, pass --map 't={source}'; if "
            f"they are seconds, --map 't={column}'."
        )

    for divisor in ("", "/100", "/1000"):
        if _is_clock_of_day(times / float(divisor[1:] or 1)):
            source = f"hhmmss({column}{divisor})"
            raise refusal("the time leaps at each minute", "hours, minutes and seconds", source)
    if 3e4 < times[0] < 7e4 and usual < 2e-4:
        symptom = f"the time {times[0]:.12g} is too close to the next"
        raise refusal(symptom, "a spreadsheet's count of days", f"{column}*86400")
    crawls = usual >= SLOW_FIXES and not np.quantile(speeds, 0.9) > CRAWL
    if (unit := epoch_unit(times)) > 1 or (usual >= SLOWEST_IMU if is_imu else crawls and is_place):
        unit = (
            unit if unit > 1 else min(1000 ** np.ceil(np.log10(usual / SLOW_FIXES + 1.1) / 3), 1e9)
        )
        name = {1e3: "milliseconds", 1e6: "microseconds", 1e9: "nanoseconds"}[unit]
        raise refusal(f"rows are {usual:g} seconds apart", name, f"{column}/{unit:.0f}")
    if (speed := np.median(speeds)) > SUPERSONIC:
        name, unit = ("minutes", 60) if speed < 60 * 50 else ("hours", 3600)
        raise refusal(f"the usual speed is {speed:.0f} m/s", name, f"{column}*{unit}")


def _is_clock_of_day(times: np.ndarray) -> bool:
    """Whether the digits are those of a clock, whose minutes pass as its other moments do."""
    if (
        times[0] < 0
        or times[-1] >= 240000
        or (times % 100 >= 60).any()
        or (times % 1e4 >= 6000).any()
    ):
        return False
    steps, crossed = np.diff(clock_of_day(times)), np.diff(times // 100) > 0
    if crossed.sum() < (1 if times[0] >= 10000 else ENOUGH) or crossed.all():
        return False
    return bool(np.median(steps[crossed]) <= 2 * np.median(steps[~crossed]))


def refuse_imu(imu: Log, places: Log | None, forces: Columns, gyros: Columns) -> None:
    """Refuse an IMU whose units or signs are wrong, as gravity or a log of places shows."""
    whole = np.flatnonzero((abs(imu.values) < 1e4).all(axis=1))
    if not len(whole):
        return
    whole = whole[np.argsort(imu.times[whole], kind="stable")]
    t, values, raw = imu.times[whole], imu.values[whole], len(forces) > 1
    if not raw:
        values = values @ np.eye(6)[[0, 5]] + GRAVITY * np.eye(6)[2]
        values[:, 0] -= values[:, 0].mean()
    size = np.linalg.norm(up := values[:, :3].mean(axis=0))

    def refusal(symptom: str, *mends: tuple[str, Columns, str]) -> CovaryError:
        advice = []
        for cause, columns, form in [*mends, ("all is right", gyros, "{}")]:
            entries = ",".join(f"{name}={form.format(column)}" for name, column in columns.items())
            advice.append(f"If {cause}, pass --map '{entries}'.")
        return CovaryError(" ".join([f"{imu.where(0)}: {symptom}.", *advice]))

    if abs(size / GRAVITY - 1) > 0.25:
        raise refusal(
            f"the mean force is {size:.2g} m/s², and not gravity's {GRAVITY}",
            ("it is in g", forces, "{}*9.81"),
            ("gravity was taken out", {"accel": "FORWARD", "yaw_rate": "UPWARD"}, "{}"),
        )
    yaw, (times, velocity) = (
        values[:, 3:] @ up / size,
        velocities(places, WINDOW) if places else NOWHERE,
    )
    sensed = window_means(t, yaw, times) * np.diff(times)
    seen = np.angle(velocity[1:] * velocity[:-1].conj())
    driven = np.minimum(abs(velocity[1:]), abs(velocity[:-1])) > DRIVING
    corners = driven & (abs(seen) > CORNER) & (abs(sensed) > CORNER / 2)
    ratios = (sensed[corners] / seen[corners])[: len(t) * (corners.sum() >= ENOUGH)]
    if (abs(yaw) > FASTEST_TURN).mean() > 0.02 or (abs(ratios) > 20).sum() > 0.7 * len(ratios):
        raise refusal(
            "the gyro turns faster than any vehicle", ("it is in degrees", gyros, "{}/57.29578")
        )
    if (ratios < 0).sum() > 0.8 * len(ratios):
        upright = dict([list(gyros.items())[abs(up).argmax() * raw]])
        raise refusal(
            "the gyro turns left where the fixes turn right",
            ("its sign is wrong", upright, "-{}"),
            *[("the forces have the sign of gravity's pull, as on an iPhone", forces, "-{}")] * raw,
        )
    if len(times) < 4 * ENOUGH:
        return
    _, felt, due = horizontal_forces(t, values, np.column_stack([times, abs(velocity)]))
    due = due if raw else due.real
    scale = np.linalg.norm(felt) * np.linalg.norm(due)
    same, mirrored = np.vdot(due, felt), np.vdot(due.conj(), felt)
    if len(due) < 3 * ENOUGH or not abs(mirrored) > CLEAR * scale:
        return
    if abs(mirrored) > 2 * abs(same) or (not raw and same.real < 0):
        level = [each for i, each in enumerate(forces.items()) if i != abs(up).argmax()]
        mends = ((f"{q} has the wrong sign", {q: column}, "-{}") for q, column in level)
        raise refusal("the forces are a mirror image of the motion of the fixes", *mends)
    if not raw and abs(same) < 0.2 * np.vdot(due, due):
        raise refusal(
            "the acceleration is a tenth of that of the fixes", ("it is in g", forces, "{}*9.81")
        )


def velocity_fault(reading: Log, places: Log) -> str | None:
    """What is wrong with a receiver's speed and direction, if they disagree with its own fixes."""
    times, velocity = velocities(places, WINDOW)
    order = np.argsort(reading.times, kind="stable")
    nearest = order[np.searchsorted(reading.times[order], times).clip(max=len(order) - 1)]
    driven = abs(velocity) > min(DRIVING, np.nanmax(reading.values[:, 0]) / 4)
    if driven.sum() < ENOUGH:
        return None
    (speed, direction), velocity = reading.values[nearest[driven]].T, velocity[driven]
    ratios, known = speed / abs(velocity), ~np.isnan(speed)
    if (abs(np.log(ratios[known] + 1e-9)) > np.log(1.5)).sum() > 0.75 * known.sum():
        ratio = np.median(ratios[known])
        return (
            f"its speed is {ratio:.2g} times that of the fixes. For km/h: --map gps.speed=speed/3.6"
        )
    if (np.cos(direction - np.angle(velocity)) < 0.8).sum() > 0.5 * (~np.isnan(direction)).sum():
        return "its course is not that of the fixes, in degrees clockwise from north"
    return None
