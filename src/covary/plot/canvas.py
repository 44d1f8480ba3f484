"""What every figure shares: its axes, colours, labels and legend."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from covary.errors import CovaryError

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"
MaybeAxes: TypeAlias = "matplotlib.axes.Axes | None"

# Okabe and Ito's palette, whose colours differ under every common kind of colour blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, ORANGE, GREEN, PINK, AMBER, SKY = COLORS
GREY = "#8A9099"  # legible on light and on dark
SQUARE, WIDE = (4.8, 4.5), (6.4, 3.8)
_LONGEST = 40


def color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def text_color() -> Any:
    """The colour of text in the current matplotlib style."""
    from matplotlib import rcParams

    return rcParams["text.color"]


def blues() -> Any:
    """A colour map from pale to deep blue."""
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("covary", ["#EAF3FA", SKY, BLUE, "#08385C"])


def plain(name: Hashable) -> str:
    """A name that matplotlib shows as it is, and does not typeset."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return (text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…").replace("$", r"\$")


def percent(mass: float) -> str:
    return f"{100 * mass:.4g}%"


def axes(ax: MaybeAxes, size: tuple[float, float] = SQUARE) -> Axes:
    """The caller's axes as they are, or new ones."""
    return panels(None, 1, 1, size).item() if ax is None else ax


def panels(ax: Any, rows: int, columns: int, size: tuple[float, float]) -> np.ndarray:
    """A grid of axes: on a new figure, in place of the caller's one, or the caller's own grid."""
    if isinstance(ax, list | tuple | np.ndarray):
        if np.size(ax) != rows * columns:
            raise CovaryError(
                f"This figure has {rows} x {columns} panels, but ax= holds {np.size(ax)}. "
                "Pass that many, or one to be divided."
            )
        return np.reshape(np.array(ax, object), (rows, columns))
    if ax is None:
        from matplotlib import pyplot

        grid = pyplot.figure(figsize=size, layout="constrained").add_gridspec(rows, columns)
    elif (place := ax.get_subplotspec()) is None:
        raise CovaryError("This figure has several panels, so ax= must be a subplot to divide.")
    else:
        grid = place.subgridspec(rows, columns)
        ax.remove()
    made = np.asarray(grid.subplots(squeeze=False))
    for each in made.flat:
        _style_axes(each)
    return made


def _style_axes(ax: Axes) -> None:
    """Grey axes with few ticks, and no frame at the top or on the right."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize="small")
    ax.locator_params(nbins=6)


def frame(ax: Axes, names: Sequence[Hashable], ranges: np.ndarray) -> None:
    """Name the two axes, and make them hold these ranges as well as what they hold already."""
    ax.update_datalim(ranges.T)
    ax.margins(0)
    ax.autoscale_view()
    ax.set_xlabel(plain(names[0]))
    ax.set_ylabel(plain(names[1]))
    ax.yaxis.offsetText.set_horizontalalignment("right")  # clear of what is drawn above the axes
    if math.isclose(*np.ptp(ranges, axis=1), rel_tol=0.01):
        ax.set_aspect("equal")


def legend(ax: Axes, entries: Iterable[tuple[Any, str]], **options: Any) -> None:
    """A legend of marks and their labels, which are already ``plain``."""
    marks, labels = zip(*entries, strict=True)
    # Matplotlib leaves out a label that starts with an underscore.
    labels = tuple(f" {label}" if label.startswith("_") else label for label in labels)
    style: dict[str, Any] = {"edgecolor": "none", "fontsize": "small", "handlelength": 1.4}
    ax.legend(marks, labels, **style, **options)


def legend_above(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    """A legend that covers nothing, in as many columns as fit the width of the axes."""
    inches = sorted((0.4 + 0.06 * len(label) for _, label in entries), reverse=True)
    columns = max(int((np.cumsum(inches) <= ax.bbox.width / ax.figure.dpi).sum()), 1)
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    legend(ax, entries, ncols=columns, columnspacing=1.2, **place)


def region(ax: Axes, path: np.ndarray, tint: Any, fill: float = 0.14, **style: Any) -> Any:
    """A closed path, tinted inside. Its edge still shows if it has no inside."""
    style = {"linewidth": 1.6, "joinstyle": "round", **style}
    return ax.fill(*path.T, facecolor=(tint, fill), edgecolor=tint, **style)[0]


def dots(ax: Axes, points: np.ndarray, tint: Any, size: float = 3.4) -> Any:
    """A cloud of points, fainter the more there are."""
    alpha = float(np.clip(9 / np.sqrt(len(points) + 1), 0.15, 0.75))
    style: dict[str, Any] = {"markersize": size, "markeredgewidth": 0, "alpha": alpha}
    return ax.plot(*points.T, "o", color=tint, rasterized=len(points) > 5000, **style)[0]


def labelled(subjects: Sequence[Any]) -> list[tuple[Hashable, Any]]:
    """Things to compare, each with its label: None, unless they came as one mapping."""
    if len(subjects) == 1 and isinstance(subjects[0], Mapping):
        pairs = list(subjects[0].items())
    else:
        listed = len(subjects) == 1 and isinstance(subjects[0], list)
        pairs = [(None, subject) for subject in (subjects[0] if listed else subjects)]
    if not pairs:
        raise CovaryError("There is nothing to draw. Pass one or more, or a mapping by label.")
    return pairs
