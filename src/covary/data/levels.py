"""The levels of a category: the same, and in the same order, whichever way a table stores them."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from covary.data.files.spelling import natural_order
from covary.data.notation import NO_LABEL, Notation
from covary.data.profile import Profile
from covary.data.schema import Column, as_label, folded, is_word
from covary.names import listing

_AMOUNT = r"[$€£]?(-?\d[\d,]*(?:\.\d+)?)([kK])?"
_RANGE = re.compile(
    rf"(?i)(?:(<|≤|under|below|less than|up to)|(>|≥|over|above|more than))?=?\s*[(\[]?{_AMOUNT}"
    rf"(?:\s*(?:-|–|to|, ?)\s*{_AMOUNT}[)\]]?|\s*(\+|-|or more|and over))?"
)
_PLACES = {"EU", "AF", "OC", "ZA", "NG"}


def is_hole(value: Any, notation: Notation) -> bool:
    """Whether this cell of a category is missing."""
    return value is None or notation.is_missing(as_label(value), NO_LABEL)


def count_levels(profile: Profile) -> Counter[Any]:
    """How often each level occurs. Padding and rare slips of typing make no new level."""
    assert profile.labels is not None
    cells = [value for value in profile.labels if not is_hole(value, profile.notation)]
    # Among the codes of continents or countries, NA is North America or Namibia.
    codes = all(re.fullmatch("[A-Z]{2}", str(cell)) for cell in cells) and _PLACES & set(cells)
    if codes and "NA" in profile.labels and not profile.notation.is_missing("NA", set()):
        cells.append("NA")
    labels = list(map(as_label, cells))
    if profile.storage != "category" and set(labels) <= {"true", "false"}:
        levels: list[Any] = [label == "true" for label in labels]
    elif profile.storage != "category" and all(re.fullmatch(r"0|-?[1-9]\d*", t) for t in labels):
        levels = list(map(int, labels))
    else:
        plain = (str, int, float)  # which a model file can hold
        pairs = zip(cells, labels, strict=True)
        levels = [c if isinstance(c, plain) and c != str(c) else label for c, label in pairs]
    counts = Counter[Any]()
    for level, cell in zip(levels, cells, strict=True):
        counts[level] += profile.labels[cell]
    for usual, *others in _alike(counts):
        for slip in (other for other in others if _is_slip(other, usual, counts)):
            counts[usual] += counts.pop(slip)
    return counts


def spelling_notes(profile: Profile, column: Column) -> Iterator[str]:
    """On labels that differ only as slips of typing would."""
    labels = Counter[Any]()
    for cell, count in (profile.labels or {}).items():
        labels[as_label(cell)] += count * (cell is not None and column.code(cell) is not None)
    for spellings in _alike(+labels):
        names, about = listing(sorted(spellings)), f"In column {column.name!r},"
        if len(set(map(column.code, spellings))) == 1:
            yield f"{about} {names} were taken as one label."
        else:
            yield f"{about} {names} were kept apart. If they are one, spell them alike."


def _alike(counts: Counter[Any]) -> list[list[str]]:
    """Each set of such labels, with the commonest first."""
    spellings: dict[str, list[str]] = {}
    for label, _ in counts.most_common():
        spellings.setdefault(folded(str(label)), []).append(label)
    return [labels for labels in spellings.values() if len(labels) > 1]


def _is_slip(label: str, usual: str, counts: Counter[Any]) -> bool:
    return is_word(str(label)) and is_word(str(usual)) and 5 * counts[label] <= counts[usual]


def as_category(profile: Profile, ordered: bool = False) -> Column:
    """Levels go in their declared order, or by the amounts that they name, or else by spelling."""
    levels = sorted(count_levels(profile), key=lambda level: (natural_order(level), str(level)))
    if profile.order is not None:
        places = {as_label(level): place for place, level in enumerate(profile.order)}
        levels.sort(key=lambda level: places.get(as_label(level), len(places)))
        return Column(profile.name, tuple(levels), ordered=True)
    amounts = {level: _amount(str(level)) for level in levels}
    if all(amounts.values()):
        levels.sort(key=lambda level: amounts[level] or ())
        ordered |= any(map(is_range, levels))  # bare numbers may be codes in no order
    return Column(profile.name, tuple(levels), ordered)


def is_range(label: Any) -> bool:
    """Whether this is like <=20, 20-50, (20, 50] or 65+."""
    found = _RANGE.fullmatch(str(label))
    return bool(found and any(found.group(1, 2, 5, 7)))


def _amount(label: str) -> tuple[float, float] | None:
    """The ends of the range that a label names."""
    if not (found := _RANGE.fullmatch(label)):
        return None
    below, above, first, thousands, second, more_thousands, onward = found.groups()
    low = float(first.replace(",", "")) * (1000 if thousands else 1)
    high = float(second.replace(",", "")) * (1000 if more_thousands else 1) if second else low
    return (-math.inf, low) if below else (low, math.inf if above or onward else high)
