"""Bad readings, as a small mixture: multiple hypothesis tracking.

A reading may be sound, or a spike, or the first from a sensor that has become noisier. Or the
filter is wrong: what the sensor reads has jumped, or the filter is lost altogether. Each plausible
explanation starts a hypothesis, which is a copy of the filter that acts on it. Later readings weigh
the hypotheses by likelihood, and the estimate is that of the leader. One is dropped when it is far
behind, or has come to agree with the leader.
"""

import math
from typing import Any

import numpy as np

from covary.kernels.kalman.flat import CUT
from covary.kernels.kalman.rows import copy
from covary.kernels.tracker.memory import (
    EXPLANATIONS,
    HYPOTHESES,
    JUMP,
    LOST,
    NOISIER,
    SOUND,
    SPIKE,
    Memory,
    slot,
    variance,
)

SPIKES = math.log(1e-2)  # the prior chance of a spike, as near tall buildings
FAULTS = math.log(1e-4)  # and of a lost filter or a noisier sensor
SPIKE_SIZE = 20.0  # sds of the sensor's noise: the scale of a spike, which has Cauchy's tails
MANOEUVRES = math.log(1e-2)  # the chance that a prediction errs by more than the model allows,
MANOEUVRE_SIZE = 6.0  # and the factor on its variance then
BURST = 3.0  # seconds for which one spike, such as a reflection, may last
STUCK = -4.5  # the log density of a spike that repeats exactly: that of a reading 3 sds off
PERSISTENT = 0.7  # a lag-1 correlation of 4 sds, after which being lost is as likely as a spike
BIRTH = 5.3  # an explanation is followed if it is within this log odds, 200:1, of the best
DEATH = 20.0  # and dropped at this, which leaves a lost filter room to find its states again
ALIKE = 0.5  # sds between the means of hypotheses that agree, and their relative gap in variance
CHOICES = HYPOTHESES * len(EXPLANATIONS)


def score(memory: Memory, sensor: Any) -> None:
    """The log density of a planned reading under each explanation, times its prior."""
    base, terms, gated = 0.0, 0, True  # the part that all the densities share
    for j in range(sensor.count):
        value = memory.channels[sensor.first + j].value
        sd, noise = memory.sd[0, j], memory.noise[j, j]
        gated = gated and noise > 0
        if sd == 0 and abs(memory.residual[0, j]) > CUT * abs(value):
            base = -math.inf
        elif 0 < sd < math.inf:
            base, terms = base - math.log(sd), terms + 1
        elif math.isnan(sd) and noise > 0 and not math.isnan(value):
            base -= math.log(SPIKE_SIZE * noise)  # this hypothesis cannot say what it should be

    scores, spiked = memory.scores, sensor.time - sensor.spiked
    calm = -_misfit(memory, sensor, 1.0, 1.0)[0] / 2
    square, scale = _misfit(memory, sensor, MANOEUVRE_SIZE, 1.0)
    rough = MANOEUVRES - (square + scale) / 2
    scores[0, SOUND] = base + max(calm, rough) + math.log1p(math.exp(-abs(calm - rough)))
    square, scale = _misfit(memory, sensor, 1.0, 1 + SPIKE_SIZE**2)
    wild = base - (scale + (1 + terms) * math.log1p(square)) / 2 if gated else -math.inf
    scores[0, SPIKE], scores[0, JUMP] = wild + SPIKES, wild + FAULTS
    # These two take a second surprise in a row, or misses that persist, so they seldom cost a slot.
    scores[0, NOISIER] = scores[0, LOST] = wild + FAULTS if spiked >= 0 else -math.inf
    if gated and sensor.lag1_correlation > PERSISTENT:
        scores[0, LOST], sensor.lag1_correlation = (
            max(scores[0, LOST], scores[0, SOUND] + SPIKES),
            0.0,
        )
    if terms < 2:  # one value cannot show that everything is wrong
        scores[0, LOST] = -math.inf
    if spiked < BURST and scores[0, SPIKE] > scores[0, SOUND]:
        scores[0, SPIKE] = max(scores[0, SPIKE], base + _same_spike(memory, sensor))
    if gated and spiked >= 0 and not sensor.changed:
        scores[0, SPIKE] = max(scores[0, SPIKE], base + STUCK)


def _misfit(memory: Memory, sensor: Any, prediction: float, noise: float) -> tuple[float, float]:
    """The innovations' squared distance, and the log of the growth in their variances.

    The variances of the prediction and of the noise grow by the factors given.
    """
    square = scale = 0.0
    for j in range(sensor.count):
        sd = memory.sd[0, j]
        if 0 < sd < math.inf:
            growth = prediction + (noise - prediction) * (memory.noise[j, j] / sd) ** 2
            square += (memory.residual[0, j] / sd) ** 2 / growth
            scale += math.log(growth)
    return square, scale


def _same_spike(memory: Memory, sensor: Any) -> float:
    """The log density of missing as the last spike did, less the part that all share."""
    total = 0.0
    for j in range(sensor.count):
        channel, sd = memory.channels[sensor.first + j], memory.sd[0, j]
        if 0 < sd < math.inf:
            spread = max(math.sqrt(2) * memory.noise[j, j], channel.missed_sd)
            change = (memory.residual[0, j] - channel.missed) / spread
            total -= change**2 / 2 + math.log(spread / sd)
    return total


def branch(slots: Any, array: np.ndarray, alive: int) -> int:
    """Give each hypothesis its best explanation, and copies the others. Returns how many live."""
    for k in range(alive):
        memory = slot(slots, array, k)
        clock, best = memory.clock, SOUND
        for explanation in EXPLANATIONS:
            best = explanation if memory.scores[0, explanation] > memory.scores[0, best] else best
        clock.parent, clock.explanation = k, best
        clock.weight += memory.scores[0, best]
    for k in range(alive):
        memory = slot(slots, array, k)
        clock = memory.clock
        for explanation in EXPLANATIONS:
            odds = memory.scores[0, explanation] - memory.scores[0, clock.explanation]
            if clock.parent == k and explanation != clock.explanation and odds > -BIRTH:
                place, weight = alive, clock.weight + odds
                if alive == HYPOTHESES:
                    place = _extreme(slots, array, alive, -1.0)
                child = slot(slots, array, place).clock
                if place == alive or child.weight < weight:
                    duplicate(array, k, place, len(array))
                    child.explanation, child.weight = explanation, weight
                    alive = max(alive, place + 1)
    return alive


def prune(slots: Any, array: np.ndarray, alive: int) -> int:
    """Put the leader first, and drop the needless. Returns how each slot came about, as digits."""
    first = _extreme(slots, array, alive, 1.0)
    if first:
        for source, target in ((0, HYPOTHESES), (first, 0), (HYPOTHESES, first)):
            duplicate(array, source, target, len(array))
    leader, choices = slot(slots, array, 0), 0
    for k in range(alive - 1, 0, -1):
        rival = slot(slots, array, k)
        rival.clock.weight -= leader.clock.weight
        if not rival.clock.weight > -DEATH or _agree(leader, rival):
            alive -= 1
            duplicate(array, alive, k, len(array))
    leader.clock.weight, leader.clock.alive = 0.0, alive
    for k in range(alive - 1, -1, -1):
        clock = slot(slots, array, k).clock
        choices = choices * CHOICES + clock.parent * len(EXPLANATIONS) + clock.explanation
    return choices


def duplicate(array: np.ndarray, source: int, target: int, most: int) -> None:
    """Copy a slot, or no more than the first ``most`` numbers of it."""
    if source != target:
        rows = array.reshape(HYPOTHESES + 1, -1)
        copy(rows[target : target + 1, :most], rows[source:])


def _extreme(slots: Any, array: np.ndarray, alive: int, sign: float) -> int:
    """The likeliest hypothesis or, with a negative sign, the least likely."""
    found, most = 0, -math.inf
    for k in range(alive):
        weight = sign * slot(slots, array, k).clock.weight
        if weight > most:
            found, most = k, weight
    return found


def _agree(leader: Memory, rival: Memory) -> bool:
    for i in range(len(leader.states)):
        ours, theirs = variance(leader, i), variance(rival, i)
        gap = leader.mean[0, i] - rival.mean[0, i]
        if gap * gap > ALIKE**2 * ours or abs(ours - theirs) > ALIKE * ours:
            return False
    for j in range(len(leader.channels)):
        ours, theirs = leader.channels[j].variance, rival.channels[j].variance
        if abs(ours - theirs) > ALIKE * ours:
            return False
    return bool(leader.clock.flat == rival.clock.flat)
