"""A joint density with densities of one variable along its sides."""

from collections.abc import Mapping
from itertools import cycle, islice
from statistics import NormalDist
from typing import Any

import numpy as np

from covary.algebra import conversion
from covary.distributions.gaussian import Gaussian
from covary.distributions.summary import rounded
from covary.names import locate
from covary.plot import canvas, geometry, plane
from covary.plot.canvas import BLUE, GREY, Axes, MaybeAxes

Cut = tuple[int, float, Gaussian]  # an axis, a value on it, and the other variable given that

SIZE = (5.2, 5.1)
_TINTS = canvas.COLORS[1:]  # the first colour is the joint's
_USUAL = [NormalDist().cdf(score) for score in (-1, 1.5)]  # where to cut
_PLACES = (0, 1.02, 1, 0.2), (1.02, 0, 0.2, 1)  # above for x, and to the right for y


def marginals(gaussian: Any, *, ax: MaybeAxes = None) -> Axes:
    """The contours, with each variable's own density on a side. The sides are ``ax.child_axes``.

    >>> marginals(Gaussian([0, 0], sd=1, corr=0.8))
    <Axes: xlabel='0', ylabel='1'>
    """
    gaussian = geometry.density(gaussian, 2)
    ax = joint(gaussian, ax)
    for axis, name in enumerate(gaussian.names):
        draw_bells(side(ax, axis), axis, [gaussian[name]], [BLUE])
    return ax


def slices(
    gaussian: Any,
    at: Mapping[Any, Any] | None = None,
    /,
    *,
    ax: MaybeAxes = None,
    **keywords: Any,
) -> Axes:
    """The contours cut at some values, with each cut's conditional density on a side.

    Values are given by name, as to ``given``. Without any, each variable is cut twice.

    >>> slices(Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6), height=[160, 190])
    <Axes: xlabel='weight', ylabel='height'>
    """
    gaussian = geometry.density(gaussian, 2)
    usual = gaussian.quantile(_USUAL).T
    stated = {**(at or {}), **keywords} or dict(zip(gaussian.names, usual, strict=True))
    cuts = read_cuts(gaussian, stated)
    ax, tints = joint(gaussian, ax), list(islice(cycle(_TINTS), len(cuts)))
    draw_slices(ax, gaussian, cuts, tints)
    for axis in {axis for axis, _, _ in cuts}:
        own = [i for i, each in enumerate(cuts) if each[0] == axis]
        beside = side(ax, 1 - axis)
        draw_bells(beside, 1 - axis, [cuts[i][2] for i in own], [tints[i] for i in own])
    return ax


def read_cuts(gaussian: Gaussian, stated: Mapping[Any, Any]) -> list[Cut]:
    """A cut for each value that is stated."""
    return [
        (axis, float(value), gaussian.given({gaussian.names[axis]: value}))
        for axis, values in zip(locate(gaussian.names, stated), stated.values(), strict=True)
        for value in np.ravel(conversion.as_floats(values, "A slice"))
        if not np.isnan(value)
    ]


def joint(gaussian: Gaussian, ax: MaybeAxes) -> Axes:
    ax = canvas.axes(ax, SIZE)
    plane.shade(ax, gaussian, BLUE)
    plane.frame(ax, gaussian)
    return ax


def side(ax: Axes, axis: int) -> Axes:
    """Bare axes beside ``ax`` that share this axis with it."""
    shared: dict[str, Any] = {"sharey" if axis else "sharex": ax}
    beside = ax.inset_axes(_PLACES[axis], **shared)
    beside.set_axis_off()
    (beside.set_xlim if axis else beside.set_ylim)(-0.02, 1.05)
    return beside


def draw_bells(ax: Axes, axis: int, gaussians: list[Gaussian], tints: list[str]) -> list[Any]:
    """Densities along this axis, on one scale."""
    bells, marks = [geometry.bell(each) for each in gaussians], []
    for bell, height, tint in zip(bells, geometry.heights(bells), tints, strict=True):
        marks.append(canvas.region(ax, geometry.along(axis, bell.x, height), tint, closed=False))
    return marks


def draw_slices(ax: Axes, gaussian: Gaussian, cuts: list[Cut], tints: list[str]) -> list[Any]:
    """A line and its mean for each cut, with a legend if their colours tell them apart."""
    entries, means = [], []
    for (axis, value, conditional), tint in zip(cuts, tints, strict=True):
        line = (ax.axhline if axis else ax.axvline)(value, color=tint, linewidth=1.5)
        entries.append((line, fact(gaussian, axis, value)))
        center = geometry.along(axis, value, conditional.mean[0])
        means += ax.plot(*center, "o", color=tint, markersize=5.5)
    if 0 < len(cuts) <= len(_TINTS):
        emptier = "lower left" if gaussian.corr[0, 1] < 0 else "lower right"
        canvas.legend(ax, entries, loc=emptier, framealpha=0.9)
    return [*(line for line, _ in entries), *means]


def trace_means(ax: Axes, gaussian: Gaussian, axis: int) -> None:
    """The regression line, on which the mean of every slice lies."""
    path = geometry.regression_line(gaussian, axis, geometry.extent(gaussian)[axis])
    ax.plot(*path.T, color=GREY, linewidth=1.1, linestyle=(0, (4, 3)))


def fact(gaussian: Gaussian, axis: int, value: float) -> str:
    name = gaussian.names[axis]
    label = f"variable {name}" if isinstance(name, int) else canvas.plain(name)
    return f"{label} = {rounded([value], gaussian.sd[axis])[0]}"
