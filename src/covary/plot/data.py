"""A model against its rows."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.data.labelled import locate_once
from covary.distributions.summary import check_level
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
    """Each two columns with the model's contour, and each alone with its density, over the rows.

    Rows are coloured by the first category of up to six levels among ``columns``. Mappings of
    models and of tables, by label, draw groups instead. Log columns get log axes. At most 2,000
    random rows are drawn. The histograms count them by ``weights``, given as to ``fit``.

    >>> import covary as cv
    >>> table = {"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]}
    >>> pairs(cv.fit(table), table).shape
    (2, 2)
    """
    check_level(level, "level")
    labels, groups = _groups(model, table, weights)
    names, color = _drawn_columns(groups, columns)
    places = [locate_once(group.names, names) for group in groups]
    logged, count = groups[0].logged[places[0]], len(names)
    if any((group.logged[own] != logged).any() for group, own in zip(groups, places, strict=True)):
        raise CovaryError("The groups share their axes, so fit each with the same log=.")
    ends = [group.ranges[own].T for group, own in zip(groups, places, strict=True)]
    ranges = groups[0].to_cells(geometry.bounds(np.concatenate(ends), margin=0).T, places[0]).T
    tints = [GREY] if color is not None else list(map(canvas.color, range(len(groups))))
    grid = canvas.panels(ax, count, count, (max(1.6 * count + 0.6, 4.6),) * 2)
    for (row, column), panel in np.ndenumerate(grid):
        if column > row:
            panel.set_visible(False)
            continue
        for group, own, tint in zip(groups, places, tints, strict=True):
            if row == column:
                _draw_column(panel, group, own[row], tint)
            else:
                _draw_pair(panel, group, [own[column], own[row]], tint, level, color)
        _set_axis(panel.xaxis, names[column], ranges[column], logged[column], row == count - 1)
        if row == column:
            panel.set(yticks=[], ylim=(0, None))
            panel.spines["left"].set_visible(False)
        else:
            _set_axis(panel.yaxis, names[row], ranges[row], logged[row], column == 0)
    is_gaussian = all(
        len(g.density(own[:1]).weights) == 1 for g, own in zip(groups, places, strict=True)
    )
    edge = f"{canvas.percent(level)} {'ellipse' if is_gaussian else 'contour'}"
    labels = labels if color is None else list(groups[0].levels[color])
    _explain(grid[0, -1], labels, edge, _omissions(groups, places))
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
    every = model.gaussian.names
    names = [every[i] for i in locate_once(every, every if columns is None else columns)]
    if len(names) != 2:
        raise CovaryError(f"This figure shows 2 columns, not {len(names)}. Pass columns=[a, b].")
    scatter, pair = scatter_of(model, table), locate_once(model.names, names)
    inner, share = model.mean_region(level=level, columns=names), canvas.percent(level)
    ax, ranges = canvas.axes(ax, (5.4, 4.5)), scatter.to_cells(scatter.ranges[pair].T, pair).T
    outer = _draw_pair(ax, scatter, pair, BLUE, level)
    mark = canvas.region(
        ax, scatter.to_cells(geometry.outline(inner), pair), ORANGE, 0.45, zorder=3
    )
    for i, axis in enumerate([ax.xaxis, ax.yaxis]):
        _set_axis(axis, names[i], ranges[i], scatter.logged[pair[i]])
    sure = f"the mean, with {share} confidence (n = {inner.n:,.0f})"
    entries = [(outer, f"{share} of rows"), (mark, sure), *_omissions([scatter], [pair])]
    canvas.legend_above(ax, entries)
    return ax


def qq(check: Any, *, ax: MaybeAxes = None) -> Axes:
    """The rows' distances against those that the model expects, from ``model.check(table)``.

    Under one Gaussian these are Mahalanobis distances. Under mixtures, each is the distance that
    has the row's p-value. Points above the band mean heavy tails or outliers. A mapping of
    checks draws groups.

    >>> import covary as cv
    >>> rows = np.random.default_rng(0).normal(size=(100, 2))
    >>> ax = qq(cv.fit(rows).check(rows))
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
    canvas.legend(ax, [*entries, (band, "95% band of the model")], loc="upper left")
    ax.set(xlabel="Distance that the model expects", ylabel="Distance seen")
    return ax


def _groups(model: Any, table: Any, weights: Any) -> tuple[list[Any], list[Scatter]]:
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
    return list(labels), [
        scatter_of(*each, weights=weights) for each in zip(models, tables, strict=True)
    ]


def _drawn_columns(groups: list[Scatter], columns: Any) -> tuple[list[Any], int | None]:
    """The numeric columns to draw, and the position of the category that colours the rows."""
    first = groups[0]
    if columns is None:
        chosen = [i for i, name in enumerate(first.names) if all(name in g.names for g in groups)]
    else:
        chosen = locate_once(first.names, columns)
    if not (names := [first.names[i] for i in chosen if i not in first.levels]):
        raise CovaryError(
            f"There is no column of numbers to draw. Name one in {option('columns')}."
        )
    if len(names) > MOST_COLUMNS:
        message = f"Only the first {MOST_COLUMNS} of {len(names)} columns are drawn."
        warnings.warn(f"{message} Choose with {option('columns')}.", CovaryWarning, 3)
    colors = [i for i in chosen if i in first.colors and len(groups) == 1 and len(first.rows)]
    return names[:MOST_COLUMNS], next(iter(colors), None)


def _draw_pair(
    ax: Axes, scatter: Scatter, pair: list[int], tint: str, level: float, color: int | None = None
) -> Any:
    points = scatter.to_cells(scatter.jittered(pair), pair)
    codes = np.full(len(points), np.nan) if color is None else scatter.rows[:, color]
    dots = canvas.dots(ax, points[np.isnan(codes)], tint, size=2.8)
    for code in np.unique(codes[~np.isnan(codes)]):
        canvas.dots(ax, points[codes == code], canvas.color(int(code)), size=2.8)
    if any(map(scatter.is_discrete, pair)):
        return dots
    (paths,) = scatter.density(pair).contours([level], size=80)
    marks = [canvas.region(ax, scatter.to_cells(p, pair), tint, 0.08, linewidth=1.3) for p in paths]
    return marks[0]


def _draw_column(ax: Axes, scatter: Scatter, column: int, tint: str) -> None:
    present = ~np.isnan(scatter.rows[:, column])
    seen, is_discrete = scatter.rows[present, column], scatter.is_discrete(column)
    bell = scatter.bars(column) if is_discrete else scatter.density([column]).marginal(0, 161)
    if len(distinct := np.unique(seen)) > 1:
        # Bins of whole steps keep rounded values from making a comb.
        step = max(np.diff(distinct).min(), np.ptp(seen) / 1000)
        width = step * np.ceil(np.ptp(seen) / step / min(np.sqrt(len(seen)) + 2, 30))
        edges = distinct[0] - step / 2 + width * np.arange((np.ptp(seen) + step) // width + 2)
        density = np.histogram(seen, edges, weights=scatter.weights[present], density=True)[0]
        ax.stairs(density, scatter.to_cells(edges, column), fill=True, color=tint, alpha=0.25)
    draw_curve(ax, np.column_stack([scatter.to_cells(bell.x, column), bell.density]), tint)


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


def _explain(ax: Axes, labels: list[Any], edge: str, omissions: list[tuple[Any, str]]) -> None:
    """The legend of ``pairs``, in its empty corner."""
    from matplotlib.patches import Patch

    named = [(Patch(color=canvas.color(i)), canvas.plain(each)) for i, each in enumerate(labels)]
    entries: list[tuple[Any, str]] = [*named] * (labels[0] is not None)
    if not ax.get_visible():
        ax.set_visible(True)
        ax.set_axis_off()
        entries.append((Patch(fill=False, color=GREY if entries else BLUE), edge))
    if entries := entries + omissions:
        canvas.legend(ax, entries, loc="upper right")


def _omissions(groups: list[Scatter], places: list[list[int]]) -> list[tuple[Any, str]]:
    """Lines of a legend that say what is not drawn."""
    from matplotlib.patches import Patch

    wild = sum(int(g.wild[:, own].sum()) for g, own in zip(groups, places, strict=True))
    lines = [f"{MOST_ROWS:,} random rows"] * any(len(g.rows) == MOST_ROWS for g in groups)
    lines += [f"not drawn: {wild} beyond {FURTHEST} sds"] * bool(wild)
    return [(Patch(visible=False), line) for line in lines]
