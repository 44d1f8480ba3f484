"""``covary prob``."""

import math
from typing import Annotated

from typer import Argument

from covary.cli.given import predicting, read_question
from covary.cli.options import By, Fitting, Json, ReadingOptions, Source, share
from covary.cli.printing import say, show_json
from covary.cli.study import open_study
from covary.errors import CovaryError


def prob(
    source: Source,
    conditions: Annotated[
        list[str],
        Argument(metavar="CONDITION", help="Such as 'a>1' or '0<a<=1', in quotes; or NAME=VALUE."),
    ],
    fitting: Fitting,
    reading: ReadingOptions,
    rtol: Annotated[float, share("--rtol", "SHARE", "The relative error to reach.", 1e-3)] = 1e-3,
    by: By = None,
    as_json: Json = False,
) -> None:
    """The probability that a new row meets all of the conditions.

    It includes the error of the fit. The +/- that it may have is that of the integration.

    \b
    Examples:
      covary prob examples/penguins.csv 'body_mass_g>5000'
      covary prob examples/penguins.csv '40<bill_length_mm<45' 'bill_depth_mm>18'
      covary prob examples/penguins.csv 'body_mass_g>5000' flipper_length_mm=210
    """
    with open_study(source, fitting, reading, by) as study:
        known, events, lower, upper = read_question(conditions, study)
    if not events:
        raise CovaryError(
            "There is no condition. Put each in quotes, such as 'Ozone>100': otherwise the shell "
            "takes > as an order to write a file. For the probability of a level, see covary given."
        )
    facts, answers = [text.strip() for text in conditions if text.strip() not in events], []
    for group in study.labelled:
        with predicting(study, group, known) as prediction:
            answers.append((group, prediction[list(lower)].prob(lower, upper, rtol=rtol)))
        study.note(group, prediction.notes)
    if as_json:
        return show_json(
            {**study.key(group), "value": p.value, "log": p.log, "error": p.error}
            for group, p in answers
        )
    for group, p in answers:
        given = ", ".join(filter(None, [study.title(group), *facts]))
        event = ", ".join(events) + (f" | {given}" if given else "")
        say(f"P({event}) = {_text(float(p.log), float(p.relative_error))}")
    return None


def _text(log: float, relative_error: float) -> str:
    """Four digits, even of a probability that is too small for a float."""
    if not math.isfinite(log):
        return "0"
    if log < -700:
        power, rest = divmod(log / math.log(10), 1)
        return f"{10**rest:.3f}e{power:.0f}" if log > -1e9 else f"exp({log:.4g})"
    value = math.exp(log)
    if 0 < -log < 5e-5:
        return f"1 - {-math.expm1(log):.2g}"
    return f"{value:.4g}" + (f" +/- {value * relative_error:.1g}" if relative_error > 1e-4 else "")
