"""A slice that sweeps across a density."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.names import locate
from covary.plot import geometry, sides, solid
from covary.plot.canvas import ORANGE, MaybeAxes

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation

MOST_FRAMES = 1000
_SWEEP, _MILLISECONDS = 2.2, 4000  # sds to either side, and the time there and back


def animate_slices(
    gaussian: Any, variable: Hashable = None, *, frames: int = 40, ax: MaybeAxes = None
) -> "FuncAnimation":
    """A slice moving over the contours, with its conditional density on the side.

    The mean follows the regression line and the width never changes. ``variable`` is the one
    that is given, by default the second. ``save`` writes the result as a GIF.

    >>> moving = animate_slices(Gaussian([0, 0], sd=1, corr=0.8), frames=2)
    >>> "<script" in moving.to_jshtml()
    True
    """
    gaussian = geometry.drawable(gaussian, 2)
    axis, values = _sweep(gaussian, variable, frames)
    ax = sides.joint(gaussian, ax)
    sides.trace_means(ax, gaussian, axis)
    beside = sides.side(ax, 1 - axis)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())

    def draw(value: float) -> list[Any]:
        conditional = gaussian.given({gaussian.names[axis]: value})
        marks = sides.draw_slices(ax, gaussian, [(axis, value, conditional)], [ORANGE])
        return marks + sides.draw_bells(beside, 1 - axis, [conditional], [ORANGE])

    return _animate(ax, draw, values)


def animate_cut(
    gaussian: Any, variable: Hashable = None, *, frames: int = 40, ax: MaybeAxes = None
) -> "FuncAnimation":
    """A plane moving through the surface. Its cross-section is a Gaussian's curve.

    ``variable`` is the one that is given, by default the second. ``save`` writes a GIF.

    >>> moving = animate_cut(Gaussian([0, 0], sd=1, corr=0.8), frames=2)
    >>> "<script" in moving.to_jshtml()
    True
    """
    gaussian = geometry.drawable(gaussian, 2)
    axis, values = _sweep(gaussian, variable, frames)
    axes = solid.axes_3d(gaussian, ax, facing=axis)
    return _animate(axes, partial(solid.draw_cut, axes, gaussian, axis), values)


def _sweep(gaussian: Gaussian, variable: Hashable, frames: int) -> tuple[int, np.ndarray]:
    """The axis that is cut, and its value in each frame."""
    if not (isinstance(frames, int) and 2 <= frames <= MOST_FRAMES):
        raise CovaryError(f"frames is {frames!r}, but must be a count from 2 to {MOST_FRAMES}.")
    axis = 1 if variable is None else locate(gaussian.names, [variable])[0]
    swing = np.sin(0.3 + 2 * np.pi * np.arange(frames) / frames)
    return axis, gaussian.mean[axis] + _SWEEP * gaussian.sd[axis] * swing


def _animate(ax: Any, draw: Callable[[float], list[Any]], values: np.ndarray) -> "FuncAnimation":
    from matplotlib.animation import FuncAnimation

    marks: list[Any] = []

    def redraw(value: float) -> list[Any]:
        for mark in marks:
            mark.remove()
        marks[:] = draw(value)
        return marks

    interval = min(_MILLISECONDS / len(values), 1000)
    return FuncAnimation(ax.figure.figure, redraw, list(values), interval=interval)
