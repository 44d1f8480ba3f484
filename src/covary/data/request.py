"""What a caller wants of a table, before any cell is seen."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from covary.data.identifiers import may_count
from covary.data.libraries.base import OpenColumn
from covary.data.notation import Notation
from covary.data.profile import Profile
from covary.data.schema import Column
from covary.errors import CovaryError, option
from covary.names import Names, listing

KINDS = ("number", "whole", "ordered", "category")


def check_kinds(kinds: Any) -> None:
    if not isinstance(kinds, Mapping):
        example = option("kinds", {"zip": "category"})
        raise CovaryError(f"kinds must map columns to their kinds, as in {example}.")
    for name, kind in kinds.items():
        if kind not in KINDS:
            raise CovaryError(f"The kind of {name!r} is {kind!r}. Choose from {listing(KINDS)}.")


@dataclass(frozen=True)
class Request:
    """What is wanted of a table: these ``columns``, or else all that can take part."""

    columns: Names | None = None
    weights: Hashable | None = None
    categories: bool = False  # whether to read categories and limits too
    kinds: Mapping[Hashable, str] = field(default_factory=dict)
    ignore: Collection[Hashable] = ()
    by: Hashable | None = None  # one more category, which comes last
    known: tuple[Column, ...] | None = None  # how a model has each of the columns
    robust: bool = False  # whether the fit will be, so that a far code needs no warning

    def __post_init__(self) -> None:
        check_kinds(self.kinds)

    def spelled(self, find: Callable[[Any], Hashable]) -> "Request":
        """The same, with the table's own label for each name."""
        columns = None if self.columns is None else tuple(map(find, self.columns))
        if self.known and len(set(columns or ())) < len(self.known):
            raise CovaryError(
                f"The table needs a column for each of {listing(self.columns or ())}."
            )
        return replace(
            self,
            columns=columns,
            weights=None if self.weights is None else find(self.weights),
            kinds={find(name): kind for name, kind in self.kinds.items()},
            ignore=set(map(find, self.ignore)),
            by=None if self.by is None else find(self.by),
        )

    def candidates(self, labels: Names) -> list[Hashable]:
        """The columns to look at, ending with those of the groups and the weights."""
        last = [name for name in (self.by, self.weights) if name is not None]
        left_out = {*self.ignore, *last} if self.columns is None else {*self.ignore, self.by}
        named = labels if self.columns is None else self.columns
        return list(dict.fromkeys([*(name for name in named if name not in left_out), *last]))

    def is_category(self, name: Hashable) -> bool:
        """Whether that is settled before any cell is seen."""
        if self.known is None or name == self.by:
            return name == self.by or self.kinds.get(name) == "category"
        return name in self.known_by_name and self.known_by_name[name].is_category

    def profile(
        self, cells: OpenColumn, name: Hashable, header: str | None, notation: Notation
    ) -> Profile:
        """An empty profile for a column that starts with these cells."""
        head = 100_000 if header is not None and may_count(header) else 1000
        settled = self.is_category(name)
        wanted = settled or self.categories
        return Profile(name, header, cells.storage, notation, cells.order(), settled, wanted, head)

    @cached_property
    def known_by_name(self) -> dict[Hashable, Column]:
        return dict(zip(self.columns or (), self.known or (), strict=False))
