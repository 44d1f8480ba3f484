"""``covary prob``."""

import math
from typing import Annotated

from typer import Argument

from covary.cli.facts import is_condition, read_conditions, read_facts
from covary.cli.given import predicting
from covary.cli.inputs import open_study
from covary.cli.options import By, Fitting, Json, ReadingOptions, Source, share
from covary.cli.printing import say, show_json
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

    It is the fitted Gaussian's, and its error is that of the integration alone.

    \b
    Examples:
      covary prob examples/penguins.csv 'body_mass_g>5000'
      covary prob examples/penguins.csv '40<bill_length_mm<45' 'bill_depth_mm>18'
      covary prob examples/penguins.csv 'body_mass_g>5000' flipper_length_mm=210
    """
    events = [text.strip() for text in conditions if is_condition(text)]
    facts = [text.strip() for text in conditions if not is_condition(text)]
    if not events:
        raise CovaryError(
            "There is no condition. Put each in quotes, such as 'Ozone>100': otherwise the shell "
            "takes > as an order to write a file."
        )
    with open_study(source, fitting, reading, by) as study:
        known, (lower, upper) = read_facts(facts, study.names), read_conditions(events, study.names)
    if both := [name for name in lower if name in known]:
        raise CovaryError(f"{both[0]!r} has both a value and a condition. Drop one.")
    answers = []
    for group in study.labelled:
        with predicting(study, group, known) as prediction:
            distribution = prediction[list(lower)].distribution
            answers.append((group, distribution.prob(lower=lower, upper=upper, rtol=rtol)))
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
