"""Which columns of a table take part, and whether as numbers or as categories."""

import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from covary.data.decoder import Decoder
from covary.data.identifiers import (
    are_codes,
    counts_rows,
    has_identifier_name,
    is_identifier,
    names_few_groups,
)
from covary.data.levels import as_category, count_levels, is_hole, is_range, spelling_notes
from covary.data.libraries.base import NUMERIC
from covary.data.profile import FEW_LEVELS, MOST_LEVELS, Profile
from covary.data.refusals import Places, refuse_odd_cells
from covary.data.request import Request
from covary.data.schema import Column, Schema, as_label
from covary.data.times import is_date
from covary.errors import CovaryError, CovaryWarning, option
from covary.names import Names, listing

MOST_COLUMNS = 50_000
USUAL_LEVELS = 100  # text with more is skipped, unless it is asked for
_IDENTIFIES = "as a row counter or identifier"


class Choice(NamedTuple):
    """The columns that take part, and a decoder for each that was profiled."""

    schema: Schema
    decoders: dict[Hashable, Decoder]


def choose(
    labels: Names, profiles: Mapping[Hashable, Profile], request: Request, places: Places
) -> Choice:
    """A column that has no profile is taken as numbers."""
    known, columns = request.known_by_name, dict[Hashable, Column]()
    skipped, notes = dict[str, list[Hashable]](), list[str]()
    for name in request.candidates(labels):
        if (profile := profiles.get(name)) is None:
            found: Column | str = Column(name)
        elif name in known:
            found = _as_known(profile, known[name])
        else:
            found = _judge(profile, request, notes)
        if isinstance(found, Column):
            columns[name] = found
        elif found:
            skipped.setdefault(found, []).append(name)
    profiled = [(profiles[name], columns[name]) for name in columns if name in profiles]
    numeric = [profile for profile, column in profiled if not column.is_category]
    refuse_odd_cells(numeric, request.categories, request.weights, places)
    notes += [f"Read column {c.name!r} as numbers in {c.unit!r}." for _, c in profiled if c.unit]
    notes += [note for p, c in profiled if c.is_category for note in spelling_notes(p, c)]
    notes += [f"Skipped {reason}: {listing(names)}." for reason, names in skipped.items()]
    if request.weights is not None and request.weights not in (request.columns or ()):
        del columns[request.weights]
    counting = [p.name for p in numeric if p.name in columns and counts_rows(p)]
    if counting and request.columns is None:
        notes.append(
            f"Kept {listing(counting)}, though it counts the rows. If it is not a measurement, "
            f"choose the others with {option('columns')}."
        )
    if request.known is None:
        check_width([name for name in columns if name != request.by], [*notes, places.hint])
    decoders = {column.name: Decoder.of(profile, column) for profile, column in profiled}
    return Choice(Schema(tuple(columns.values()), tuple(notes), request.categories), decoders)


def check_width(names: Names, notes: Iterable[str] = ()) -> None:
    """Refuse too few columns or too many, before anything of their number squared is allocated."""
    if not names:
        raise CovaryError(" ".join(["The table has no columns of numbers to fit.", *notes]).strip())
    if len(names) > MOST_COLUMNS:
        raise CovaryError(
            f"The table has {len(names):,} columns of numbers, but at most {MOST_COLUMNS:,} can be "
            f"fitted. Choose some with {option('columns')}. If these are rows, transpose the table."
        )


def _as_known(profile: Profile, column: Column) -> Column:
    name, unit = profile.name, profile.notation.unit
    if column.is_category:
        cells = (cell for cell in profile.labels or () if not is_hole(cell, profile.notation))
        if new := [cell for cell in cells if column.code(cell) is None]:
            message = (
                f"Column {name!r} has {listing(new, 5)}, which the fitted table did not. Such "
                "cells are left as they are, and tell nothing about the rest of their row."
            )
            warnings.warn(message, CovaryWarning, stacklevel=7)
        if profile.labels is None:
            raise _too_many_levels(name)
        return replace(column, name=name)
    if unit and column.unit and unit != column.unit:
        raise CovaryError(
            f"Column {name!r} is in {unit!r}, but was fitted in {column.unit!r}. Convert it."
        )
    return replace(column, name=name, unit=unit)


def _judge(profile: Profile, request: Request, notes: list[str]) -> Column | str:
    """The column as it takes part, or else why it is skipped."""
    name, storage = profile.name, profile.storage
    numbers, kind = Column(name, unit=profile.notation.unit), request.kinds.get(name)
    if name == request.by:
        return replace(_category(profile), ordered=False)
    if kind == "category" and request.categories:
        return _category(profile)
    asked = kind is not None or request.columns is not None
    if name == request.weights or kind in ("number", "whole"):
        return numbers
    if kind == "category":
        return "as categories"
    if asked and (storage in NUMERIC or not request.categories):
        return numbers
    if storage in ("time", "nested"):
        return numbers if asked else "as dates or times" if storage == "time" else "as text"
    if (
        not asked
        and is_identifier(profile)
        and not (request.categories and names_few_groups(profile))
    ):
        zip_codes = request.categories and profile.notation.identifier and _repeats(profile)
        return _category(profile) if zip_codes else _IDENTIFIES
    is_text = storage == "text" and not profile.mostly_numbers
    if is_text and not profile.odd.count + profile.limits.count:
        is_padding = profile.header is not None and not profile.header.strip()
        return "" if is_padding else numbers  # it is empty, as after a separator that ends a line
    if storage in NUMERIC or (storage == "text" and not is_text):
        if not _are_labels(profile, request.categories):
            return _IDENTIFIES if are_codes(profile) and not asked else numbers
        if profile.numbers and request.categories:
            notes.append(f"Read column {name!r} as categories, since it has {profile.odd.cell!r}.")
    if asked or (request.categories and not _is_date(profile) and _repeats(profile)):
        return _category(profile, kind == "ordered")
    if _is_date(profile):
        return "as dates or times"
    if storage == "boolean" or as_label(profile.odd.cell) in ("true", "false"):
        return "as true or false"
    return "as identifiers or free text" if request.categories else "as text"


def _category(profile: Profile, ordered: bool = False) -> Column:
    if profile.storage == "nested":
        raise CovaryError(f"Column {profile.name!r} holds lists or records, and not labels.")
    if profile.labels is None:
        raise _too_many_levels(profile.name)
    return as_category(profile, ordered)


def _too_many_levels(name: Hashable) -> CovaryError:
    return CovaryError(
        f"Column {name!r} has over {MOST_LEVELS:,} labels, the limit for a category. "
        "Choose a column of fewer."
    )


def _repeats(profile: Profile) -> bool:
    """Whether it has few enough labels, each of two rows on average, to be a category."""
    if profile.labels is None or has_identifier_name(profile.header):
        return False
    levels = count_levels(profile)
    if not levels or (2 * levels.total() < profile.count and _are_remarks(levels)):
        return False
    return len(levels) <= min(max(levels.total() / 2, 2), USUAL_LEVELS)


def _are_remarks(levels: Counter[Any]) -> bool:
    """Whether a mostly empty column holds a tick or sentences, so that its blanks are no holes."""
    [(commonest, count)] = levels.most_common(1)
    return len(levels) == 1 or count == 1 or len(str(commonest).split()) > 5


def _are_labels(profile: Profile, beside_numbers: bool) -> bool:
    """Whether what would spoil a column of numbers are labels: 1, 2, 3+, or 1 Low, 2 High."""
    if not profile.odd.count or not profile.labels:
        return False
    levels = count_levels(profile)
    others = [str(level) for level in levels if not re.fullmatch(r"[-+]?[\d.]+", str(level))]
    if len(levels) > min(FEW_LEVELS, levels.total() / 2) or "inf" in map(str.lower, others):
        return False
    # What comes once and has digits, as "about 3" does, is a slip.
    repeated, single = "[A-Za-z]|^[-+]+$", "^[A-Za-z ]+$"
    words = {label: repeated if levels[label] > 1 else single for label in others}
    named = all(is_range(label) or re.search(word, label) for label, word in words.items())
    return named and (beside_numbers or len(others) == len(levels))


def _is_date(profile: Profile) -> bool:
    return profile.odd.count > 0 and is_date(profile.odd.cell)
