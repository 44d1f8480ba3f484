"""A joint table as a heat map."""

import numpy as np

from covary.distributions.joint_table import JointTable
from covary.errors import CovaryError
from covary.plot import canvas
from covary.plot.canvas import Axes, MaybeAxes

_NUMBERED, _NAMED = 12, 30  # the most outcomes for which cells show numbers, and ticks name each


def heatmap(table: JointTable, *, ax: MaybeAxes = None) -> Axes:
    """The cells of a table of two variables, with the marginals along the edges.

    >>> heatmap(JointTable([[0.4, 0.1], [0.2, 0.3]], {"sky": ["clear", "grey"], "coat": [0, 1]}))
    <Axes: xlabel='coat', ylabel='sky'>
    """
    if not isinstance(table, JointTable) or len(table.names) != 2:
        raise CovaryError("A heat map needs a JointTable of two variables: select t[[a, b]].")
    ax, cells = canvas.axes(ax, (5.2, 4.3)), table.probabilities
    image = ax.imshow(cells, cmap=canvas.blues(), vmin=0, aspect="auto")
    for axis, (name, outcomes) in zip((ax.yaxis, ax.xaxis), table.outcomes.items(), strict=True):
        shown = range(0, len(outcomes), -(-len(outcomes) // _NAMED))
        axis.set_ticks(shown, [canvas.plain(outcomes[i]) for i in shown])
        axis.set_label_text(canvas.plain(name))
    crowded = sum(len(label.get_text()) + 2 for label in ax.get_xticklabels()) > 50
    ax.tick_params(length=0)
    ax.tick_params("x", labelrotation=90 * crowded)
    ax.spines[:].set_visible(False)
    if max(cells.shape) > _NUMBERED:
        ax.figure.colorbar(image, ax=ax, label="probability")
    else:
        _write_numbers(ax, table)
    return ax


def _write_numbers(ax: Axes, table: JointTable) -> None:
    cells, size = table.probabilities, "medium" if max(table.probabilities.shape) < 7 else "x-small"
    digits = 2 if cells.max() >= 0.1 else 3
    for (row, column), p in np.ndenumerate(cells):
        tint = "white" if p > cells.max() / 2 else "#10202E"
        ax.text(column, row, f"{p:.{digits}f}", ha="center", va="center", color=tint, fontsize=size)
    edges = ax.secondary_yaxis("right"), ax.secondary_xaxis("top")
    for edge, name in zip(edges, table.names, strict=True):
        marginal = table[name].probabilities
        edge.set_ticks(range(len(marginal)), [f"{p:.{digits}f}" for p in marginal])
        edge.tick_params(length=0, labelsize=size, labelcolor=canvas.ORANGE)
        edge.spines[:].set_visible(False)
    edges[1].set_xlabel("marginal", color=canvas.ORANGE, fontsize="small")
    edges[0].set_ylabel("marginal", color=canvas.ORANGE, fontsize="small")
