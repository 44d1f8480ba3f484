"""``covary given``."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np
from typer import Argument

from covary.cli.facts import Values, is_condition, read_conditions, read_facts, spelled
from covary.cli.options import By, Fitting, Json, Level, ReadingOptions, Source
from covary.cli.printing import count, say, show, show_json
from covary.cli.study import Study, open_study
from covary.errors import CovaryError, CovaryWarning
from covary.models.answers.prediction import Prediction
from covary.models.groups import Group, naming


def given(
    source: Source,
    fitting: Fitting,
    reading: ReadingOptions,
    facts: Annotated[
        list[str] | None,
        Argument(metavar="FACT", help="NAME=NUMBER, NAME=LEVEL, or a range in quotes: 'a<3'."),
    ] = None,
    level: Level = 0.95,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Predict the other columns from what you know.

    Each interval is for one new row, and includes the error of the fit. A category gets the
    probability of each level.

    \b
    Examples:
      covary given examples/penguins.csv flipper_length_mm=210
      covary given examples/penguins.csv 'body_mass_g>5000' species=Gentoo
      covary given air.csv Wind=15 Temp=60 --log Ozone --level 0.9 --json
    """
    with open_study(source, fitting, reading, by) as study:
        known, conditions, lower, upper = read_question(facts or [], study)
    if len(known) == len(study.names):
        raise CovaryError("Every column is given, so none is left to predict. Leave one out.")
    stated = [*(f"{name} = {spelled(value)}" for name, value in known.items()), *conditions]
    if conditions:
        from covary.distributions.composite.ranges import between

        known |= {name: between(lower[name], upper[name]) for name in lower}
    answers = []
    for group in study.labelled:
        with predicting(study, group, known) as prediction:
            answers.append((group, prediction, prediction.summary(level)))
    if as_json:
        show_json(
            {**study.key(group), **record}
            for group, prediction, summary in answers
            for record in (*summary, *_level_records(prediction))
        )
    for i, (group, prediction, summary) in enumerate(answers):
        if not as_json:
            if i:
                say()
            told = ", ".join(filter(None, [study.title(group), *stated])) or "nothing"
            say(f"Given {told} (from {count(group.model.n, 'row')})")
            first, *others = (
                t for t in (summary.cells(len(summary)), prediction.level_cells()) if t[1:]
            )
            show(first)
            for cells in others:
                say()
                show(cells)
        study.note(group, summary.notes)


def read_question(
    typed: Sequence[str], study: Study
) -> tuple[dict[Hashable, Any], list[str], Values, Values]:
    """The facts; and the conditions, as they were typed and as lower and upper bounds."""
    schema = study.schema
    conditions = [text.strip() for text in typed if is_condition(text, schema)]
    known = read_facts([text for text in typed if not is_condition(text, schema)], schema)
    lower, upper = read_conditions(conditions, schema)
    if both := [name for name in lower if name in known]:
        raise CovaryError(f"{both[0]!r} has both a value and a condition. Drop one.")
    if empty := [name for name in lower if lower[name] > upper[name]]:
        raise CovaryError(f"No value of {empty[0]!r} meets its conditions. Check their order.")
    return known, conditions, lower, upper


@contextmanager
def predicting(study: Study, group: Group, known: dict[Hashable, Any]) -> Iterator[Prediction]:
    """The group's prediction. Its ``notes`` are for the caller to give."""
    quiet = warnings.catch_warnings(action="ignore", category=CovaryWarning)
    with naming(study.by, group.label), np.errstate(over="raise"), quiet:
        try:
            yield group.model.given(known)
        except FloatingPointError:
            raise CovaryError("A value is too far out to compute with. Check it.") from None


def _level_records(prediction: Prediction) -> Iterator[dict[str, Any]]:
    """They have a number's fields too, with the likeliest level as the estimate."""
    for name in prediction.categories:
        shares = prediction[name].probabilities
        estimate, spread = max(shares, key=shares.__getitem__), dict.fromkeys(["sd", "low", "high"])
        yield {"variable": name, "estimate": estimate, **spread, "probabilities": shares}
