"""Units and signs that no drive has. Each is refused, with the option that mends it."""

from collections.abc import Mapping

import numpy as np

from covary.errors import CovaryError
from covary.kernels.tracker.vehicle import GRAVITY
from covary.tracking.clocks import SLOW, refuse_clock
from covary.tracking.drive_files import ABSURD, DriveFile
from covary.tracking.imu import RAW, WINDOW, horizontal_forces, whole_samples, window_means
from covary.tracking.logs import Log
from covary.tracking.paths import velocities
from covary.tracking.vehicle import PLANAR

SLOWEST_IMU = 2.0  # seconds between rows; a slower IMU would miss whole corners
PARKED, SLOWEST_PARKED = 10.0, 90.0  # metres of spread; seconds between the fixes of a survey
FASTEST_TURN = 7.0  # rad/s; a log that often exceeds this is in degrees
DRIVING = 3.0  # m/s, above which fixes a window apart show the course
CORNER = 0.25  # radians: a turn that the error of the fixes cannot feign
CLEAR = 0.6  # a correlation between what an IMU feels and what the fixes say that it should
ENOUGH = 4  # corners, before they count as evidence; forces need three times as many windows
BETTER = 0.25  # the share of a misfit that negating a column must remove,
SIGNIFICANT = 3.0  # and the standard errors by which that must exceed chance
SAMPLES = 20_000  # to which a longer log is averaged, since signs need no more
Mend = tuple[str, tuple[str, ...], str]  # a cause, the quantities to map, and the form to give them


def check_drive(files: Mapping[str, DriveFile], places: Mapping[str, Log]) -> None:
    """Refuse any file that is not as it should be. ``places`` has the logs of x and y in metres."""
    for name, (log, sources, _) in files.items():
        time, speeds, slowest = sources["t"], np.zeros(0), SLOWEST_IMU if name == "imu" else SLOW
        if name in places and (span := np.ptp(log.times)):
            speeds = abs(velocities(places[name], span / 100)[1])
            if np.nanmax(np.nanstd(places[name].values, axis=0)) < PARKED:
                slowest = SLOWEST_PARKED
        if not (time.confirmed or time.is_clock):
            refuse_clock(log, time.column, time.factor, slowest, speeds)
        _refuse_absurd(log)
    if "imu" in files and not any(s.confirmed for q, s in files["imu"].sources.items() if q != "t"):
        _refuse_imu(files["imu"], places.get("lidar", places.get("gps")))


def _refuse_absurd(log: Log) -> None:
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


def _refuse_imu(imu: DriveFile, places: Log | None) -> None:
    """Refuse an IMU whose units or signs are wrong, as gravity or a log of places shows."""
    raw, (t, values) = "ax" in imu.sources, whole_samples(*imu.log[:2], 1e4)
    forces, gyros = (RAW[:3], RAW[3:]) if raw else (PLANAR[:1], PLANAR[1:])
    if not raw:  # as a level one would read
        values = (values - [values[:, 0].mean(), 0]) @ np.eye(6)[[0, 5]] + GRAVITY * np.eye(6)[2]
    size = np.linalg.norm(up := values[:, :3].mean(axis=0))
    vertical, in_g = int(abs(up).argmax()), ("it is in g", forces, "{}*9.81")

    def refusal(symptom: str, *mends: Mend) -> CovaryError:
        advice = []
        for cause, quantities, form in [*mends, ("all is right", gyros[:1], "{}*1")]:
            entries = (f"{q}={form.format(imu.sources[q].column)}" for q in quantities)
            advice.append(f"If {cause}, pass --map '{','.join(entries)}'.")
        return CovaryError(" ".join([f"{imu.log.where(0)}: {symptom}.", *advice]))

    if abs(size / GRAVITY - 1) > 0.25:
        planar = "With gravity taken out, map accel and yaw_rate instead"
        raise refusal(f"the mean force is {size:.2g} m/s², and not {GRAVITY}. {planar}", in_g)

    times, velocity = velocities(places, WINDOW) if places else np.zeros((2, 0))
    ratios = _turn_ratios(t, yaw := values[:, 3:] @ up / size, times, velocity)
    if (abs(yaw) > FASTEST_TURN).mean() > 0.02 or (abs(ratios) > 20).sum() > 0.7 * len(ratios):
        in_degrees = "it is in degrees", gyros, "{}/57.29578"
        raise refusal("the gyro turns faster than any vehicle", in_degrees)
    if (ratios < 0).sum() > 0.8 * len(ratios):
        mends: list[Mend] = [("its sign is wrong", (gyros[vertical * raw],), "-{}")]
        mends += [("the forces are negated, as on an iPhone", forces, "-{}")] * raw
        raise refusal("the gyro turns left where the fixes turn right", *mends)

    times, velocity = velocities(places, 2 * WINDOW) if places else (times, velocity)
    if ((times > t[0]) & (times < t[-1])).sum() < 3 * ENOUGH:
        return
    speeds = np.column_stack([times, abs(velocity)])
    if raw and (axis := _mirrored_axis(t, values, speeds)) is not None:
        mend: Mend = f"{RAW[axis]} has the wrong sign", (RAW[axis],), "-{}"
        raise refusal("one axis is a mirror image of the motion of the fixes", mend)
    if not raw:
        _, felt, due = (part.real for part in horizontal_forces(t, values, speeds))
        clear = abs(due @ felt) > CLEAR * np.linalg.norm(felt) * np.linalg.norm(due)
        if clear and due @ felt < 0:
            mend = "its sign is wrong", forces, "-{}"
            raise refusal("the acceleration is opposite to that of the fixes", mend)
        if clear and due @ felt < 0.2 * due @ due:
            raise refusal("the acceleration is a fraction of that of the fixes", in_g)


def _mirrored_axis(t: np.ndarray, values: np.ndarray, speeds: np.ndarray) -> int | None:
    """The column of a raw IMU that explains the motion clearly better when it is negated."""
    knots = np.unique(t)[:: len(t) // SAMPLES + 1]
    means = np.column_stack([window_means(t, column, knots) for column in values.T])
    misfits = []
    for signs in 1 - 2 * np.eye(7, 6):  # the last negates none
        force, rates = np.hsplit(means * signs, 2)
        turned = np.cumsum((rates - rates.mean(axis=0)) * np.diff(knots)[:, None], axis=0)
        force -= np.cross(force.mean(axis=0), turned - turned.mean(axis=0))  # gravity, on hills
        _, felt, due = horizontal_forces(knots[1:], np.hstack([force, rates]), speeds)
        misfits.append(abs(felt - due * np.exp(1j * np.angle(np.vdot(due, felt)))))
    best = int(np.mean(misfits, axis=1).argmin())
    gains = misfits[-1] - misfits[best]
    chance = SIGNIFICANT * gains.std() / len(gains) ** 0.5
    return best if gains.mean() > max(chance, BETTER * misfits[-1].mean()) else None


def _turn_ratios(
    t: np.ndarray, yaw: np.ndarray, times: np.ndarray, velocity: np.ndarray
) -> np.ndarray:
    """At each corner, if there are enough, the gyro's turn over the one that the fixes show."""
    sensed = window_means(t, yaw, times) * np.diff(times)
    seen = np.angle(velocity[1:] * velocity[:-1].conj())
    driven = np.minimum(abs(velocity[1:]), abs(velocity[:-1])) > DRIVING
    corners = driven & (abs(seen) > CORNER) & (abs(sensed) > CORNER / 2)
    return sensed[corners] / seen[corners] if corners.sum() >= ENOUGH else np.zeros(0)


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
        advice = ". For km/h: --map gps.speed=speed/3.6" if 3 < ratio < 4.2 else ""
        return f"its speed is {ratio:.2g} times that of the fixes{advice}"
    if (np.cos(direction - np.angle(velocity)) < 0.8).sum() > 0.5 * (~np.isnan(direction)).sum():
        return "its course is not that of the fixes, in degrees clockwise from north"
    return None
