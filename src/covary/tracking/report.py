"""How each sensor fared."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covary.distributions.summary import text_table
from covary.kernels.tracker.components import persistent_share
from covary.kernels.tracker.memory import FIX, INPUT
from covary.names import unknown
from covary.tracking.engine import Engine

ENOUGH = 30  # innovations, before their statistics are worth a note


class SensorReport(NamedTuple):
    """Counts of readings, and statistics of the standardised innovations of those used."""

    used: int
    rejected: int  # as spikes
    repeated: int
    late: int  # older than the window
    recovered: int  # times that the filter was lost, and gave way
    nis: float  # mean squared, per number read: 1 if the noise levels are right
    autocorrelation: float  # from one reading to the next: 0 if the errors are independent
    sd: tuple[float, ...]  # of each value, as stated or last learned
    latency: tuple[float, float] | None  # a receiver's, in seconds, and its sd


@dataclass(frozen=True, repr=False)
class Report(Mapping[str, SensorReport]):
    """A ``SensorReport`` for each sensor, by name. It prints as a table."""

    sensors: dict[str, SensorReport]
    motion: dict[str, float]  # the process noise per √second, as stated or last learned
    notes: tuple[str, ...]

    def __getitem__(self, sensor: str) -> SensorReport:
        if sensor not in self.sensors:
            raise unknown(sensor, list(self.sensors), "sensor")
        return self.sensors[sensor]

    def __contains__(self, sensor: object) -> bool:
        return sensor in self.sensors

    def __iter__(self) -> Iterator[str]:
        return iter(self.sensors)

    def __len__(self) -> int:
        return len(self.sensors)

    def cells(self) -> list[list[str]]:
        """The header and a row for each sensor, as text."""
        rows = [["sensor", "used", "rejected", "repeated", "late", "NIS", "autocorr", "sd"]]
        for name, each in self.sensors.items():
            fit = ["" if math.isnan(x) else f"{x:z.2f}" for x in (each.nis, each.autocorrelation)]
            levels = ", ".join(dict.fromkeys(f"{sd:.2g}" for sd in each.sd if not math.isnan(sd)))
            rows.append([name, *map(str, each[:4]), *fit, levels])
        return rows

    def __repr__(self) -> str:
        return "\n".join([text_table(self.cells()), *self.notes])


def report_on(engine: Engine, late: Mapping[str, int]) -> Report:
    """The report of a run so far."""
    memory, sensors, notes = engine.memory, {}, []
    for record, name in zip(memory.sensors, engine.setup.sensors, strict=True):
        channels = memory.channels[record.first : record.first + record.count]
        first, variances = channels[0], [c.variance * record.inflation for c in channels]
        excess, latency = record.inflation, None  # the excess is of the variance over that stated
        if first.kind == INPUT:
            variances = [c.scatter if c.noise < 0 else c.variance for c in channels[:2]]
        if first.kind == FIX:
            share = persistent_share(memory, first)
            variances = [v + share * c.level**2 for v, c in zip(variances, channels, strict=True)]
            excess = memory.noises[first.noise].variance * first.whole
        if first.kind == FIX and first.lag >= 0 and record.used:
            spread = memory.sources[: engine.size, first.lag]
            latency = float(memory.mean[0, first.lag]), float(np.linalg.norm(spread))
        sensors[name] = each = SensorReport(
            record.used,
            record.rejected,
            record.repeated,
            late.get(name, 0),
            record.recovered,
            record.squares / (record.terms or math.nan),
            record.products / (record.squares or math.nan),
            tuple(math.sqrt(variance) if record.used else math.nan for variance in variances),
            latency,
        )
        notes += [f"Sensor {name!r}: {doubt}." for doubt in _doubts(each, record.terms, excess)]
    motion = {
        name: math.sqrt(record.variance)
        for (owner, noise), record in zip(engine.model.noises, memory.noises, strict=True)
        for name in noise.names
        if owner is None
    }
    return Report(sensors, motion, tuple(notes))


def _doubts(report: SensorReport, terms: int, excess: float) -> Iterator[str]:
    if report.latency:
        yield "its latency against the other sensors is {:z.2f} ± {:.2f} s".format(*report.latency)
    if report.late:
        yield f"{report.late} readings came too late to be used. A longer window would take them"
    if report.rejected > max(report.used / 4, 5):
        share = report.rejected / (report.rejected + report.used)
        yield f"{share:.0%} of the readings were rejected. Check its units, signs and frame"
    if report.recovered:
        times = "once" if report.recovered == 1 else f"{report.recovered} times"
        yield f"the filter lost track of it {times}, and gave way to its readings"
    if excess > 2:
        yield "its readings stray further than the stated sd allows, so that was raised"
    elif terms >= ENOUGH and report.nis > 2:
        yield "its readings stray further than the noise levels allow, so the sds are too small"
    elif terms >= ENOUGH and min(report.nis, 1) * report.autocorrelation > max(0.4, 3 / terms**0.5):
        yield "its errors persist from one reading to the next, so the sds are too small"
