"""Figures as files."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from covary.data.files.atomic import whole_file
from covary.errors import CovaryError

STILL, MOVING = (".png", ".svg", ".pdf"), (".gif",)


def save(drawn: Any, path: str | os.PathLike[str], *, dpi: float = 150) -> None:
    """Write what a figure's function returned, whole or not at all.

    A figure becomes a .png, .svg or .pdf, and an animation a .gif.

    >>> from covary import Gaussian, plot
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(plot.curves(Gaussian(0, sd=1)), Path(folder, "bell.svg"))
    """
    from matplotlib.animation import Animation

    if isinstance(drawn, Animation):
        check_suffix(path, MOVING)
        with whole_file(path) as stream, tempfile.TemporaryDirectory() as folder:
            drawn.save(draft := Path(folder, "frames.gif"), writer="pillow", dpi=dpi)
            stream.write(draft.read_bytes())
    else:
        suffix, figure = check_suffix(path), np.ravel(drawn)[0].figure.figure
        with whole_file(path) as stream:
            figure.savefig(stream, format=suffix[1:], dpi=dpi)


def check_suffix(path: str | os.PathLike[str], allowed: tuple[str, ...] = STILL) -> str:
    """The ending of a figure's name, which decides its format."""
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise CovaryError(f"Cannot write {path}: the name must end in {' or '.join(allowed)}.")
    return suffix
