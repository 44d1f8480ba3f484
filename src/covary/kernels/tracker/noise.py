"""Learns noise levels as readings come, by recursive maximum likelihood.

The slopes of the mean and the covariance by each log variance are carried through the filter.
They give each innovation's score and Fisher information, and so a Gauss-Newton step. With the slope
of the mean, a filter that lags is told apart from a sensor that scatters.
"""

import math
from typing import Any

import numpy as np

from covary.kernels.kalman.rows import copy, multiply, scale, transpose
from covary.kernels.tracker.memory import FIX, Memory

CLIP = 3.5  # standard deviations; an innovation beyond counts as this
STRIDES = -0.4, 1.0  # the furthest that one reading moves a log variance down, and up
CAUTION = 0.5  # the share by which a level that is wholly in doubt is overstated
MEMORY = 15.0  # a trend is summed over this much information: 30 readings that tell all they can
SIGNIFICANT = 3.5  # standard deviations of a trend, beyond which the level has changed
REOPENED = 0.5  # the doubt about a log variance that has changed
FORGETTING = 2e-5  # the doubt that each unit of information adds


def carry(memory: Memory) -> None:
    """Take the slopes through the prediction in ``transition`` and ``process_factor``."""
    (size, width), slopes, half = memory.process_factor.shape, memory.slopes, memory.spare_slopes
    transposed, row = memory.spare[:size], memory.spare[size : size + 1]
    multiply(_stacked(half, width), _stacked(slopes, width), memory.transition, False)
    transpose(transposed[:, :size], memory.transition)
    multiply(slopes[:size], transposed, half[:size], False)
    copy(slopes[size:], half[size:])
    transpose(transposed[:, :size], memory.process_factor)
    for r in range(size):
        state = memory.states[r]
        if state.share > 0 and state.noise < memory.clock.learned:
            scale(row, memory.process_factor[r:], state.share)
            own = slopes[:size, state.noise * width : (state.noise + 1) * width]
            multiply(own, transposed[:, r:], row, True)


def absorb(memory: Memory, column: int, noise: int, variance: float) -> None:
    """Take the slopes through one reading of an update, of which ``noise`` explains ``variance``.

    Leaves, for each noise, the slopes of the standardised innovation and of its log variance.
    """
    (size, width), slopes, sd = (
        memory.process_factor.shape,
        memory.slopes,
        float(memory.sd[0, column]),
    )
    minus_gain, seen, weights = memory.spare[:1], memory.spare[1:2], memory.spare[2:]
    scale(minus_gain, memory.work[column:, memory.sd.shape[1] :], -1.0)
    transpose(seen[:, :size], memory.observation[:, column:])
    transpose(weights[:size, :1], minus_gain)
    weights[size, 0] = memory.residual[0, column] / (sd * sd)

    # The slopes of the reading's covariance with each state, of its variance and of its mean.
    count, cross, turned = memory.clock.learned, memory.spare_slopes[:1], memory.turned_slopes
    growth, drift = memory.read_slopes[:count], memory.read_slopes[count:]
    multiply(cross, seen, slopes[:size], False)
    multiply(growth, _stacked(cross, width), memory.observation, False)
    multiply(drift, _stacked(slopes[size:], width), memory.observation, False)
    for p in range(count):
        growth[p, column] += variance * (p == noise)
        memory.noises[p].slope = -drift[p, column] / sd
        memory.noises[p].bend = growth[p, column] / (sd * sd)

    transpose(turned[:size], _stacked(cross, width))
    transpose(turned[size:], drift[:, column:])
    multiply(_stacked(slopes, width), _stacked(turned, 1), minus_gain, True)
    multiply(_stacked(cross, width), growth[:, column:], minus_gain, True)
    multiply(slopes, weights, cross, True)


def _stacked(blocks: np.ndarray, width: int) -> np.ndarray:
    """Blocks that lie side by side, as rows of one width, so that one product serves them all."""
    return blocks.reshape(len(blocks) * blocks.shape[1] // width, width)


def learn(memory: Memory, white: float) -> None:
    """Adjust each level to the standardised innovation whose slopes ``absorb`` has left."""
    noises, count, white = memory.noises, memory.clock.learned, max(-CLIP, min(white, CLIP))
    for p in range(count):
        noise = noises[p]
        information = noise.slope**2 + noise.bend**2 / 2
        kept = 1 / (1 + information / MEMORY)
        score = noise.bend * (white * white - 1) / 2 - noise.slope * white
        noise.trend = kept * noise.trend + score
        noise.spread = kept * kept * noise.spread + information
        memory.log_variance_cov[p, p] += FORGETTING * information
        if noise.trend**2 > SIGNIFICANT**2 * (noise.spread + 1):
            reopen(memory, p)
        noise.step = 0
    _regress(memory, -white, 1.0)
    for p in range(count):
        noises[p].slope = noises[p].bend
    # While a level is in doubt it is safer too high, as in Student's t.
    caution = 1 + CAUTION * min(_reach(memory), 1.0)
    _regress(memory, caution * white * white - 1, 2.0)
    for p in range(count):
        stride = max(STRIDES[0], min(noises[p].step, STRIDES[1]))
        rescale(noises[p], math.exp(stride))


def raise_level(memory: Memory, sensor: Any) -> None:
    """Raise a sensor's noise to explain the change from its last innovation."""
    factor, previous = 0.0, -1
    for j in range(sensor.count):
        if 0 < memory.sd[0, j] < math.inf:
            change = memory.residual[0, j] - memory.channels[sensor.first + j].missed
            factor += (change / memory.noise[j, j]) ** 2 / (2 * sensor.count)
    factor = max(factor, 1.0)
    for j in range(sensor.count):
        noise = memory.channels[sensor.first + j].noise
        if noise >= memory.clock.learned and j == 0:
            sensor.inflation *= factor
        elif previous != noise < memory.clock.learned:
            rescale(memory.noises[noise], factor)
            reopen(memory, noise)
        previous = noise


def record_innovations(memory: Memory, sensor: Any, sd: float) -> None:
    """Learn from the innovations of an update, and add them to the sums behind the report."""
    for j in range(sensor.count):
        channel, spread = memory.channels[sensor.first + j], memory.sd[0, j]
        if spread > 0 and memory.clock.learned:
            learned = math.isnan(sd) or channel.kind == FIX
            own = channel.variance * channel.weight
            absorb(memory, j, channel.noise if learned else -1, own)
        if 0 < spread < math.inf:
            white = float(memory.residual[0, j] / spread)
            sensor.terms += 1
            sensor.squares += white * white
            sensor.products += white * channel.white
            sensor.lag1_correlation += (
                min(white * channel.white, CLIP) - sensor.lag1_correlation
            ) / MEMORY
            channel.white, channel.missed = white, memory.residual[0, j]
            if sensor.inflation > 1:
                excess = (min(white * white, CLIP**2) - 1) / MEMORY
                sensor.inflation = max(sensor.inflation * (1 + excess), 1.0)
            # A value that has not changed says nothing of the noise, and would bring it to zero.
            if sensor.changed and memory.clock.learned:
                learn(memory, white)


def reopen(memory: Memory, noise: int) -> None:
    memory.log_variance_cov[noise, noise] = max(memory.log_variance_cov[noise, noise], REOPENED)


def rescale(noise: Any, factor: float) -> None:
    noise.variance = max(noise.least, min(noise.variance * factor, noise.most))


def _regress(memory: Memory, target: float, variance: float) -> None:
    """One step of recursive least squares, for ``target = slope @ step`` with this variance."""
    noises, cov = memory.noises, memory.log_variance_cov
    variance += _reach(memory)
    for p in range(len(cov)):
        target -= noises[p].slope * noises[p].step
    for p in range(len(cov)):
        gain = noises[p].reach / variance
        noises[p].step += gain * target
        for q in range(p + 1):
            cov[p, q] = cov[q, p] = cov[p, q] - gain * noises[q].reach


def _reach(memory: Memory) -> float:
    """Set ``reach`` to ``log_variance_cov @ slope``, and return the variance along that slope."""
    noises, total = memory.noises, 0.0
    for p in range(memory.clock.learned):
        reach = 0.0
        for q in range(memory.clock.learned):
            reach += float(memory.log_variance_cov[p, q]) * noises[q].slope
        noises[p].reach, total = reach, total + noises[p].slope * reach
    return total
