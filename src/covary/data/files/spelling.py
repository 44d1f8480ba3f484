"""Names as people type them: in any letter case, and with spaces for underscores."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import TypeVar

from covary.errors import CovaryError
from covary.names import listing, unknown

Name = TypeVar("Name", bound=Hashable)


def find_name(typed: str, names: Sequence[Name]) -> Name | None:
    """The one of ``names`` that was meant. An exact match comes before a loose one."""
    for form in (str, _loose):
        wanted = form(typed)
        matches = [name for name in names if form(str(name)) == wanted]
        if len(matches) > 1:
            raise CovaryError(f"{typed!r} could be any of {listing(matches)}. Type it exactly.")
        if matches:
            return matches[0]
    return None


def require_name(typed: str, names: Sequence[Name], noun: str = "variable") -> Name:
    """As ``find_name``, but a name that is not there is refused, suggesting the nearest."""
    if (name := find_name(typed, names)) is None:
        raise unknown(typed, names, noun)
    return name


def natural_order(name: object) -> str:
    """A key that sorts part.2 before part.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def _loose(name: str) -> str:
    return re.sub(
        r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold()
    ).removeprefix("#_")
