"""Estimates along a line: a function with its band, and a track with its ellipses."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.algebra import arrays, conversion
from covary.algebra.backend import to_numpy
from covary.data.labelled import locate_once
from covary.distributions.gaussian import Gaussian
from covary.distributions.summary import Summary
from covary.errors import CovaryError
from covary.plot import canvas, geometry
from covary.plot.canvas import AMBER, BLUE, GREEN, GREY, ORANGE, PINK, SKY, Axes, MaybeAxes

if TYPE_CHECKING:
    from covary.regression.process import GaussianProcess

_MOST_POINTS = 20_000  # of a line or of a sensor's used readings; more would not show
_ELLIPSES = 30
_SENSORS = GREY, GREEN, PINK, AMBER, SKY

Entries = list[tuple[Any, str]]


def process(
    gp: "GaussianProcess",
    x: Any = None,
    *,
    level: float = 0.95,
    draws: int = 0,
    rng: Any = 0,
    ax: MaybeAxes = None,
) -> Axes:
    """A Gaussian process of one input: its mean, its band, its readings and some ``draws``.

    ``x`` is where to draw it, by default across the readings and a little beyond.

    >>> from covary import GaussianProcess
    >>> gp = GaussianProcess(lambda a, b: np.exp(-((a - b.T) ** 2) / 2), noise_sd=0.1)
    >>> process(gp.given([0, 1, 3], [0, 1, -1]), draws=3)
    <Axes: xlabel='x', ylabel='f(x)'>
    """
    seen = None if gp.x is None else to_numpy(gp.x)
    if seen is not None and (seen.shape[1:] != (1,) or np.ndim(to_numpy(gp.y)) != 1):
        raise CovaryError("This figure shows one process of one input. Use predict for others.")
    if x is None:
        if seen is None or not len(seen):
            raise CovaryError("A process with no readings has no range. Pass x= to draw it at.")
        x = geometry.between(geometry.bounds(seen, margin=0.15)[0], 400)
    x = np.sort(to_numpy(conversion.as_floats(x, "x")).ravel())
    prediction = gp.predict(x)
    summary, ax = prediction.summary(level), canvas.axes(ax, canvas.WIDE)
    entries = _draw_band(ax, x, summary, "mean")
    if draws:
        paths = to_numpy(prediction.sample(draws, rng)).T
        entries.append((ax.plot(x, paths, color=BLUE, linewidth=0.6, alpha=0.6)[0], "draws"))
    if seen is not None:
        points = np.column_stack([seen, to_numpy(gp.y)])
        entries.append((canvas.dots(ax, points, canvas.text_color(), size=4), "readings"))
    name = gp._columns[0] if gp._columns and gp._columns[0] != 0 else "x"
    ax.set(xlabel=canvas.plain(name), ylabel=f"f({canvas.plain(name)})")
    canvas.legend_above(ax, entries)
    return ax


def track(
    estimates: Any,
    variables: Any = None,
    *,
    level: float = 0.95,
    magnify: float | None = None,
    ax: MaybeAxes = None,
) -> Axes:
    """The path that a ``Tracker`` or a ``StateSpace`` found, with its ellipses and readings.

    ``variables`` are two states, by default the first two, or one to draw against time. Ellipses
    are magnified enough to be seen unless ``magnify`` says how much, and the legend says so.

    >>> from covary import Tracker
    >>> from covary.tracking import ConstantVelocity, Sensor
    >>> log = {"gps": {"t": [0, 1, 2], "x": [0, 9, 21], "y": [0, 2, 3]}}
    >>> track(Tracker(ConstantVelocity(), gps=Sensor("x", "y", sd=2)).smooth(log))
    <Axes: xlabel='x', ylabel='y'>
    """
    states = getattr(estimates, "states", None)
    if not isinstance(states, Gaussian) or len(states.batch_shape) != 1:
        raise CovaryError("This figure needs what filter or smooth returns, for one series.")
    if magnify is not None and not (isinstance(magnify, int | float) and 0 < magnify < np.inf):
        raise CovaryError(f"magnify is {magnify!r}, but must be a positive number.")
    index = locate_once(states.names, states.names[:2] if variables is None else variables)
    if not 1 <= len(index) <= 2:
        raise CovaryError(f"A track shows 1 or 2 variables, not {len(index)}.")
    names, every = [states.names[i] for i in index], _thinning(states.batch_shape[0])
    timed = hasattr(estimates, "times")  # a Tracker's has times and sensors; a StateSpace's, steps
    times = estimates.times if timed else np.arange(states.batch_shape[0])
    states = states.batch[every][names]
    if not (known := np.isfinite(states.sd).all(axis=-1)).any():
        raise CovaryError("The track is undetermined throughout, so there is nothing to draw.")
    states, label = states.batch[known], "estimate"
    if len(names) == 1:
        summary, ax = states.summary(level), canvas.axes(ax, canvas.WIDE)
        entries = _draw_band(ax, times[every][known], summary, label)
        ax.set(xlabel="t" if timed else "step", ylabel=canvas.plain(names[0]))
    else:
        paths, note = _ellipses(states, level, magnify)
        ax = canvas.axes(ax, (7, 5.6))
        (line,) = ax.plot(*states.mean.T, color=BLUE, linewidth=1.6, zorder=3)
        marks = [canvas.region(ax, path, BLUE, fill=0.1, linewidth=0.7) for path in paths]
        ax.plot(*states.mean[0], "o", color=BLUE, markersize=6, zorder=3)
        entries = [(line, label), (marks[0], note)]
        ax.set(xlabel=canvas.plain(names[0]), ylabel=canvas.plain(names[1]))
        if _is_map(names):
            ax.set_aspect("equal", adjustable="datalim")
    canvas.legend_above(ax, entries + (_draw_readings(ax, estimates, names) if timed else []))
    return ax


def _is_map(names: Iterable[Hashable]) -> bool:
    """Whether these are places, whose two axes need one scale."""
    return set(names) <= {"x", "y", "z", "east", "north"}


def _thinning(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int)


def _draw_band(ax: Axes, x: np.ndarray, summary: Summary, label: str) -> Entries:
    band = ax.fill_between(x, summary.low.ravel(), summary.high.ravel(), color=(BLUE, 0.18), lw=0)
    (line,) = ax.plot(x, summary.estimate.ravel(), color=BLUE, linewidth=1.8)
    ax.margins(x=0.01)
    return [(line, label), (band, f"{canvas.percent(summary.level)} band")]


def _ellipses(states: Gaussian, level: float, magnify: float | None) -> tuple[np.ndarray, str]:
    """Outlines at even distances along the path, so that a stop does not pile them up."""
    spans = np.ptp(states.mean, axis=0)
    spans = arrays.nonzero(np.full(2, spans.max()) if _is_map(states.names) else spans)
    moves = np.hypot(*(np.diff(states.mean, axis=0, prepend=states.mean[:1]) / spans).T)
    travel = np.cumsum(moves)
    steps = np.unique(np.searchsorted(travel, np.linspace(0, travel[-1], _ELLIPSES)))
    ellipses = geometry.drawable(states.batch[steps], batched=True).ellipse(level)
    if magnify is None:
        # As shares of the path: a usual ellipse should show, and a large one fit.
        shares = (ellipses.radius[:, None] * states.sd[steps] / spans).max(axis=1)
        room = max(np.median(shares) / 0.03, np.quantile(shares, 0.9) / 0.12)
        magnify = geometry.round_below(1 / room) if 0 < room < 1 else 1
    note = f"{canvas.percent(level)} ellipse" + f", magnified {magnify:g}×" * (magnify != 1)
    return geometry.outline(ellipses, 60, magnify), note


def _draw_readings(ax: Axes, estimates: Any, names: list[Any]) -> Entries:
    """The readings of these states. A rejected one far outside the picture is put on its edge."""
    entries: Entries = []
    rejected = []
    for sensor, readings in estimates.readings.items():
        if set(names) <= set(readings.names):
            points = readings.values[:, [readings.names.index(name) for name in names]]
            points = points if len(names) == 2 else np.column_stack([readings.times, points])
            used = points[readings.verdicts == "used"]
            tint = _SENSORS[len(entries) % len(_SENSORS)]
            mark = canvas.dots(ax, used[_thinning(len(used))], tint)
            entries.append((mark, canvas.plain(sensor)))
            rejected += list(points[readings.rejected])
    if rejected:
        low, high = geometry.bounds(ax.dataLim.get_points(), margin=0.25).T
        shown = np.clip(rejected, low, high)
        far = (shown != rejected).any(axis=1)
        for chosen, marker, label in (~far, "x", "rejected"), (far, "D", "rejected, further out"):
            if chosen.any():
                style: dict[str, Any] = {"markersize": 5.5, "mew": 1.4, "mfc": "none", "zorder": 4}
                (mark,) = ax.plot(*shown[chosen].T, marker, color=ORANGE, **style)
                entries.append((mark, f"{label} ({chosen.sum()})"))
    return entries
