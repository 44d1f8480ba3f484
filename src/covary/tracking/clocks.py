"""Times that are not seconds: how they are told, and the option that mends them."""

import numpy as np

from covary.errors import CovaryError
from covary.tracking.logs import Log

UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
SLOW = 15.0  # seconds between rows; as milliseconds, that is faster than most receivers
CRAWL, SUPERSONIC = 0.15, 400.0  # m/s; the first is 540 km/h, if the clock counts milliseconds
MINUTES = 4  # that must pass, before small times are taken for the digits of a clock


def epoch_unit(times: np.ndarray) -> float:
    """The ticks per second of a clock that can only be counting from 1970, or else one."""
    return next((unit for unit in UNITS.values() if 6e8 < np.median(times) / unit < 4e9), 1.0)


def clock_of_day(digits: np.ndarray) -> np.ndarray:
    """Times like 235959.5 as seconds, which run on through midnight."""
    seconds = digits // 10000 * 3600 + digits // 100 % 100 * 60 + digits % 100
    known = ~np.isnan(seconds)
    seconds[known] = np.unwrap(seconds[known], period=86400)
    return np.asarray(seconds)


def refuse_clock(log: Log, column: str, factor: float, slowest: float, speeds: np.ndarray) -> None:
    """Refuse times that are not seconds, though the user may have scaled them by a ``factor``.

    Rows may be up to ``slowest`` seconds apart, or further if the ``speeds`` that follow are sane.
    """
    times = np.unique(log.times) / factor
    if log.dated or len(times) < 3:
        return
    usual = float(np.median(np.diff(times)))

    def refusal(symptom: str, cause: str, source: str) -> CovaryError:
        return CovaryError(
            f"{log.where(1)}: {symptom}. If the times are {cause}, pass --map 't={source}'; if "
            f"they are seconds, --map 't={column}*1'."
        )

    for divisor in ("", "/100", "/1000"):
        if _is_clock_of_day(times.round(6) / float(divisor[1:] or 1)):
            source = f"hhmmss({column}{divisor})"
            raise refusal("the time leaps at each minute", "hours, minutes and seconds", source)
    if factor != 1:
        return
    if 3e4 < times[0] < 7e4 and usual < 2e-4:
        symptom = f"the time {times[0]:.12g} is too close to the next"
        raise refusal(symptom, "a spreadsheet's count of days", f"{column}*86400")
    crawls = usual >= slowest and not (speeds > CRAWL).sum() > len(speeds) / 10
    for name, unit in UNITS.items():
        if epoch_unit(times) == unit or (crawls and epoch_unit(times) == 1 and usual < SLOW * unit):
            raise refusal(f"rows are {usual:g} seconds apart", name, f"{column}/{unit:.0f}")
    if len(speeds) > 1 and (speed := np.median(speeds)) > SUPERSONIC:
        name, unit = ("minutes", 60) if speed < 8 * SUPERSONIC else ("hours", 3600)
        raise refusal(f"the usual speed is {speed:.0f} m/s", name, f"{column}*{unit}")


def _is_clock_of_day(times: np.ndarray) -> bool:
    """Whether the digits are those of a clock, whose minutes pass as its other moments do."""
    if times[0] < 0 or times[-1] >= 240000 or ((times % 100 >= 60) | (times % 1e4 >= 6000)).any():
        return False
    steps, crossed = np.diff(clock_of_day(times)), np.diff(times // 100) > 0
    if crossed.sum() < (1 if times[0] >= 10000 else MINUTES) or crossed.all():
        return False
    return bool(np.median(steps[crossed]) <= 2 * np.median(steps[~crossed]))
