"""The density of two variables as a surface."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from covary.distributions.composite.base import Composite
from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.plot import canvas, densities, geometry, plane, sides
from covary.plot.canvas import BLUE, GREY, ORANGE, MaybeAxes

SIZE = (5.2, 4.3)


def surface(gaussian: Any, *, ax: MaybeAxes = None) -> Any:
    """The density as a surface. Flat axes are replaced by three-dimensional ones.

    A singular density is a wall along its support.

    >>> surface(Gaussian({"x": 0, "y": 0}, sd=1, corr=0.7))
    <Axes3D: xlabel='x', ylabel='y', zlabel='density'>
    """
    gaussian = geometry.density(gaussian, 2)
    solid = axes_3d(gaussian, ax)
    draw_density(solid, gaussian, _mesh(gaussian))
    return solid


def cut(
    gaussian: Any,
    at: Mapping[Any, Any] | None = None,
    /,
    *,
    ax: MaybeAxes = None,
    **keywords: Any,
) -> Any:
    """The surface cut by a plane at one variable's value. The face has the conditional's shape.

    >>> cut(Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6), height=165)
    <Axes3D: xlabel='weight', ylabel='height', zlabel='density'>
    """
    gaussian = geometry.drawable(gaussian, 2)
    cuts = sides.read_cuts(gaussian, dict(at or {}) | keywords)
    if len(cuts) != 1:
        raise CovaryError(f"A cut needs one value of one variable, not {len(cuts)}.")
    axis, value, _ = cuts[0]
    solid = axes_3d(gaussian, ax, facing=axis)
    draw_cut(solid, gaussian, axis, value)
    return solid


def surface_and_contours(*gaussians: Any, ax: Any = None) -> np.ndarray:
    """Each density's surface beside its contours, all on one scale. A mapping gives them titles.

    Several stand side by side, each surface above its contours.

    >>> surface_and_contours(Gaussian([0, 0], sd=1), Gaussian([0, 0], sd=[2, 1])).shape
    (2, 2)
    """
    titles, subjects = zip(*canvas.labelled(gaussians), strict=True)
    drawn, count = [geometry.density(subject, 2) for subject in subjects], len(subjects)
    shape, size = ((1, 2), (9, 4.2)) if count == 1 else ((2, count), (3.6 * count, 6.8))
    grid = canvas.panels(ax, *shape, size).reshape(2, count)
    ranges = geometry.squared_up(geometry.extent(*drawn))
    tallest = max(map(_height, drawn))
    for i, (title, gaussian) in enumerate(zip(titles, drawn, strict=True)):
        grid[0, i] = surface(gaussian, ax=grid[0, i])
        grid[0, i].set(xlim=ranges[0], ylim=ranges[1], zlim=(0, tallest))
        grid[0, i].set_title("" if title is None else canvas.plain(title))
        canvas.frame(plane.contours(gaussian, ax=grid[1, i]), gaussian.names, ranges)
    return grid.reshape(shape)


def axes_3d(gaussian: Gaussian, ax: MaybeAxes, facing: int = 1) -> Any:
    """Three-dimensional axes that fit this density, seen from the low end of one variable."""
    solid: Any = canvas.axes(ax, SIZE)
    if solid.name != "3d":
        figure, place = solid.figure, solid.get_subplotspec() or solid.get_position().bounds
        solid.remove()
        add = figure.add_axes if isinstance(place, tuple) else figure.add_subplot
        solid = add(place, projection="3d")
        _style_axes(solid)
    ranges, names = geometry.squared_up(geometry.extent(gaussian)), gaussian.names
    solid.set(xlim=ranges[0], ylim=ranges[1], zlim=(0, _height(gaussian)))
    solid.set(xlabel=canvas.plain(names[0]), ylabel=canvas.plain(names[1]), zlabel="density")
    solid.view_init(elev=24, azim=-64 if facing else -154)
    solid.computed_zorder = False  # what is drawn later is in front
    return solid


def draw_density(ax: Any, gaussian: Gaussian | Composite, mesh: np.ndarray) -> list[Any]:
    """The density over a mesh of points, or else over the support if that is a line or a point."""
    if isinstance(gaussian, Gaussian) and gaussian.rank < 2:
        ends = geometry.diameters(gaussian.ellipse(radius=geometry.REACH))[0]
        return draw_wall(ax, gaussian, geometry.between(ends, 101), BLUE)
    style = {"edgecolor": (BLUE, 0.25), "linewidth": 0.25, "rstride": 1, "cstride": 1}
    scale = {"cmap": canvas.blues(), "vmin": 0, "vmax": 1.15 * ax.get_zlim()[1]}
    return [ax.plot_surface(mesh[..., 0], mesh[..., 1], gaussian.pdf(mesh), **scale, **style)]


def draw_cut(ax: Any, gaussian: Gaussian, axis: int, value: float) -> list[Any]:
    """The surface behind a plane, its cross-section, and faint contours of the part in front."""
    mesh = geometry.contour_mesh(gaussian)
    front = np.where(mesh[..., [axis]] <= value, np.dstack([mesh, gaussian.pdf(mesh)]), np.nan)
    if gaussian.rank == 2:
        mesh[..., axis] = np.maximum(mesh[..., axis], value)
    marks = draw_density(ax, gaussian, mesh)
    ends, top = ax.get_xlim() if axis else ax.get_ylim(), ax.get_zlim()[1]
    base = geometry.along(axis, value, np.array(ends)[[0, 1, 1, 0]])
    style = {"facecolor": (ORANGE, 0.05), "edgecolor": (ORANGE, 0.45), "zorder": 2}
    marks.append(draw_polygon(ax, np.column_stack([base, [0, 0, top, top]]), **style))
    face = geometry.bell(gaussian.given({gaussian.names[axis]: value})).x
    marks += draw_wall(ax, gaussian, geometry.along(axis, value, face), ORANGE)
    for ring in front[2::2]:
        marks += ax.plot(*ring.T, color=BLUE, alpha=0.4, linewidth=0.6, zorder=4)
    label = sides.fact(gaussian, axis, value)
    return [*marks, ax.text2D(0.04, 0.9, label, color=ORANGE, transform=ax.transAxes)]


def draw_wall(ax: Any, gaussian: Gaussian, path: np.ndarray, tint: str) -> list[Any]:
    """The density along a path, filled down to the floor."""
    top = np.column_stack([path, gaussian.pdf(path)])
    shape = np.concatenate([top, top[[-1, 0]] * [1, 1, 0]])
    return [draw_polygon(ax, shape, facecolor=(tint, 0.8), edgecolor=tint, linewidth=1.5, zorder=3)]


def draw_polygon(ax: Any, corners: np.ndarray, **style: Any) -> Any:
    from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]

    return ax.add_collection(Poly3DCollection([corners], **style), autolim=False)


def _mesh(subject: Gaussian | Composite) -> np.ndarray:
    if isinstance(subject, Gaussian):
        return geometry.contour_mesh(subject)
    if any(each.rank < 2 for _, each in densities.components(subject)):
        raise CovaryError("A singular component has no surface. plot.contours can show it.")
    return densities.mesh(subject, 36)


def _height(subject: Gaussian | Composite) -> float:
    return float(np.max(subject.pdf(_mesh(subject))))


def _style_axes(ax: Any) -> None:
    ax.set_box_aspect((1, 1, 0.7), zoom=0.96)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize="x-small", color=GREY, pad=0)
    ax.grid(False)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_pane_color(GREY, 0.08 * (axis is ax.zaxis))
        axis.line.set_color(GREY)
        axis.labelpad = 0
    ax.tick_params("z", pad=4)
    ax.zaxis.labelpad = 8
