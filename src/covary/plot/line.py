"""Densities of one variable."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from covary.algebra.backend import to_numpy
from covary.distributions.gaussian import Gaussian
from covary.distributions.transformed import Transformed
from covary.errors import CovaryError
from covary.plot import canvas, geometry
from covary.plot.canvas import BLUE, ORANGE, Axes, MaybeAxes
from covary.plot.geometry import Bell

MOST_CURVES = 100
_LABELLED = 12  # a longer legend would cover the curves
_BANDS = 8  # of equal probability


def curves(*densities: Any, ax: MaybeAxes = None) -> Axes:
    """Densities of one variable, of any kind, or batches of them. A mapping labels them.

    >>> curves(Gaussian(0, sd=1), Gaussian(0, sd=2), Gaussian(-2, sd=0.5))
    <Axes: ylabel='density'>
    """
    members = [each for pair in canvas.labelled(densities) for each in _members(*pair)]
    bells = [_curve(density) for _, density in members]
    tallest = max((bell.density.max() for bell in bells if not bell.exact), default=1)
    ax, entries = canvas.axes(ax, canvas.WIDE), []
    for i, ((label, _), bell) in enumerate(zip(members, bells, strict=True)):
        path = geometry.along(0, bell.x, bell.density * (tallest if bell.exact else 1))
        entries.append((draw_curve(ax, path, canvas.color(i)), label))
    if len(entries) <= _LABELLED:
        canvas.legend(ax, entries)
    names = dict.fromkeys(density.names[0] for _, density in members)
    _frame(ax, ", ".join(str(name) for name in names if name != 0))
    return ax


def change_of_variables(transformed: Transformed, *, ax: Any = None) -> np.ndarray:
    """A density before and after its maps, in bands that keep their probability as they stretch.

    >>> change_of_variables(Transformed(Gaussian(0, sd=0.5), "exp")).shape
    (2,)
    """
    if not isinstance(transformed, Transformed):
        raise CovaryError("This figure needs a Transformed, such as Transformed(g, 'exp').")
    before = geometry.drawable(transformed.gaussian, 1)
    x, after = geometry.bell(before, 561), _curve(transformed, 561)
    cuts = before.quantile(np.arange(1, _BANDS) / _BANDS)[:, 0]
    edges = np.concatenate([[0], np.searchsorted(x.x, cuts), [len(x.x) - 1]])
    pair, name = canvas.panels(ax, 1, 2, (8.4, 3.4))[0], before.names[0]
    for panel, bell, tint, title in zip(
        pair, (x, after), (BLUE, ORANGE), ("before", "after"), strict=True
    ):
        path = geometry.along(0, bell.x, bell.density)
        for band in range(_BANDS):
            part = path[edges[band] : edges[band + 1] + 1].T
            panel.fill_between(*part, color=tint, alpha=0.14 + 0.22 * (band % 2), linewidth=0)
        panel.plot(*path.T, color=tint, linewidth=1.8)
        panel.set_title(title, loc="left", fontsize="medium")
        _frame(panel, "" if name == 0 else name)
    return pair  # type: ignore[no-any-return]


def draw_curve(ax: Axes, path: np.ndarray, tint: str) -> Any:
    ax.fill_between(*path.T, color=tint, alpha=0.12, linewidth=0)
    return ax.plot(*path.T, color=tint, linewidth=1.8)[0]


def _frame(ax: Axes, name: Hashable) -> None:
    ax.set(xlabel=canvas.plain(name), ylabel="density", ylim=(0, None))


def _members(label: Hashable, density: Any) -> Iterator[tuple[str, Any]]:
    """The densities in what was passed, each with its label."""
    if isinstance(density := getattr(density, "distribution", density), Transformed):
        geometry.density(density.gaussian, 1, batched=True)
    else:
        density = geometry.density(density, 1, batched=True)
    if (count := np.prod(density.batch_shape, dtype=int)) > MOST_CURVES:
        raise CovaryError(
            f"The batch has {count:,} densities, but at most {MOST_CURVES} can be drawn. "
            "Pick some with g.batch[...]."
        )
    for index in np.ndindex(density.batch_shape):
        usual = _describe(each := density.batch[index] if index else density)
        yield usual if label is None else canvas.plain(label) + f": {usual}" * bool(index), each


def _describe(density: Gaussian | Transformed) -> str:
    if isinstance(density, Transformed):
        return f"median {to_numpy(density.median).item():.4g}"
    return f"mean {density.mean[0]:.4g}, sd {density.sd[0]:.3g}"


def _curve(density: Gaussian | Transformed, count: int = 201) -> Bell:
    if not isinstance(density, Transformed):
        return geometry.bell(density, count)
    before = geometry.bell(geometry.density(density.gaussian, 1), count)
    # A Gaussian with a scalar mean takes points without their last axis.
    y = density.forward(before.x.reshape(-1, *np.shape(density.gaussian.mean)))
    heights = before.density if before.exact else to_numpy(density.pdf(y))
    return Bell(to_numpy(y).ravel(), heights, before.exact)
