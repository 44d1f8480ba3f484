"""Learns noise levels as readings come, by recursive maximum likelihood.

The slopes of the mean and the covariance by each log variance are carried through the filter.
They give each innovation's score and Fisher information, and so a Gauss-Newton step. With the slope
of the mean, a filter that lags is told apart from a sensor that scatters.
"""

import math
from typing import Any

from covary.kernels.kalman.rows import copy, multiply
from covary.kernels.tracker.memory import Memory, variance_along
from covary.kernels.tracker.motion import stand_still

CLIP = 3.5  # standard deviations; an innovation beyond counts as this
STRIDES = -0.4, 1.0  # the furthest that one reading moves a log variance down, and up
CAUTION = 0.5
MEMORY = 15.0  # a trend is summed over this much information: 30 readings that tell all they can
SIGNIFICANT = 3.5  # standard deviations of a trend, beyond which the level has changed
UNDERRATED = 2.0  # a rise in variance that makes the present estimate overconfident
REOPENED = 0.5  # the doubt about a log variance that has changed
FORGETTING = 2e-5  # the doubt that each unit of information adds


def carry(memory: Memory) -> None:
    """Take the slopes through the prediction in ``transition`` and ``push``."""
    size, slopes, push = len(memory.push), memory.slopes, memory.push
    half, transposed = memory.spare[: len(slopes)], memory.spare[len(slopes) :]
    multiply(half, slopes, memory.transition, False)
    for i in range(size):
        for j in range(size):
            transposed[i, j] = memory.transition[j, i]
    for first in range(0, len(slopes), size + 1):
        multiply(slopes[first : first + size], transposed, half[first : first + size], False)
        copy(slopes[first + size : first + size + 1], half[first + size :])
    for r in range(size):
        row = memory.rows[r]
        if row["share"] > 0 and row["noise"] < len(memory.doubt):
            first = row["noise"] * (size + 1)
            for i in range(size):
                weight = row["share"] * push[r, i]
                if weight != 0:
                    for j in range(size):
                        slopes[first + i, j] += weight * push[r, j]


def absorb(memory: Memory, column: int, noise: int, variance: float) -> None:
    """Take the slopes through one reading of an update, of which ``noise`` explains ``variance``.

    Leaves, for each noise, the slopes of the standardised innovation and of its log variance.
    """
    size, slopes, sd = len(memory.push), memory.slopes, memory.sd[0, column]
    gain, spare = memory.work[column, memory.residual.shape[1] :], memory.spare
    weight = memory.residual[0, column] / (sd * sd)
    for i in range(size):
        spare[1, i] = memory.observation[i, column]
    for p in range(len(memory.doubt)):
        first = p * (size + 1)
        growth, drift = variance * (p == noise), 0.0
        multiply(spare[:1], spare[1:], slopes[first : first + size], False)
        for i in range(size):
            growth += spare[0, i] * spare[1, i]
            drift -= slopes[first + size, i] * spare[1, i]
        for i in range(size):
            rest = spare[0, i] - gain[i] * growth
            slopes[first + size, i] += gain[i] * drift + rest * weight
            for j in range(size):
                slopes[first + i, j] -= rest * gain[j] + gain[i] * spare[0, j]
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


def repent(memory: Memory, sensor: Any) -> bool:
    """If a sensor's level has risen far, set up a step that adds the doubt it should have left."""
    size, push, owed = len(memory.push), memory.push, False
    for j in range(sensor["count"]):
        channel = memory.channels[sensor["first"] + j]
        noise = channel["noise"]
        if noise < len(memory.doubt):
            channel["samples"] += 1
            weight = max(1 / channel["samples"], 1 / (2 * MEMORY))
            variance = memory.noises[noise]["variance"]
            channel["sharpness"] += weight * (1 / variance - channel["sharpness"])
            if variance * channel["sharpness"] > UNDERRATED and not owed:
                owed, ratio = True, variance * channel["sharpness"]
                stand_still(memory)
                for i in range(size):
                    whole = variance_along(memory, i, i, 1 + 0j)
                    own = memory.slopes[noise * (size + 1) + i, i]
                    share = min(own / whole, 1.0) if min(own, whole) > 0 else 0.0
                    for r in range(memory.clock[0]["flat"], size):
                        push[r, i] = memory.sources[r, i] * math.sqrt((ratio - 1) * share)
                    memory.rows[i]["noise"], memory.rows[i]["share"] = noise, 1.0
            if owed:
                channel["sharpness"] = 1 / variance
    return owed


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


def hold(memory: Memory, channel: Any, time: float, value: float) -> None:
    """Keep a sample of an input. Unless stated, its noise is the scatter about a smooth line."""
    if channel["samples"] and time > channel["time"]:
        weight = max(1 / channel["samples"], 0.002)
        interval, change = time - channel["time"], value - channel["value"]
        square, channel["change"] = (change - channel["change"]) ** 2 / 6, change
        settled = channel["samples"] > 10 and channel["scatter"] > 0
        usual = min(square, CLIP**2 * channel["scatter"]) if settled else square
        channel["scatter"] += weight * (usual - channel["scatter"])
        if channel["interval"] > 0:
            interval = min(interval, 2 * channel["interval"])
        channel["interval"] += max(weight, 0.1) * (interval - channel["interval"])
        stated = channel["noise"] >= 0
        level = memory.noises[channel["noise"]]["variance"] if stated else channel["scatter"]
        # A sample far from the line may be a spike, so it is doubted in proportion.
        channel["variance"] = level + (square - usual) / 4
    channel["time"], channel["value"] = time, value
    channel["samples"] += 1
