"""Figures. Each function draws on ``ax=``, or on a new figure, and returns what it drew on.

``geometry`` turns Gaussians into points, which the explorer draws too. matplotlib is imported
by the first figure.
"""

from covary.plot.animation import animate_cut, animate_slices
from covary.plot.data import mean_region, pairs, qq
from covary.plot.discrete import heatmap
from covary.plot.line import change_of_variables, curves
from covary.plot.plane import contours, ellipse, product, samples
from covary.plot.saving import save
from covary.plot.series import process, track
from covary.plot.sides import marginals, slices
from covary.plot.solid import cut, surface, surface_and_contours
from covary.plot.timeline import filled

__all__ = [
    "animate_cut",
    "animate_slices",
    "change_of_variables",
    "contours",
    "curves",
    "cut",
    "ellipse",
    "filled",
    "heatmap",
    "marginals",
    "mean_region",
    "pairs",
    "process",
    "product",
    "qq",
    "samples",
    "save",
    "slices",
    "surface",
    "surface_and_contours",
    "track",
]
