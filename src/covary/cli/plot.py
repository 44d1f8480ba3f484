"""``covary plot``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from covary.cli.inputs import listed, protect
from covary.cli.options import By, Fitting, Level, ReadingOptions, Source
from covary.data.files.origin import Origin
from covary.data.files.spelling import require_name


def plot(
    source: Source,
    output: Annotated[
        Path, Option("-o", "--output", metavar="FIGURE", help="Write a .png, .svg or .pdf.")
    ],
    fitting: Fitting,
    reading: ReadingOptions,
    by: By = None,
    level: Level = 0.95,
) -> None:
    """Draw the model over its data, two columns at a time.

    Each pair of columns gets its rows and the model's contour, and each column its histogram and
    the model's density. The first category colours the rows. A saved model is drawn without rows.

    \b
    Examples:
      covary plot examples/penguins.csv -o pairs.png
      covary plot examples/penguins.csv --by species --ignore year -o species.svg
    """
    from covary import plot as figures
    from covary.cli.study import open_study

    protect(output, source)
    prepare(output)
    origin = Origin(source)
    # Of a saved model, --columns chooses what to draw.
    typed = fitting.columns if origin.holds_json else None
    with open_study(
        origin, replace(fitting, columns=None) if typed else fitting, reading, by
    ) as study:
        columns = [require_name(name, study.names, "column") for name in listed(typed, study.names)]
        groups = {study.title(group) or None: group for group in study.labelled}
        models = {label: group.model for label, group in groups.items()}
        rows = study.stream and {label: group.rows for label, group in groups.items()}
        figures.save(figures.pairs(models, rows, columns or None, level=level), output)


def prepare(figure: Path) -> None:
    """Refuse a name that no figure can have, before any work, and draw without a window."""
    from covary.plot.saving import check_suffix

    check_suffix(figure)
    import matplotlib

    matplotlib.use("agg")
