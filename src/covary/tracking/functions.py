"""Users' own motion and sensor functions, as the linear steps that the kernel takes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from covary.algebra import arrays, tolerances
from covary.distributions import sigma_points
from covary.distributions.formula import NamedPoint
from covary.errors import CovaryError
from covary.kernels.tracker.components import wrap
from covary.names import listing, unknown

MOST_PAIRED = 8  # with more states, pairs of them would take too many calls for every reading
STRAIGHT = 0.01  # the bend that a Jacobian may have over a step; the noise errs by a tenth of it
Function = Callable[[np.ndarray], np.ndarray]


def on_points(
    function: Callable[[NamedPoint], Any],
    states: Sequence[str],
    names: Sequence[str],
    angles: list[int],
    what: str,
) -> Function:
    """``function`` for rows of points. Its angles are unwrapped about those of the first row."""

    def at(point: np.ndarray) -> Any:
        result = function(NamedPoint(point.copy(), states))
        if not isinstance(result, Mapping):
            return result
        for name in result:
            if name not in names:
                raise unknown(name, names, f"value of {what} called")
        unchanged = dict(zip(states, point, strict=True)) if names is states else {}
        return [result.get(name, unchanged.get(name, np.nan)) for name in names]

    def at_each(points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = arrays.as_floats([at(point) for point in points], f"The value of {what}")
        if values.size != len(points) * len(names):
            raise CovaryError(
                f"The function of {what} returns shape {values.shape[1:]}, but must return "
                f"{len(names)}: {listing(names)}."
            )
        values = np.array(values, float).reshape(len(points), len(names))
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            place = ", ".join(f"{n}={x:.6g}" for n, x in zip(states, points[row], strict=True))
            raise CovaryError(f"The function of {what} has no finite {names[column]!r} at {place}.")
        values[:, angles] = values[0, angles] + wrap(values[:, angles] - values[0, angles])
        return values

    return at_each


def linearize(
    function: Function, mean: np.ndarray, sources: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``value, slopes, curved``, for ``function(x) = value + (x - mean) @ slopes + e @ curved``.

    The line is the best over the spread of ``x = mean + z @ sources``, and not the tangent.
    """
    sd = arrays.nonzero(np.linalg.norm(sources, axis=0))
    _, sizes, axes = np.linalg.svd(sources / sd, full_matrices=False)
    # A direction that is known exactly is probed a little, since noise will soon enter it.
    probe = tolerances.comfortable_pivot(arrays.DOUBLE)
    exact = sizes < probe**2
    sizes = np.where(exact, probe, sizes)
    pairs = len(mean) <= MOST_PAIRED
    value, linear, curved = sigma_points.propagate(
        function, mean, (sizes[:, None] * axes * sd).T, pairs
    )
    return value, (axes / sizes[:, None] / sd).T @ linear.T, curved.T


def add_flat_slopes(
    function: Function, mean: np.ndarray, flat: np.ndarray, slopes: np.ndarray, what: str
) -> np.ndarray:
    """``slopes``, made right along the ``flat`` directions. The function must be linear there."""
    steps = flat * ((1 + abs(mean).max()) / abs(flat).max(axis=1, keepdims=True))
    values = function(mean + np.vstack([0 * mean, steps, -steps, 2 * steps]))
    ahead, behind, far = (values[1:] - values[0]).reshape(3, len(flat), -1)
    noise = tolerances.support(arrays.DOUBLE) * abs(ahead) + tolerances.rounding(
        arrays.DOUBLE
    ) * abs(values[0])
    if (abs(ahead + behind) + abs(far - 2 * ahead) > noise).any():
        raise CovaryError(
            f"The function of {what} is not linear in states that are still unknown. Give the "
            "tracker a prior for them, or start with a sensor that reads them."
        )
    return np.asarray(slopes + np.linalg.pinv(steps) @ (ahead - steps @ slopes))


def process_noise(
    sd: np.ndarray, slopes: np.ndarray, dt: float, slopes_over: Callable[[float], np.ndarray]
) -> np.ndarray:
    """The sources of white noise that acts throughout a step with these ``slopes``.

    The step is cut until its Jacobian grows from I almost in a line, and then doubled back up.
    """
    start, halvings = np.diag(sd), 0
    allowed = STRAIGHT * np.hypot(sd, np.linalg.norm(start @ slopes, axis=0))
    while halvings < 30:
        growth = slopes - np.eye(len(sd))
        if (np.linalg.norm(start @ growth @ growth, axis=0) <= allowed)[allowed > 0].all():
            break
        halvings += 3
        slopes = slopes_over(dt / 2**halvings)
    end = start @ slopes
    sources = np.vstack([(start + end) / 2, (end - start) / 12**0.5]) * (dt / 2**halvings) ** 0.5
    for _ in range(halvings):
        sources = np.linalg.qr(np.vstack([sources, sources @ slopes]), mode="r")
        slopes = slopes @ slopes
    return np.asarray(sources)
