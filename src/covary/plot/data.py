"""A model against its rows."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.data.labelled import locate_once
from covary.errors import CovaryError, CovaryWarning, option
from covary.plot import canvas, geometry
from covary.plot.canvas import BLUE, GREY, ORANGE, Axes, MaybeAxes
from covary.plot.line import draw_curve
from covary.plot.rows import FURTHEST, MOST_ROWS, Scatter, scatter_of

if TYPE_CHECKING:
    from covary.models.model import Model

MOST_COLUMNS, MOST_GROUPS = 12, 12


def pairs(
    model: Any,
    table: Any = None,
    columns: Any = None,
    *,
    weights: Any = None,
    level: float = 0.95,
    ax: Any = None,
) -> np.ndarray:
    """Each two columns with the model's ellipse, and each alone with its density, over the rows.

    Mappings of models and of tables, by label, draw groups. Log columns get log axes. At most
    2,000 random rows are drawn. The histograms count them by ``weights``, given as to ``fit``.

    >>> import covary as cv
    >>> table = {"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]}
    >>> pairs(cv.fit(table), table).shape
    (2, 2)
    """
    labels, groups = _groups(model, table, columns, weights)
    names, logged = groups[0].gaussian.names, groups[0].logged
    ranges = geometry.bounds(np.concatenate([each.ranges().T for each in groups]), margin=0)
    ranges, count = groups[0].in_units(ranges.T).T, len(names)
    groups[0].gaussian.ellipsoid(level)  # a bad level is refused before a figure is opened
    grid = canvas.panels(ax, count, count, (max(1.6 * count + 0.6, 4.6),) * 2)
    for (row, column), panel in np.ndenumerate(grid):
        if column > row:
            panel.set_visible(False)
            continue
        for i, group in enumerate(groups):
            if row == column:
                _draw_column(panel, group.pick([row]), canvas.color(i))
            else:
                _draw_pair(panel, group.pick([column, row]), canvas.color(i), level)
        _set_axis(panel.xaxis, names[column], ranges[column], logged[column], row == count - 1)
        if row == column:
            panel.set(yticks=[], ylim=(0, None))
            panel.spines["left"].set_visible(False)
        else:
            _set_axis(panel.yaxis, names[row], ranges[row], logged[row], column == 0)
    _explain(grid[0, -1], labels, groups, level)
    return grid


def mean_region(
    model: "Model",
    table: Any = None,
    columns: Any = None,
    *,
    level: float = 0.95,
    ax: MaybeAxes = None,
) -> Axes:
    """Where rows fall, beside where their mean may be. Only the second shrinks with more rows.

    >>> import covary as cv
    >>> table = {"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]}
    >>> mean_region(cv.fit(table), table)
    <Axes: xlabel='dose', ylabel='effect'>
    """
    if not hasattr(model, "mean_region"):
        raise CovaryError("A region for the mean needs the model that covary.fit returns.")
    index = locate_once(model.names, model.names if columns is None else columns)
    if len(index) != 2:
        raise CovaryError(f"This figure shows 2 columns, not {len(index)}. Pass columns=[a, b].")
    pair = scatter_of(model, table).pick(index)
    inner = model.mean_region(level=level, columns=pair.gaussian.names)
    share = canvas.percent(level)
    ax, ranges = canvas.axes(ax, (5.4, 4.5)), pair.in_units(pair.ranges().T).T
    outer = _draw_pair(ax, pair, BLUE, level)
    mark = canvas.region(ax, pair.in_units(geometry.outline(inner)), ORANGE, 0.45, zorder=3)
    for i, axis in enumerate([ax.xaxis, ax.yaxis]):
        _set_axis(axis, inner.names[i], ranges[i], pair.logged[i])
    sure = f"the mean, with {share} confidence (n = {inner.n:,.0f})"
    canvas.legend_above(ax, [(outer, f"{share} of rows"), (mark, sure), *_omissions([pair])])
    return ax


def qq(check: Any, *, ax: MaybeAxes = None) -> Axes:
    """The rows' distances against those that a Gaussian would give, from ``model.check(table)``.

    Points above the band mean heavy tails or outliers. A mapping of checks draws groups.
    """
    checks = canvas.labelled([check])
    if not all(hasattr(each, "quantiles") for _, each in checks):
        raise CovaryError("A Q-Q figure needs the result of model.check(table).")
    ax, entries = canvas.axes(ax), []
    for i, (label, each) in enumerate(checks):
        expected, observed, low, high = each.quantiles
        tint = canvas.color(i)
        band = ax.fill_between(expected, low, high, color=tint, alpha=0.14, linewidth=0)
        (points,) = ax.plot(expected, observed, "o", color=tint, markersize=3, markeredgewidth=0)
        entries.append((points, "rows" if label is None else canvas.plain(label)))
    ax.axline((expected[0], expected[0]), slope=1, color=GREY, linewidth=1, zorder=1)
    canvas.legend(ax, [*entries, (band, "95% band of a Gaussian")], loc="upper left")
    ax.set(xlabel="Mahalanobis distance of a Gaussian", ylabel="Mahalanobis distance seen")
    return ax


def _groups(model: Any, table: Any, columns: Any, weights: Any) -> tuple[list[Any], list[Scatter]]:
    labels, models = zip(*canvas.labelled([model]), strict=True)
    if len(models) > MOST_GROUPS:
        raise CovaryError(
            f"There are {len(models)} groups, but one figure can show {MOST_GROUPS}. Draw fewer."
        )
    tables = [table] * len(models)
    if isinstance(model, Mapping) and table is not None:
        if not (isinstance(table, Mapping) and all(label in table for label in labels)):
            raise CovaryError("A mapping of models needs a mapping of tables with the same labels.")
        tables = [table[label] for label in labels]
    groups = [scatter_of(*each, weights=weights) for each in zip(models, tables, strict=True)]
    every = groups[0].gaussian.names
    names = [every[i] for i in locate_once(every, every if columns is None else columns)]
    if not names:
        raise CovaryError("columns= is empty. Name the columns to draw, or leave it out.")
    if len(names) > MOST_COLUMNS:
        message = f"Only the first {MOST_COLUMNS} of {len(names)} columns are drawn."
        warnings.warn(f"{message} Choose with {option('columns')}.", CovaryWarning, 3)
    picked = [g.pick(locate_once(g.gaussian.names, names[:MOST_COLUMNS])) for g in groups]
    if any((each.logged != picked[0].logged).any() for each in picked):
        raise CovaryError("The groups share their axes, so fit each with the same log=.")
    return list(labels), picked


def _draw_pair(ax: Axes, pair: Scatter, tint: str, level: float) -> Any:
    canvas.dots(ax, pair.in_units(pair.rows), tint, size=2.8)
    path = pair.in_units(geometry.outline(pair.gaussian.ellipse(level)))
    return canvas.region(ax, path, tint, fill=0.08, linewidth=1.3)


def _draw_column(ax: Axes, column: Scatter, tint: str) -> None:
    bell, present = geometry.bell(column.gaussian), ~np.isnan(column.rows[:, 0])
    seen = column.rows[present, 0]
    if len(distinct := np.unique(seen)) > 1:
        # Bins of whole steps keep rounded values from making a comb.
        step = max(np.diff(distinct).min(), np.ptp(seen) / 1000)
        width = step * np.ceil(np.ptp(seen) / step / min(np.sqrt(len(seen)) + 2, 30))
        edges = distinct[0] - step / 2 + width * np.arange((np.ptp(seen) + step) // width + 2)
        density = np.histogram(seen, edges, weights=column.weights[present], density=True)[0]
        ax.stairs(density, column.in_units(edges[:, None])[:, 0], fill=True, color=tint, alpha=0.25)
    draw_curve(ax, np.column_stack([column.in_units(bell.x[:, None]), bell.density]), tint)


def _set_axis(axis: Any, name: Any, ends: np.ndarray, logged: bool, named: bool = True) -> None:
    from matplotlib import ticker

    letter = axis.axis_name
    axis.axes.set(**{f"{letter}scale": "log" if logged else "linear", f"{letter}lim": ends})
    if logged:
        axis.set_major_locator(ticker.FixedLocator(geometry.log_ticks(ends, 4).tolist()))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10]))
    if named:
        axis.set_label_text(canvas.plain(name))
    else:
        axis.set_tick_params(label1On=False)
        axis.offsetText.set_visible(False)


def _explain(ax: Axes, labels: list[Any], groups: list[Scatter], level: float) -> None:
    """The legend of ``pairs``, in its empty corner."""
    from matplotlib.patches import Patch

    named = [(Patch(color=canvas.color(i)), canvas.plain(each)) for i, each in enumerate(labels)]
    entries: list[tuple[Any, str]] = [*named] * (labels[0] is not None)
    if not ax.get_visible():
        ax.set_visible(True)
        ax.set_axis_off()
        edge = Patch(fill=False, color=GREY if entries else BLUE)
        entries.append((edge, f"{canvas.percent(level)} ellipse"))
    if entries := entries + _omissions(groups):
        canvas.legend(ax, entries, loc="upper right")


def _omissions(groups: list[Scatter]) -> list[tuple[Any, str]]:
    """Lines of a legend that say what is not drawn."""
    from matplotlib.patches import Patch

    wild = sum(int(group.wild.sum()) for group in groups)
    lines = [f"{MOST_ROWS:,} random rows"] * any(len(g.rows) == MOST_ROWS for g in groups)
    lines += [f"not drawn: {wild} beyond {FURTHEST} sds"] * bool(wild)
    return [(Patch(visible=False), line) for line in lines]
