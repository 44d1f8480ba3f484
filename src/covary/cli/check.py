"""``covary check``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from covary.cli.inputs import protect
from covary.cli.options import By, Fitting, Json, ReadingOptions, Saved, Table
from covary.cli.plot import prepare
from covary.cli.printing import count, say, show, show_json
from covary.cli.study import open_study
from covary.models.groups import naming


def check(
    table: Table,
    fitting: Fitting,
    reading: ReadingOptions,
    figure: Annotated[
        Path | None,
        Option("--plot", "-o", metavar="FIGURE", help="Draw the Q-Q figure: .png, .svg or .pdf."),
    ] = None,
    saved: Saved = None,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Say how well the model fills a table, and what to do if badly.

    Reports each column's held-out error beside that of its mean or commonest level, how often its
    intervals hold, its skew and tails, and a test of normality.

    \b
    Examples:
      covary check examples/penguins.csv
      covary check examples/penguins.csv --by species --plot qq.png
    """
    protect(figure, table, saved)
    if figure is not None:
        prepare(figure)
    reports = []
    with open_study(table, fitting, reading, by, saved, needs_rows=True) as study:
        for group in study.labelled:
            with naming(study.by, group.label):
                reports.append((group, group.model.check(group.rows)))
    if figure is not None:
        from covary import plot

        checks = {study.title(group): report for group, report in reports}
        plot.save(plot.qq(checks if study.by else reports[0][1]), figure)
    if as_json:
        whole = ("p_value", "suitable", "advice")
        show_json(
            {**study.key(group), **record, **{key: getattr(report, key) for key in whole}}
            for group, report in reports
            for record in report.records()
        )
    for i, (group, report) in enumerate(reports):
        if not as_json:
            if i:
                say()
            show(report.cells(), study.heading(group, count(report.n, "row")))
            for line in ("", *report.findings, *report.advice):
                say(line)
        study.note(group, report.notes)
