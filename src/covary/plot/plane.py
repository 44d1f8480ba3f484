"""Gaussians of two variables, seen from above."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covary.distributions.composite.base import Composite
from covary.distributions.composite.mixture import Mixture
from covary.distributions.gaussian import Gaussian
from covary.distributions.summary import check_level
from covary.names import align
from covary.plot import canvas, densities, geometry
from covary.plot.canvas import BLUE, GREEN, ORANGE, Axes, MaybeAxes
from covary.plot.line import curves

MASSES = (0.25, 0.5, 0.75, 0.95)


def ellipse(*gaussians: Any, mass: float = 0.95, ax: MaybeAxes = None) -> Axes:
    """The ellipse that holds ``mass`` of each Gaussian or component. A mapping gives labels.

    >>> prior = Gaussian({"x": 0, "y": 0}, sd=[3, 2], corr=0.5)
    >>> ellipse({"prior": prior, "posterior": prior.observe({"x": 2}, sd=1)})
    <Axes: xlabel='x', ylabel='y'>
    """
    pairs = (each for pair in canvas.labelled(gaussians) for each in _components(*pair))
    labels, subjects = zip(*pairs, strict=True)
    aligned = _aligned(subjects)
    paths = [geometry.outline(each.ellipse(mass)) for each in aligned]
    ax = canvas.axes(ax)
    marks = [canvas.region(ax, path, canvas.color(i)) for i, path in enumerate(paths)]
    for i, each in enumerate(aligned):
        _center(ax, each, canvas.color(i))
    pairs_with_marks = zip(marks, labels, strict=True)
    if entries := [
        (mark, canvas.plain(label)) for mark, label in pairs_with_marks if label is not None
    ]:
        canvas.legend(ax, entries)
    frame(ax, *aligned)
    return ax


def contours(gaussian: Any, masses: Sequence[float] = MASSES, *, ax: MaybeAxes = None) -> Axes:
    """The contours of the density that hold these probabilities.

    >>> contours(Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6))
    <Axes: xlabel='weight', ylabel='height'>
    """
    gaussian = geometry.density(gaussian, 2)
    inside = ", ".join(canvas.percent(check_level(mass, "mass")) for mass in np.ravel(masses))
    ax = canvas.axes(ax)
    canvas.legend(ax, [(shade(ax, gaussian, BLUE, masses), inside)], loc="upper left")
    frame(ax, gaussian)
    return ax


def samples(gaussian: Any, n: int = 500, rng: Any = 0, *, ax: MaybeAxes = None) -> Axes:
    """``n`` draws, with the contour that holds 95% and, of a Gaussian, its principal axes.

    >>> samples(Gaussian([0, 0], cov=[[5, -2], [-2, 2]]))
    <Axes: xlabel='0', ylabel='1'>
    """
    gaussian = geometry.density(gaussian, 2)
    draws, ax = gaussian.sample(n, rng), canvas.axes(ax)
    if isinstance(gaussian, Composite):
        shade(ax, gaussian, BLUE, [0.95], fill=0.06, linewidth=1.2)
        canvas.dots(ax, draws, BLUE)
        frame(ax, gaussian)
        return ax
    edge, principal, entries = gaussian.ellipse(), gaussian.principal_axes(), []
    canvas.region(ax, geometry.outline(edge), BLUE, fill=0.06, linewidth=1.2)
    canvas.dots(ax, draws, BLUE)
    for i, (rank, tint) in enumerate([("first", ORANGE), ("second", GREEN)]):
        ends = geometry.diameters(edge)[i].T
        (line,) = ax.plot(*ends, color=tint, linewidth=2.2, solid_capstyle="round")
        sd, share = np.sqrt(principal.variances[i]), principal.explained[i]
        entries.append((line, f"{rank} axis: sd {sd:.3g}, {share:.0%} of the variance"))
    canvas.legend_above(ax, entries)
    frame(ax, gaussian)
    return ax


def product(first: Any, second: Any, *, ax: MaybeAxes = None) -> Axes:
    """The 95% ellipses of two densities, and of their product: ``first.fuse(second)``.

    Densities of one variable are drawn as curves.

    >>> product(Gaussian([0, 0], sd=1, corr=0.7), Gaussian([0, 0], sd=1, corr=-0.5))
    <Axes: xlabel='0', ylabel='1'>
    """
    if len(geometry.drawable(first).names) == 1:
        first, second = (geometry.drawable(each, 1) for each in (first, second))
        return curves({"first": first, "second": second, "product": first.fuse(second)}, ax=ax)
    first, second = _aligned([first, second])
    fused = first.fuse(second)
    ax = canvas.axes(ax)
    marks = [
        shade(ax, first, BLUE, [0.95], fill=0.08, linewidth=1.4),
        shade(ax, second, ORANGE, [0.95], fill=0.08, linewidth=1.4),
        shade(ax, fused, GREEN, [0.95], fill=0.4, linewidth=2),
    ]
    canvas.legend(ax, zip(marks, ["first", "second", "product"], strict=True))
    frame(ax, first, second)
    return ax


def shade(
    ax: Axes,
    gaussian: Gaussian | Composite,
    tint: str,
    masses: Sequence[float] = MASSES,
    fill: float = 0.13,
    linewidth: float = 0.9,
) -> Any:
    """Contours whose tints add up toward the mean. Returns a mark for a legend."""
    if isinstance(gaussian, Composite):
        return _shade_composite(ax, gaussian, tint, masses, fill, linewidth)
    width = linewidth if gaussian.rank == 2 else 2.5
    paths = (geometry.outline(gaussian.ellipse(mass)) for mass in np.ravel(masses))
    marks = [canvas.region(ax, path, tint, fill, linewidth=width) for path in paths]
    _center(ax, gaussian, tint)
    return marks[0]


def _shade_composite(
    ax: Axes, subject: Composite, tint: str, masses: Sequence[float], fill: float, linewidth: float
) -> Any:
    """Contours from a grid, on which singular components would not show: those get their own."""
    for _, each in densities.components(subject):
        if each.rank < 2:
            ends = geometry.extent(subject).T
            path = geometry.outline(each.ellipse(max(np.ravel(masses))))
            inside = path[((ends[0] <= path) & (path <= ends[1])).all(axis=1)]
            ax.plot(*inside.T, color=tint, linewidth=2.5, marker="o" * (not each.rank))
    if (grid := densities.grid(subject)) is not None:
        surface = *np.moveaxis(grid.mesh, -1, 0), grid.density
        for level in map(grid.level, np.ravel(masses)):
            ax.contourf(*surface, [level, np.inf], colors=[(tint, fill)])
            ax.contour(*surface, [level], colors=[tint], linewidths=linewidth)
    return canvas.region(ax, np.full((1, 2), np.nan), tint, fill, linewidth=linewidth)


def _components(label: Any, subject: Any) -> list[tuple[Any, Any]]:
    """A mixture as its Gaussians, each labelled with its weight."""
    if not isinstance(subject, Mixture) or subject._bounds is not None:
        return [(label, subject)]
    prefix = "" if label is None else f"{label}: "
    parts = densities.components(geometry.density(subject, 2))
    return [(f"{prefix}weight {weight:.2g}", each) for weight, each in parts]


def frame(ax: Axes, *gaussians: Gaussian | Composite) -> np.ndarray:
    """Fit the axes to these Gaussians, and return the ranges."""
    ranges = geometry.squared_up(geometry.extent(*gaussians))
    canvas.frame(ax, gaussians[0].names, ranges)
    return ranges


def _center(ax: Axes, gaussian: Gaussian, tint: str) -> None:
    ax.plot(*gaussian.mean, "o", color=tint, markersize=3.5 if gaussian.rank else 7)


def _aligned(subjects: Sequence[Any]) -> list[Gaussian]:
    """Gaussians of the same two variables, all in the order of the first."""
    first, *others = (geometry.drawable(subject, 2) for subject in subjects)
    orders = (align(first.names, each.names, "Another Gaussian") or [0, 1] for each in others)
    return [first, *(g[[g.names[i] for i in o]] for g, o in zip(others, orders, strict=True))]
