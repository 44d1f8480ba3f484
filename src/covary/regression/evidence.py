"""The noise and prior sds under which the data are most probable."""

import math
from typing import NamedTuple

from covary.algebra import arrays
from covary.algebra.backend import Array, detach, namespace


class Spectrum(NamedTuple):
    """Along the singular directions of X, ``y`` has variances ``noise² (1 + ratio * gains)``.

    Here ``ratio = (prior / noise)²``, so one number is left to search for. Each array has a last
    axis, of length one where it is a number, and an axis before that for the candidates.
    """

    gains: Array  # squared singular values
    squares: Array  # squared coordinates of y
    misfit: Array
    count: Array
    prior: Array | None
    noise: Array | None

    def at(self, log_ratio: Array) -> tuple[Array, Array, Array, Array]:
        """Twice the log evidence, its slope, the noise variance and the effective parameters."""
        xp = namespace(log_ratio)
        growth = xp.exp(log_ratio)[..., None] * self.gains
        kept, left = growth / (1 + growth), self.squares / (1 + growth)
        parameters, signal = arrays.total(kept), arrays.total(left * kept)
        whole = arrays.total(left) + self.misfit
        if self.prior is not None:
            variance = self.prior**2 * xp.exp(-log_ratio)
            slope = self.count - parameters - (whole - signal) / variance
        else:
            variance = whole / self.count if self.noise is None else self.noise**2 + 0 * whole
            slope = signal / arrays.nonzero(variance) - parameters
        safe = arrays.nonzero(variance)
        value = -self.count * xp.log(safe) - arrays.total(xp.log1p(growth)) - whole / safe
        return value, slope, variance, parameters


def maximize(
    matrix: Array, y: Array, misfit: Array, count: Array, prior: Array | None, noise: Array | None
) -> tuple[Array, Array, Array]:
    """The prior sd, the noise sd and the effective number of weights. A None is searched for."""
    xp = namespace(matrix)
    left, sizes, _ = xp.linalg.svd(matrix, full_matrices=False)
    squares = arrays.apply(left.mT, y) ** 2
    numbers = (None if part is None else part[..., None] for part in (misfit, count, prior, noise))
    spectrum = Spectrum(sizes[..., None, :] ** 2, squares[..., None, :], *numbers)
    fixed = Spectrum._make(None if part is None else detach(part) for part in spectrum)

    # The evidence can have several peaks, so look over the whole range before closing in.
    steps = round(-2.2 * math.log(arrays.epsilon(matrix)) / 0.5)
    offsets = (arrays.cast(arrays.arange(2 * steps + 1, y), y) - steps) * 0.5
    grid = offsets - xp.log(arrays.nonzero(fixed.gains[..., 0]))
    values = fixed.at(grid)[0]
    best = arrays.permute(grid + 0 * values, xp.argmax(values, axis=-1, keepdims=True), -1)

    for reach in (0.5, 0.5 / 64, 0.5 / 64**2):  # each round narrows the peak 64 times
        near = best + reach / 64 * (arrays.cast(arrays.arange(128, y), y) - 63.5)
        rising = arrays.cast(fixed.at(near)[1] > 0, y)
        best = best + reach / 64 * (arrays.total(rising)[..., None] - 64)
    # One Newton step polishes the peak, and carries the gradient of where it is.
    curvature = (fixed.at(best + 1e-3)[1] - fixed.at(best - 1e-3)[1]) / 2e-3
    step = arrays.keep(curvature < 0, spectrum.at(best)[1] / arrays.nonzero(curvature))
    best = best - arrays.keep(abs(step) < 1e-2, step)
    _, _, variance, parameters = spectrum.at(best)
    noise = arrays.root(variance[..., 0])
    return noise * xp.exp(best[..., 0] / 2) if prior is None else prior, noise, parameters[..., 0]
