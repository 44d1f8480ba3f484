"""Facts such as ``Wind=15`` or ``species=Gentoo``, and conditions such as ``60<Temp<=80``."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any

from covary.data.files.spelling import find_name, require_name
from covary.data.schema import Column, Schema
from covary.errors import CovaryError
from covary.names import listing

Values = dict[Hashable, float]
_COMPARISON = re.compile(r"([<>]=?|[≤≥])")


def read_facts(typed: Sequence[str], schema: Schema) -> dict[Hashable, Any]:
    """The number or level of each column that is given. NA says that it is not known."""
    facts: dict[Hashable, Any] = {}
    for fact in typed:
        if (about := _about_category(fact, schema)) is not None:
            name, value = about[0].name, _level(*about)
        else:
            name, value = _about_number(fact, schema.names)
        if value is not None and facts.setdefault(name, value) != value:
            both = " and ".join(spelled(each) for each in (facts[name], value))
            raise CovaryError(f"{name!r} is given as both {both}. Drop one.")
    return facts


def spelled(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def is_condition(typed: str, schema: Schema) -> bool:
    """A level may look like one, as in ``age=<=20``."""
    return bool(_COMPARISON.search(typed)) and _about_category(typed, schema) is None


def _about_category(fact: str, schema: Schema) -> tuple[Column, str] | None:
    """The category that is named before some =, and what follows."""
    for equals in re.finditer("=", fact):
        if (name := find_name(fact[: equals.start()], schema.names)) is not None:
            column = schema.columns[schema.names.index(name)]
            return (column, fact[equals.end() :]) if column.is_category else None
    return None


def _level(column: Column, text: str) -> Any:
    levels = column.levels or ()
    if (code := column.code(text)) is not None:
        return levels[code]
    try:
        return None if _is_unknown(text) else require_name(text, levels, "level")
    except CovaryError as error:
        raise CovaryError(f"Column {column.name!r}: {error}") from None


def _about_number(fact: str, names: Sequence[Hashable]) -> tuple[Hashable, float | None]:
    typed, equals, text = fact.rpartition("=")
    if not (equals and typed.strip()):
        raise CovaryError(
            f"{fact!r} is not a fact. Write NAME=VALUE with no spaces around the =, or a range in "
            "quotes, such as 'NAME>1.5'."
        )
    if _is_unknown(text):
        return require_name(typed, names), None
    hint = "" if find_name(typed, names) else f" The model has no category {typed!r}: try --by."
    value = _number(text, fact, hint)
    if not math.isfinite(value):
        raise CovaryError(f"In {fact!r} the value is infinite. Give a finite number.")
    return require_name(typed, names), value


def _is_unknown(text: str) -> bool:
    return text.strip().lower() in ("na", "nan")


def read_conditions(typed: Sequence[str], schema: Schema) -> tuple[Values, Values]:
    """The lower and the upper bounds that hold if all of the conditions do."""
    lower, upper = dict[Hashable, float](), dict[Hashable, float]()
    for condition in typed:
        parts = _COMPARISON.split(condition)
        if len(parts) not in (3, 5) or len({sign[0] in "<≤" for sign in parts[1::2]}) > 1:
            raise CovaryError(
                f"{condition!r} is not a condition. Write each apart, as 'a>1' or '0<a<=1'."
            )
        ascending = parts if parts[1][0] in "<≤" else parts[::-1]
        terms, signs = ascending[::2], ascending[1::2]
        if len(terms) == 2:
            terms = _open_ended(terms[0], terms[1], name_first=parts[1][0] in "<≤")
        name = require_name(terms[1], schema.names)
        if levels := schema.columns[schema.names.index(name)].levels:
            raise CovaryError(f"{name!r} is a category, with no range. It has {listing(levels)}.")
        low, high = _number(terms[0], condition), _number(terms[2], condition)
        # A whole number may well equal its bound, so < is not <=.
        if signs[0] in "<>" and math.isfinite(low):
            low = math.nextafter(low, math.inf)
        if signs[-1] in "<>" and math.isfinite(high):
            high = math.nextafter(high, -math.inf)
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
