"""Labels of variables: checking them, finding them, and lining two sets of them up."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from covary.errors import CovaryError

Names = Sequence[Hashable]  # a tuple, or range(d) for variables that were given no names


def as_names(names: Iterable[Hashable], what: str = "names") -> tuple[Hashable, ...]:
    """Distinct labels, as a tuple."""
    labels = tuple(as_list(names))
    try:
        if len(set(labels)) == len(labels):
            return labels
    except TypeError:
        raise CovaryError(f"{what} must be strings or numbers, not {labels!r}.") from None
    twice = Counter(labels).most_common(1)[0][0]
    raise CovaryError(f"Duplicate name {twice!r} in {what}. Give each variable its own.")


def is_label(key: Any) -> bool:
    """Whether ``key`` stands for one variable, and not for several."""
    return isinstance(key, str) or not isinstance(key, Iterable | slice)


def as_list(keys: Any) -> list[Any]:
    """One label or several, as a list of plain Python values."""
    if is_label(keys):
        return [keys]
    return keys.tolist() if hasattr(keys, "tolist") else list(keys)


def locate(names: Names, keys: Any, noun: str = "variable") -> list[int]:
    """The position of each key. Integers are positions, unless some label is an integer too."""
    if isinstance(keys, slice):
        return list(range(len(names))[keys])
    keys = keys if type(keys) is tuple else as_list(keys)
    many = len(keys) > 8 and type(names) is not range
    lookup = {name: i for i, name in enumerate(names)} if many else None
    positions = []
    for key in keys:
        try:
            if isinstance(key, (bool, np.bool_, np.integer)):
                if not isinstance(key, np.integer):
                    raise ValueError(key)
                key = int(key)  # which a range finds at once
            positions.append(names.index(key) if lookup is None else lookup[key])
        except (ValueError, KeyError, TypeError):
            positional = type(key) is not bool and isinstance(key, int | np.integer)
            by_position = is_unnamed(names) or not any(isinstance(name, int) for name in names)
            if not (positional and by_position and -len(names) <= key < len(names)):
                raise unknown(key, names, noun) from None
            positions.append(int(key) % len(names))
    return positions


def unknown(key: Any, names: Names, noun: str = "variable") -> CovaryError:
    """The refusal of a name that is not among ``names``, suggesting the nearest."""
    from difflib import get_close_matches

    spellings = {str(name).casefold(): name for name in names}
    if near := get_close_matches(str(key).casefold(), spellings, n=1):
        return CovaryError(f"No {noun} {key!r}. Did you mean {spellings[near[0]]!r}?")
    return CovaryError(f"No {noun} {key!r}. Choose from {listing(names)}.")


def is_unnamed(names: Names) -> bool:
    """Whether the labels are just 0, 1, ..."""
    return names == range(len(names)) or all(name == i for i, name in enumerate(names))


def align(names: Names, theirs: Names, what: str) -> list[int] | None:
    """Where each of ``names`` is in ``theirs``, or None if they already line up.

    Both must be the same variables. If either side has no names, position decides.
    """
    if names == theirs:
        return None
    if set(names) != set(theirs):
        if len(names) == len(theirs) and (is_unnamed(names) or is_unnamed(theirs)):
            return None
        if is_unnamed(names) or is_unnamed(theirs):
            raise CovaryError(f"{what} has {len(theirs)} variables, but {len(names)} are needed.")
        if extra := [name for name in theirs if name not in set(names)]:
            raise unknown(extra[0], names)
        lacking = [name for name in names if name not in set(theirs)]
        raise CovaryError(f"{what} lacks {listing(lacking)}. It needs all of {listing(names)}.")
    return locate(theirs, names)


def listing(names: Iterable[Hashable], most: int = 12) -> str:
    """Labels for a message."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
