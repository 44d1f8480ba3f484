"""The refusal of a cell that spoils a column of numbers: where it is, and what settles it."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from covary.data.libraries.base import OpenColumn
from covary.data.notation import AMBIGUOUS, DASHES, NUMBER, OTHER_MARK, find_notations
from covary.data.profile import Profile
from covary.errors import CovaryError, option


@dataclass(frozen=True)
class Places:
    """How messages point to a table's rows."""

    name: str = "The table"
    unit: str = "row"
    first: int | None = None  # the line of the first row, if lines can be skipped
    hint: str = ""  # for a table in which no numbers are found

    def __call__(self, place: int, /) -> str:
        return f"{self.name}, {self.unit} {place}"


def passing(name: str, value: object = None, python: str = "read it into a frame first") -> str:
    """The advice to pass an option that only the command line has, or what to do in Python."""
    spelled = option(name, value, python=python)
    return spelled if spelled == python else f"pass {spelled}"


def as_numbers(name: Hashable, cells: OpenColumn) -> np.ndarray:
    """A column of any type, in which every cell must be a number or missing."""
    profile = Profile(name, None, cells.storage, find_notations({name: cells})[name])
    parsed = profile.add(cells)
    refuse_odd_cells([profile], False, None, Places())
    assert parsed is not None
    return parsed.values


def refuse_odd_cells(
    profiles: Sequence[Profile], limits: bool, weights: Hashable | None, places: Places
) -> None:
    """Refuse the first cell that is no number, or that is a limit where none can be used."""
    if spoilt := [profile for profile in profiles if profile.odd.count]:
        first = min(spoilt, key=lambda profile: profile.odd.place)
        together = sum(profile.odd.place == first.odd.place for profile in spoilt) > 1
        raise CovaryError(f"{places(first.odd.place)}: {_explain(first, together, places)}.")
    for profile in profiles:
        if profile.limits.count and (not limits or profile.name == weights):
            raise CovaryError(
                f"{places(profile.limits.place)}: column {profile.name!r} has limits, such as "
                f"{profile.limits.cell!r}, where numbers are needed. A fit with "
                f"{option('family', 'auto')} uses them. To call them missing would bias the result."
            )


def _explain(profile: Profile, together: bool, places: Places) -> str:
    name, odd, notation = profile.name, profile.odd, profile.notation
    if profile.storage == "time":
        return f"column {name!r} holds times, not numbers. Convert it to seconds or days first"
    cell = str(odd.cell).strip()
    shown = cell if len(cell) <= 60 else cell[:57] + "..."
    more = f", and {odd.count - 1:,} more are not numbers" if odd.count > 1 else ""
    way_out = f"Correct it, or {passing('missing', shown, 'make it missing')}"
    if not profile.mostly_numbers:
        return (
            f"column {name!r} must hold numbers, but this cell is {shown!r}{more}. {way_out}, or "
            "choose another column"
        )
    doubtful = re.search(rf"\d[{OTHER_MARK[notation.decimal]} ]\d", shown) and not notation.grouped
    if cell in DASHES:
        more = ", which among sums of money may mean zero"
        way_out = way_out.replace("Correct it", "Write 0")
    elif doubtful and re.fullmatch(rf"\D*{NUMBER}\D*", shown):
        more = ", which can be read in two ways" if AMBIGUOUS.fullmatch(shown) else ""
        way_out = (
            f"If a thousand and a half is 1,000.5, {passing('decimal', '.', 'drop the commas')}; "
            f"if 1.000,5, {passing('decimal', ',', 'convert the column to numbers')}"
        )
    elif notation.suffix and re.fullmatch(rf"[-+−]?{NUMBER}", shown):
        more, way_out = f", where others are in {notation.unit!r}", "Write them all in one unit"
    elif odd.count > 1:
        way_out += f", or leave the column out with {option('ignore', name, python='columns=')}"
    elif places.first is not None and (together or odd.place == places.first):
        way_out += f". If the line holds units or remarks, {passing('skip_line', odd.place)}"
        if odd.place == places.first:
            way_out += f"; if the names, {passing('header_line', odd.place)}"
    return f"column {name!r} holds numbers, but this cell is {shown!r}{more}. {way_out}"
