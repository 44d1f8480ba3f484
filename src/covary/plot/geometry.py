"""Gaussians as points to draw. The figures and the explorer share these."""

from typing import Any, NamedTuple

import numpy as np

from covary.algebra.backend import on_host
from covary.algebra.belief import Belief
from covary.distributions.composite.base import Composite
from covary.distributions.distribution import Distribution
from covary.distributions.ellipsoids import Ellipsoid
from covary.distributions.gaussian import Gaussian, from_belief
from covary.errors import CovaryError
from covary.names import listing
from covary.plot import densities

REACH = 3.5  # sds from the mean to the edge of a picture
_COMPARABLE = 4  # two axes whose ranges are within this ratio get one scale


class Bell(NamedTuple):
    """A density over one variable. Of one that is known exactly, a spike of height one."""

    x: np.ndarray
    density: np.ndarray
    exact: bool

    @classmethod
    def spike(cls, at: float) -> "Bell":
        return cls(np.full(3, at), np.array([0.0, 1.0, 0.0]), exact=True)


def drawable(subject: Any, size: int | None = None, *, batched: bool = False) -> Gaussian:
    """A Gaussian, or that of a model, in NumPy and with ``size`` variables."""
    gaussian = subject if getattr(subject, "log", ()) else getattr(subject, "distribution", subject)
    if not isinstance(gaussian, Gaussian):
        advice = " Pass its .gaussian." * hasattr(subject, "gaussian")
        advice += " Use plot.contours or plot.curves." * isinstance(subject, Composite)
        raise CovaryError(f"This figure needs a Gaussian, not {type(subject).__name__}.{advice}")
    _check_shape(gaussian, size, batched)
    belief = gaussian._proper("picture")
    host = Belief(on_host(belief.mean), on_host(belief.factor), eps=belief.eps)
    return from_belief(host, gaussian.names)


def density(subject: Any, size: int | None = None, *, batched: bool = False) -> Any:
    """Like ``drawable``, for a figure that can also show a mixture or a truncated Gaussian."""
    if not isinstance(subject, Composite):
        return drawable(subject, size, batched=batched)
    _check_shape(subject, size, batched)
    return subject._on_host()._as_vector()


def _check_shape(subject: Distribution, size: int | None, batched: bool) -> None:
    if size is not None and len(subject.names) != size:
        count, names = len(subject.names), listing(subject.names)
        found = f"are {count}: {names}. Select with g[[...]]."
        if count == 1:
            found = f"is only {names}. Draw one variable with plot.curves."
        raise CovaryError(f"This figure shows {size} variable{'s' * (size > 1)}, but there {found}")
    if subject.batch_shape and not batched:
        raise CovaryError(
            f"This figure shows one distribution, not a batch of shape {subject.batch_shape}. "
            "Pick one with g.batch[i]."
        )


def extent(*gaussians: Gaussian | Composite, reach: float = REACH) -> np.ndarray:
    """The ``(d, 2)`` ranges that hold each variable of these Gaussians to ``reach`` sds."""
    ends = [
        densities.extent(g)
        if isinstance(g, Composite)
        else [g.mean - reach * g.sd, g.mean + reach * g.sd]
        for g in gaussians
    ]
    return bounds(np.reshape(ends, (2 * len(ends), -1)), margin=0)


def bounds(points: np.ndarray, margin: float = 0.04) -> np.ndarray:
    """The ``(d, 2)`` ranges that hold these points. That of a constant still has a width."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    room = np.where(high > low, margin * (high - low), np.where(low == 0, 1, abs(low) / 10))
    return np.stack([low - room, high + room], axis=-1)


def between(ends: np.ndarray, count: int) -> np.ndarray:
    return np.asarray(np.linspace(ends[0], ends[1], count))


def squared_up(ranges: np.ndarray) -> np.ndarray:
    """Two ranges made equally wide, so that angles are true, unless their sizes are far apart."""
    widths = np.ptp(ranges, axis=1)
    if widths.max() > _COMPARABLE * widths.min():
        return ranges
    return np.asarray(ranges.mean(axis=1, keepdims=True) + widths.max() * np.array([-0.5, 0.5]))


def arms(ellipse: Ellipsoid) -> np.ndarray:
    """The semi-axes as vectors from the centre, a row each: ``(..., 2, 2)``."""
    return np.asarray(ellipse.semi_axes[..., None] * ellipse.directions)


def outline(ellipse: Ellipsoid, count: int = 120, magnify: float = 1) -> np.ndarray:
    """A closed path ``(..., count + 1, 2)``. That of a singular Gaussian is a line or a point.

    >>> print(outline(Gaussian([0, 0], sd=[2, 1]).ellipse(radius=1), 4).round(9)[:3] + 0)
    [[ 2.  0.]
     [ 0.  1.]
     [-2.  0.]]
    """
    angles = np.linspace(0, 2 * np.pi, count + 1)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(ellipse.center[..., None, :] + magnify * circle @ arms(ellipse))


def diameters(ellipse: Ellipsoid) -> np.ndarray:
    """The principal axes from end to end, longest first: ``(2, 2, 2)``."""
    return np.asarray(ellipse.center + arms(ellipse)[:, None] * np.array([[-1], [1]]))


def bell(gaussian: Gaussian | Composite, count: int = 141, reach: float = REACH) -> Bell:
    """The density of one variable, from end to end."""
    alone = gaussian[gaussian.names[0]]
    if alone.sd == 0:
        return Bell.spike(alone.mean)
    if isinstance(alone, Composite):
        x = densities.positions(alone[list(alone.names)], 0, count)
    else:
        x = alone.mean + alone.sd * np.linspace(-reach, reach, count)
    return Bell(x, alone.pdf(x), exact=False)


def heights(bells: list[Bell]) -> list[np.ndarray]:
    """Densities on one scale, on which the tallest and any spike have height one."""
    tallest = max((each.density.max() for each in bells if not each.exact), default=1)
    return [each.density / (1 if each.exact else tallest) for each in bells]


def along(axis: int, position: Any, other: Any) -> np.ndarray:
    """Points that have ``position`` on this axis, and ``other`` on the other one."""
    points = np.stack(np.broadcast_arrays(position, other), axis=-1)
    return points[..., ::-1] if axis else points


def regression_line(gaussian: Gaussian, axis: int, ends: np.ndarray) -> np.ndarray:
    """The path of the conditional mean as the variable on ``axis`` runs between these ends."""
    line = gaussian.regression(gaussian.names[1 - axis], on=gaussian.names[axis])
    return along(axis, ends, line.intercept + line.slopes * ends)


def contour_mesh(gaussian: Gaussian, rings: int = 28, spokes: int = 60) -> np.ndarray:
    """A mesh ``(rings + 1, spokes + 1, 2)`` of contours, which resolves any correlation."""
    rim = outline(gaussian.ellipse(radius=REACH), spokes) - gaussian.mean
    return np.asarray(gaussian.mean + np.linspace(0, 1, rings + 1)[:, None, None] * rim)


def round_below(value: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is not above ``value``."""
    power = int(np.floor(np.log10(value)))
    choices = (float(f"{digit}e{power - lower}") for lower in (0, 1) for digit in (5, 2, 1))
    return next(choice for choice in choices if choice <= value)


def ticks(ends: Any, most: int) -> np.ndarray:
    """Round numbers between two ends, evenly spaced and no more than ``most``."""
    low, high = ends
    step = round_below(2.5 * (high - low) / most)
    return step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0


def log_ticks(ends: Any, most: int) -> np.ndarray:
    """Round numbers for an axis on the log scale.

    >>> print(log_ticks([3, 400], 7), log_ticks([3, 400], 4))
    [  5.  10.  20.  50. 100. 200.] [ 10.  30. 100. 300.]
    """
    low, high = ends
    if high < 5 * low:
        return ticks(ends, most)
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high))
    for digits in ([1, 2, 5], [1, 3], [1]):
        values = np.outer(powers, digits).ravel()
        if len(values := values[(low < values) & (values < high)]) <= most:
            break
    return values[:: -(-len(values) // most)]
