"""Facts such as ``Wind=15``, and conditions such as ``60<Temp<=80``."""

import math
import re
from collections.abc import Hashable, Sequence

from covary.data.files.spelling import require_name
from covary.errors import CovaryError

Values = dict[Hashable, float]
_COMPARISON = re.compile(r"([<>]=?|[≤≥])")


def read_facts(typed: Sequence[str], names: Sequence[Hashable]) -> Values:
    """The value of each variable that is given. NA, like NaN, says that it is not known."""
    facts: Values = {}
    for fact in typed:
        spelled, equals, text = fact.rpartition("=")
        if not (equals and spelled.strip()) or spelled[-1] in "<>":
            raise CovaryError(
                f"{fact!r} is not a fact. Write NAME=VALUE with no spaces around the =, such as "
                f"{names[0]}=1.5. For a range, see 'covary prob'."
            )
        if text.strip().lower() in ("na", "nan"):
            require_name(spelled, names)
            continue
        value = _number(text, fact, " To fit the rows of each label apart, pass --by COLUMN.")
        name = require_name(spelled, names)
        if not math.isfinite(value):
            raise CovaryError(f"In {fact!r} the value is infinite. Give a finite number.")
        if facts.setdefault(name, value) != value:
            raise CovaryError(f"{name!r} is given as both {facts[name]:g} and {value:g}. Drop one.")
    return facts


def is_condition(typed: str) -> bool:
    return bool(_COMPARISON.search(typed))


def read_conditions(typed: Sequence[str], names: Sequence[Hashable]) -> tuple[Values, Values]:
    """The lower and the upper bounds that hold if all of the conditions do."""
    lower, upper = dict[Hashable, float](), dict[Hashable, float]()
    for condition in typed:
        parts = _COMPARISON.split(condition)
        if len(parts) not in (3, 5) or len({sign[0] in "<≤" for sign in parts[1::2]}) > 1:
            raise CovaryError(
                f"{condition!r} is not a condition. Write each apart, as 'a>1' or '0<a<=1'."
            )
        terms = parts[::2] if parts[1][0] in "<≤" else parts[::-2]  # ascending
        if len(terms) == 2:
            terms = _open_ended(terms[0], terms[1], name_first=parts[1][0] in "<≤")
        name = require_name(terms[1], names)
        low, high = _number(terms[0], condition), _number(terms[2], condition)
        lower[name] = max(low, lower.get(name, -math.inf))
        upper[name] = min(high, upper.get(name, math.inf))
    return lower, upper


def _open_ended(small: str, large: str, name_first: bool) -> list[str]:
    """Three terms for two. If both are numbers, the one that was typed first is the name."""
    numbers = [_as_float(term) is not None for term in (small, large)]
    small_is_name = name_first if numbers[0] == numbers[1] else numbers[1]
    return ["-inf", small, large] if small_is_name else [small, large, "inf"]


def _number(text: str, whole: str, for_words: str = "") -> float:
    if (value := _as_float(text)) is None:
        hint = for_words if text.strip()[:1].isalpha() else ""
        raise CovaryError(
            f"In {whole!r}, {text.strip()!r} is not a number. Write it like 1234.5, with no "
            f"comma or unit.{hint}"
        )
    return value


def _as_float(text: str) -> float | None:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        return None
    return None if math.isnan(value) else value
