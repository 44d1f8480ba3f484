"""What is done with a sensor's samples before the filter sees them.

Copies are left out, inputs are integrated, and samples that come very fast are averaged. So the
filter takes a few steps a second, whatever the rates of the sensors.
"""

import math
from typing import Any

import numpy as np

from covary.kernels.tracker.memory import (
    ACCURACY,
    EMPTY,
    FIX,
    INPUT,
    PENDING,
    REJECTED,
    REPEATED,
    SD,
    TIME,
    USED,
    VALUES,
    Memory,
)

USUAL_PERIOD = 1.0  # seconds between a receiver's fixes, until it has shown its own
STALE = 1.0  # seconds, or five intervals, after which an input no longer holds
OUTLYING = 3.5  # sds from the line through the samples before, beyond which one may be a spike
ROUGH = 2.0  # sds from that line, beyond which the noise is taken to have grown
STRAIGHT = 0.05  # sds from that line; real noise does not stay so close for long
INTERPOLATED = 0.15  # seconds on that line, after which a logger is filling a gap
SCATTER_MEMORY = 500  # samples, which give the noise to within 5%


def admit(memory: Memory, sensor: Any, event: np.ndarray) -> int:
    """Take in an event. It is PENDING if it has left a reading in the channels, to be weighed."""
    time, channels = float(event[TIME]), memory.channels[sensor.first :]
    seen, changed, is_input = 0, False, channels[0].kind == INPUT
    for j in range(sensor.count):
        value = float(event[VALUES + j])
        if abs(value) > channels[j].most:
            return REJECTED
        if not math.isnan(value):
            seen, changed = seen + 1, changed or value != channels[j].last
    if not seen:
        return EMPTY
    gap, sensor.time = time - sensor.time, time
    # One number may well come again. Two noisy ones come again only if they are copied or pinned.
    if not changed and (gap == 0 or (seen > 1 and not is_input and _is_copy(sensor, gap))):
        return REPEATED
    if changed and time != sensor.changed_at:
        interval, slowest = time - sensor.changed_at, 1.1 * sensor.period
        sensor.period, sensor.changed_at = slowest if slowest < interval else interval, time
    sensor.accepted, sensor.changed = time, changed

    for j in range(sensor.count):
        value = float(event[VALUES + j])
        if not is_input:
            channels[j].last = channels[j].value = value
        elif not math.isnan(value):
            _hold(memory, channels[j], time, value)
        if channels[j].kind == FIX:
            _set_level(memory, channels[j], event)
    if is_input:
        memory.clock.sampled = time
    return USED if is_input or _is_pooled(sensor, channels[0], gap) else PENDING


def _is_copy(sensor: Any, gap: float) -> bool:
    """Whether a logger that is faster than the receiver wrote this before a new fix was due."""
    period = sensor.period if sensor.period > 0 else USUAL_PERIOD
    return bool(gap < 0.75 * period and sensor.time - sensor.accepted < period + gap / 2)


def _set_level(memory: Memory, channel: Any, event: np.ndarray) -> None:
    """The size of a fix's error: what the user states, or else what the receiver claims."""
    level, sd, accuracy = channel.usual, float(event[SD]), float(event[ACCURACY])
    if sd >= 0:
        level = sd
    elif accuracy > 0 and not channel.stated:
        level = accuracy
    memory.clock.due |= level != channel.level
    channel.level = level
    channel.whole = channel.stated or sd >= 0


def _is_pooled(sensor: Any, channel: Any, gap: float) -> bool:
    """Add a sample to its sensor's pool, and say whether it stays there. If not, the mean is read.

    The mean is of a moment ago, so it is carried forward along the line from the mean before.
    """
    pool = channel.pool if sensor.count == 1 else 0.0
    if not gap < pool:
        sensor.pooled = channel.total = channel.spread = 0.0
    sensor.pooled += 1
    channel.total += channel.value
    channel.spread += gap * (sensor.pooled - 1) if gap > 0 else 0.0  # the sum of their ages
    if gap < pool and sensor.time - sensor.opened < pool:
        return True
    mean, age = channel.total / sensor.pooled, channel.spread / sensor.pooled
    channel.weight = 1.0
    if age > 0:
        lead = age / (sensor.time - age - channel.time)
        channel.value = mean + lead * (mean - channel.change)
        channel.weight = ((1 + lead) ** 2 + lead**2) / sensor.pooled
        sensor.changed = mean != channel.change
    channel.change, channel.time = mean, sensor.time - age
    sensor.opened = sensor.time
    sensor.pooled = channel.total = channel.spread = 0.0
    return False


def _hold(memory: Memory, channel: Any, time: float, value: float) -> None:
    """Keep a sample of an input. Unless stated, its noise is the scatter about a smooth line."""
    _integrate(channel, memory.clock.time, time)
    channel.value = value
    if channel.samples and time > channel.time:
        weight = 1 / min(channel.samples, SCATTER_MEMORY)
        interval, change = time - channel.time, value - channel.last
        before, channel.change = channel.change, change
        square, peak = (change - before) ** 2 / 6, min(abs(change), abs(before))
        if square >= STRAIGHT**2 * channel.scatter or change == 0:
            channel.curved = time
        settled = channel.samples > 10 and channel.scatter > 0
        usual = min(square, OUTLYING**2 * channel.scatter) if settled else square
        channel.scatter += weight * (usual - channel.scatter)
        if channel.interval > 0:
            interval = min(interval, 2 * channel.interval)
        channel.interval += max(weight, 0.1) * (interval - channel.interval)
        stated = channel.noise >= 0
        level = memory.noises[channel.noise].variance if stated else channel.scatter
        # A sample far from the line may be a spike, so it is doubted in proportion.
        channel.variance = level + (square - usual) / 4
        if channel.wander > 0 and settled:
            # In a jolt the samples are mostly noise, so they are shrunk by the Wiener gain.
            jolt = max(square - ROUGH**2 * channel.scatter, 0.0) * channel.interval
            channel.value *= channel.wander / (channel.wander + jolt)
        elif channel.lead:
            # A sample that is held lags by half an interval, so it is carried that far forward.
            # If the last one stood out from both its neighbours, this one makes up for it.
            tall = peak**2 > 2 * OUTLYING**2 * channel.scatter
            alone = settled and tall and change * before < 0
            channel.value += change / 2 + math.copysign(peak * alone, change)
    channel.time, channel.last = time, value
    channel.samples += 1


def _integrate(channel: Any, start: float, time: float) -> None:
    held = time - max(channel.time, start)
    channel.total += channel.value * held
    channel.spread += channel.variance * channel.interval * held


def take_input(memory: Memory, index: int, dt: float) -> tuple[float, float, float]:
    """Use up an input over a step: one, its mean and its variance per second; or zeros if stale."""
    channel, start = memory.channels[index], memory.clock.time
    _integrate(channel, start, start + dt)
    mean, noise = channel.total / dt, channel.spread / dt
    channel.total = channel.spread = 0.0
    if start - channel.time > max(STALE, 5 * channel.interval):
        return 0.0, 0.0, 0.0
    return 1.0, mean, noise


def is_interpolated(channel: Any) -> bool:
    """Whether an input has lately followed a line, as where a logger fills in for lost samples."""
    return bool(channel.time - channel.curved > max(INTERPOLATED, 2.5 * channel.interval))
