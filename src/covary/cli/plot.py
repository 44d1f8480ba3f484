"""``covary plot``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from covary.cli.options import By, Fitting, Level, ReadingOptions, Source


def plot(
    source: Source,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FIGURE", help="Write a .png, .svg or .pdf.")
    ],
    fitting: Fitting,
    reading: ReadingOptions,
    by: By = None,
    level: Level = 0.95,
) -> None:
    """Draw the model over its data, two columns at a time.

    Each pair of columns gets its rows and the model's ellipse, and each column its histogram and
    the model's density. A saved model is drawn without rows.

    \b
    Examples:
      covary plot examples/penguins.csv -o pairs.png
      covary plot examples/penguins.csv --by species --ignore year -o species.svg
    """
    from covary import plot as figures
    from covary.cli import inputs
    from covary.distributions.summary import check_level
    from covary.files.origin import Origin
    from covary.files.spelling import require_name

    check_level(level, "--level")
    inputs.protect(output, source)
    prepare(output)
    # Of a saved model, --columns chooses what to draw.
    saved, columns = source != "-" and Origin(source).holds_json, None
    options = replace(fitting, columns=None) if saved else fitting
    with inputs.open_study(source, options, reading, by) as study:
        if saved and fitting.columns:
            typed = inputs.listed(fitting.columns, study.names)
            columns = [require_name(name, study.names, "column") for name in typed]
        groups = {study.title(group) or None: group for group in study.labelled}
        models = {label: group.model for label, group in groups.items()}
        rows = None if saved else {label: group.rows for label, group in groups.items()}
        figures.save(figures.pairs(models, rows, columns, level=level), output)


def prepare(figure: Path) -> None:
    """Refuse a name that no figure can have, before any work, and draw without a window."""
    from covary.plot.saving import check_suffix

    check_suffix(figure)
    import matplotlib

    matplotlib.use("agg")
