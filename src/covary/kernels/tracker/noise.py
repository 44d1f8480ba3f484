"""Learns noise levels as readings come, by recursive maximum likelihood.

The slopes of the mean and the covariance by each log variance are carried through the filter.
They give each innovation's score and Fisher information, and so a Gauss-Newton step. With the slope
of the mean, a filter that lags is told apart from a sensor that scatters.
"""

import math
from typing import Any

from covary.kernels.kalman.rows import copy, multiply, transpose
from covary.kernels.tracker.memory import FIX, Memory

CLIP = 3.5  # standard deviations; an innovation beyond counts as this
STRIDES = -0.4, 1.0  # the furthest that one reading moves a log variance down, and up
CAUTION = 0.5  # the share by which a level that is wholly in doubt is overstated
MEMORY = 15.0  # a trend is summed over this much information: 30 readings that tell all they can
SIGNIFICANT = 3.5  # standard deviations of a trend, beyond which the level has changed
REOPENED = 0.5  # the doubt about a log variance that has changed
FORGETTING = 2e-5  # the doubt that each unit of information adds


def carry(memory: Memory) -> None:
    """Take the slopes through the prediction in ``transition`` and ``push``."""
    size, slopes, push = len(memory.push), memory.slopes, memory.push
    half, transposed = memory.spare[: len(slopes)], memory.spare[len(slopes) :]
    multiply(half, slopes, memory.transition, False)
    transpose(transposed[:size, :size], memory.transition)
    for first in range(0, len(slopes), size + 1):
        multiply(slopes[first : first + size], transposed, half[first : first + size], False)
        copy(slopes[first + size : first + size + 1], half[first + size :])
    for r in range(size):
        state = memory.states[r]
        if state["share"] > 0 and state["noise"] < len(memory.doubt):
            for i in range(size):
                transposed[i, 0] = state["share"] * push[r, i]
            first = state["noise"] * (size + 1)
            multiply(slopes[first : first + size], transposed, push[r : r + 1], True)


def absorb(memory: Memory, column: int, noise: int, variance: float) -> None:
    """Take the slopes through one reading of an update, of which ``noise`` explains ``variance``.

    Leaves, for each noise, the slopes of the standardised innovation and of its log variance.
    """
    size, slopes, sd = len(memory.push), memory.slopes, memory.sd[0, column]
    pulls, seen, weights = memory.spare[:2], memory.spare[2:3], memory.spare[3 : size + 4]
    innovation = memory.residual[0, column] / (sd * sd)
    copy(pulls[1:], memory.work[column:, memory.residual.shape[1] :])  # the gain
    transpose(seen[:, :size], memory.observation[:, column:])
    for p in range(len(memory.doubt)):
        own = slopes[p * (size + 1) : (p + 1) * (size + 1)]
        growth, drift = variance * (p == noise), 0.0
        multiply(pulls[:1], seen, own[:size], False)
        for i in range(size):
            growth += pulls[0, i] * seen[0, i]
            drift -= own[size, i] * seen[0, i]
        for i in range(size):
            weights[i, 0], weights[i, 1] = -pulls[1, i], pulls[1, i] * growth - pulls[0, i]
        weights[size, 0], weights[size, 1] = innovation, drift - growth * innovation
        multiply(own, weights, pulls, True)
        memory.noises[p]["slope"], memory.noises[p]["bend"] = drift / sd, growth / (sd * sd)


def learn(memory: Memory, white: float) -> None:
    """Adjust each level to the standardised innovation whose slopes ``absorb`` has left."""
    noises, count, white = memory.noises, len(memory.doubt), max(-CLIP, min(white, CLIP))
    for p in range(count):
        noise = noises[p]
        information = noise["slope"] ** 2 + noise["bend"] ** 2 / 2
        kept = 1 / (1 + information / MEMORY)
        score = noise["bend"] * (white * white - 1) / 2 - noise["slope"] * white
        noise["trend"] = kept * noise["trend"] + score
        noise["spread"] = kept * kept * noise["spread"] + information
        memory.doubt[p, p] += FORGETTING * information
        if noise["trend"] ** 2 > SIGNIFICANT**2 * (noise["spread"] + 1):
            reopen(memory, p)
        noise["step"] = 0
    _regress(memory, -white, 1.0)
    for p in range(count):
        noises[p]["slope"] = noises[p]["bend"]
    # While a level is in doubt it is safer too high, as in Student's t.
    caution = 1 + CAUTION * min(_reach(memory), 1.0)
    _regress(memory, caution * white * white - 1, 2.0)
    for p in range(count):
        stride = max(STRIDES[0], min(noises[p]["step"], STRIDES[1]))
        rescale(noises[p], math.exp(stride))


def raise_level(memory: Memory, sensor: Any) -> None:
    """Raise a sensor's noise to explain the change from its last innovation."""
    factor, previous = 0.0, -1
    for j in range(sensor["count"]):
        if 0 < memory.sd[0, j] < math.inf:
            change = memory.residual[0, j] - memory.channels[sensor["first"] + j]["missed"]
            factor += (change / memory.noise[j, j]) ** 2 / (2 * sensor["count"])
    factor = max(factor, 1.0)
    for j in range(sensor["count"]):
        noise = memory.channels[sensor["first"] + j]["noise"]
        if noise >= len(memory.doubt) and j == 0:
            sensor["inflation"] *= factor
        elif previous != noise < len(memory.doubt):
            rescale(memory.noises[noise], factor)
            reopen(memory, noise)
        previous = noise


def take_stock(memory: Memory, sensor: Any, sd: float) -> None:
    """Learn from the innovations of an update, and add them to the sums behind the report."""
    for j in range(sensor["count"]):
        channel, spread = memory.channels[sensor["first"] + j], memory.sd[0, j]
        if spread > 0 and len(memory.doubt):
            learned = math.isnan(sd) or channel["kind"] == FIX
            own = channel["variance"] * channel["weight"]
            absorb(memory, j, channel["noise"] if learned else -1, own)
        if 0 < spread < math.inf:
            white = memory.residual[0, j] / spread
            sensor["terms"] += 1
            sensor["squares"] += white * white
            sensor["products"] += white * channel["white"]
            sensor["echo"] += (min(white * channel["white"], CLIP) - sensor["echo"]) / MEMORY
            channel["white"], channel["missed"] = white, memory.residual[0, j]
            if sensor["inflation"] > 1:
                excess = (min(white * white, CLIP**2) - 1) / MEMORY
                sensor["inflation"] = max(sensor["inflation"] * (1 + excess), 1.0)
            # A value that has not changed says nothing of the noise, and would bring it to zero.
            if sensor["changed"] and len(memory.doubt):
                learn(memory, white)


def reopen(memory: Memory, noise: int) -> None:
    memory.doubt[noise, noise] = max(memory.doubt[noise, noise], REOPENED)


def rescale(noise: Any, factor: float) -> None:
    noise["variance"] = max(noise["least"], min(noise["variance"] * factor, noise["most"]))


def _regress(memory: Memory, target: float, variance: float) -> None:
    """One step of recursive least squares, for ``target = slope @ step`` with this variance."""
    noises, doubt = memory.noises, memory.doubt
    variance += _reach(memory)
    for p in range(len(doubt)):
        target -= noises[p]["slope"] * noises[p]["step"]
    for p in range(len(doubt)):
        gain = noises[p]["reach"] / variance
        noises[p]["step"] += gain * target
        for q in range(p + 1):
            doubt[p, q] = doubt[q, p] = doubt[p, q] - gain * noises[q]["reach"]


def _reach(memory: Memory) -> float:
    """Set ``reach`` to ``doubt @ slope``, and return the doubt along that slope."""
    noises, total = memory.noises, 0.0
    for p in range(len(memory.doubt)):
        reach = 0.0
        for q in range(len(memory.doubt)):
            reach += memory.doubt[p, q] * noises[q]["slope"]
        noises[p]["reach"], total = reach, total + noises[p]["slope"] * reach
    return total
