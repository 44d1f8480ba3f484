"""Users' own motion and sensor functions, as the linear steps that the kernel takes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from covary.algebra import arrays, conversion, tolerances
from covary.distributions import sigma_points
from covary.distributions.formula import NamedPoint
from covary.errors import CovaryError
from covary.kernels.tracker.components import wrap
from covary.kernels.tracker.memory import Memory, held
from covary.names import listing, unknown
from covary.tracking.model import TrackerModel
from covary.tracking.motion import Motion

MOST_PAIRED = 8  # with more states, pairs of them would take too many calls for every reading
STRAIGHT = 0.01  # the bend that a Jacobian may have over a step; the noise errs by a tenth of it
Function = Callable[[np.ndarray], np.ndarray]


def supply_motion(memory: Memory, model: TrackerModel, motion: Motion, dt: float) -> None:
    """Fill in ``own_step``."""
    size, names = len(motion.names), [name for s in model.sensors.values() for name in s.names]
    inputs = {names[i]: memory.channels[i].value for i in model.inputs}

    def over(span: float) -> tuple[np.ndarray, ...]:
        def step(state: Any) -> Any:
            return motion.function(state, span, **inputs)

        function = _on_points(step, motion.names, motion.names, motion.angles, "the motion")
        return _linearize(memory, model, function, size, "the motion")

    moved, slopes, curved = over(dt)
    noise = _process_noise(motion.sd, slopes, dt, lambda span: over(span)[1])
    factor = np.linalg.qr(np.vstack([noise, curved]), mode="r")
    memory.own_step[: 2 * size + 1, :size] = np.vstack([moved, slopes, factor])


def supply_reading(memory: Memory, model: TrackerModel, index: int, values: np.ndarray) -> None:
    """Fill in ``own_reading``, for the sensor at this index."""
    name, sensor = list(model.sensors.items())[index]
    count, what = len(sensor.names), f"sensor {name!r}"
    if np.isnan(values[:count]).all():
        return
    function = _on_points(model.functions[index], model.names, sensor.names, sensor.angles, what)
    expected, slopes, curved = _linearize(memory, model, function, len(model.names), what)
    residual = values[:count] - expected
    residual[sensor.angles] = wrap(residual[sensor.angles])
    memory.own_reading[: len(slopes), :count], memory.own_reading[-1, :count] = slopes, residual
    for j, blur in enumerate(arrays.squares(curved.T), memory.sensors[index].first):
        memory.channels[j].blur = blur


def _on_points(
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
            values = conversion.as_floats([at(point) for point in points], f"The value of {what}")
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


def _linearize(
    memory: Memory, model: TrackerModel, function: Function, count: int, what: str
) -> tuple[np.ndarray, ...]:
    """A function of the first ``count`` shown states, as ``value + dx @ slopes + e @ curved``.

    ``dx`` is in the held states. The line is the best over their spread, and not the tangent.
    """
    mean, sources, (flat,) = held(memory)
    shown, jacobian = model.show(mean, sources)
    rows = sources[0, :, : model.shown_size]
    rows, point = (rows if jacobian is None else rows @ jacobian[0])[:, :count], shown[0, :count]
    normal = rows * (np.arange(len(rows)) >= flat)[:, None]
    sd = arrays.nonzero(np.linalg.norm(normal, axis=0))
    _, sizes, axes = np.linalg.svd(normal / sd, full_matrices=False)
    # A direction that is known exactly is probed a little, since noise will soon enter it.
    probe = tolerances.comfortable_pivot(arrays.DOUBLE)
    sizes, pairs = np.where(sizes < probe**2, probe, sizes)[:, None], count <= MOST_PAIRED
    points = point + sigma_points.standard_points(len(sizes), pairs) @ (sizes * axes * sd)
    value, linear, curved = sigma_points.moments(function(points), len(sizes), pairs)
    slopes = (axes / sizes / sd).T @ linear.T
    if len(unknown := rows[:flat][rows[:flat].any(axis=1)]):
        slopes = _add_flat_slopes(function, point, unknown, slopes, what)
    return value, slopes if jacobian is None else jacobian[0] @ slopes, curved.T


def _add_flat_slopes(
    function: Function, mean: np.ndarray, flat: np.ndarray, slopes: np.ndarray, what: str
) -> np.ndarray:
    """``slopes``, made right along the ``flat`` directions. The function must be linear there."""
    steps = flat * ((1 + abs(mean).max()) / abs(flat).max(axis=1, keepdims=True))
    values = function(mean + np.vstack([0 * mean, steps, -steps, 2 * steps]))
    ahead, behind, far = (values[1:] - values[0]).reshape(3, len(flat), -1)
    noise = tolerances.support(arrays.DOUBLE) * abs(ahead)
    noise += tolerances.rounding(arrays.DOUBLE) * abs(values[0])
    if (abs(ahead + behind) + abs(far - 2 * ahead) > noise).any():
        raise CovaryError(
            f"The function of {what} is not linear in states that are still unknown. Give the "
            "tracker a prior for them, or start with a sensor that reads them."
        )
    return np.asarray(slopes + np.linalg.pinv(steps) @ (ahead - steps @ slopes))


def _process_noise(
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
