"""``covary given``."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import numpy as np
from typer import Argument

from covary.cli.facts import Values, read_facts
from covary.cli.inputs import Study, open_study
from covary.cli.options import By, Fitting, Json, Level, ReadingOptions, Source
from covary.cli.printing import count, say, show, show_json
from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.models.answers.prediction import Prediction
    from covary.models.groups import Group


def given(
    source: Source,
    fitting: Fitting,
    reading: ReadingOptions,
    facts: Annotated[
        list[str] | None, Argument(metavar="NAME=VALUE", help="What you know.")
    ] = None,
    level: Level = 0.95,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Predict the other columns from what you know.

    Each interval is for one new row, and includes the error of the fit.

    \b
    Examples:
      covary given examples/penguins.csv flipper_length_mm=210
      covary given examples/penguins.csv flipper_length_mm=210 --by species
      covary given air.csv Wind=15 Temp=60 --log Ozone --level 0.9 --json
    """
    with open_study(source, fitting, reading, by) as study:
        known = read_facts(facts or [], study.names)
    if len(known) == len(study.names):
        raise CovaryError("Every column is given, so none is left to predict. Leave one out.")
    summaries = []
    for group in study.labelled:
        with predicting(study, group, known) as prediction:
            summaries.append((group, prediction.summary(level)))
    if as_json:
        show_json({**study.key(group), **row} for group, summary in summaries for row in summary)
    for i, (group, summary) in enumerate(summaries):
        if not as_json:
            if i:
                say()
            show(summary.cells(len(summary)), _heading(study, group, known))
        study.note(group, summary.notes)


@contextmanager
def predicting(study: Study, group: "Group", known: Values) -> Iterator["Prediction"]:
    """The group's prediction, with a note if the facts are unlike any row."""
    from covary.models.groups import naming

    with naming(study.by, group.label), np.errstate(over="raise"):
        try:
            yield (prediction := group.model.given(known))
        except FloatingPointError:
            raise CovaryError("A value is too far out to compute with. Check it.") from None
    surprise = float(getattr(prediction.gaussian, "surprise", 0))
    if surprise > len(known) ** 0.5 + 3.5:  # about one row in 100,000 is so far out, or fewer
        far = f"What is given lies {surprise:.3g} sd from the mean, so this is an extrapolation."
        study.note(group, [f"{far} Check the units."])


def _heading(study: Study, group: "Group", known: Values) -> str:
    facts = [study.title(group), *(f"{name} = {value:.12g}" for name, value in known.items())]
    rows = f"from {count(group.model.n, 'row')}"
    return f"Given {', '.join(filter(None, facts)) or 'nothing'} ({rows})"
