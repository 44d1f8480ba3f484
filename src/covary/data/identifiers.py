"""Columns of digits that label the rows, and measure nothing."""

import re

import numpy as np

from covary.data.profile import Profile

# A name alone never gets a column skipped, and neither do values alone: doses run 1, 2, 3 too.
_IDENTIFIER = re.compile(r"(?:.*[ _.])?id|id[ _.].*")  # with any whole numbers
_INDEX = re.compile(  # with distinct ones, as when a filtered table is saved with its index
    r"|#|unnamed: \d+|\.\.\.\d+|idx|index|level_\d+|seqn?|__index_level_\d+__"
    r"|row[ _.]?(?:names?|no|nr|num|number|index|idx|id)?|date"
)
_COUNTER = re.compile(  # with consecutive ones
    r"(?:.*[ _.])?(?:no\.?|nr|num|number|counter|index|idx|key|serial)|[in]|obs|observation|case"
    r"|rec|record|line|sample|subject|participant|patient|respondent|entry|item|column_?0"
)


def are_codes(profile: Profile) -> bool:
    """Whether whole numbers stand beside the likes of 136A and c168."""
    is_code = re.fullmatch(r"[A-Z]|[A-Za-z]+\d+[A-Za-z]*|\d+[A-Za-z]+", str(profile.odd.cell))
    several = profile.odd.count > 1 and profile.words > 0
    return bool(is_code) and several and not np.any(profile.head % 1 > 0)


def counts_rows(profile: Profile) -> bool:
    head = profile.head[:1000]
    return len(head) >= 20 and head[0] in (0, 1) and bool((np.diff(head) == 1).all())


def has_identifier_name(header: str | None) -> bool:
    words = re.sub(r"(?<=[a-z])(?=I[Dd]$)", "_", (header or "").strip())  # PassengerId
    return bool(_IDENTIFIER.fullmatch(words.casefold()))


def names_few_groups(profile: Profile) -> bool:
    """Whether its numbers are like a StoreID of five stores, which tells much about a row."""
    head = profile.head[~np.isnan(profile.head)]
    return not profile.notation.identifier and len(np.unique(head)) <= min(len(head) / 20, 10)


def may_count(header: str) -> bool:
    """Whether a column of this name may only number the rows."""
    word = header.strip().casefold()
    numbers = header == "X" or _INDEX.fullmatch(word) or _COUNTER.fullmatch(word)
    return bool(numbers) or has_identifier_name(header)


def is_identifier(profile: Profile) -> bool:
    """Whether the digits say so, or both the name and the numbers."""
    if profile.notation.identifier and profile.mostly_numbers:
        return True
    if profile.header is None or not may_count(profile.header) or profile.storage == "boolean":
        return False
    word, head = profile.header.strip().casefold(), profile.head[~np.isnan(profile.head)]
    if len(head) < 2 or not (np.isfinite(head) & (head == np.floor(head))).all():
        return False
    steps = np.diff(np.sort(head))
    indexes = _INDEX.fullmatch(word) and not (word == "index" and head.min() > 1)  # of prices?
    counts = (steps >= 1).all() if indexes else (steps == 1).all()
    return has_identifier_name(profile.header) or bool(counts)
