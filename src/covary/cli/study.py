"""The models that a command works with: one, or one for each group."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from covary.cli.printing import note

if TYPE_CHECKING:
    from covary.data.rows import Rows
    from covary.data.schema import Schema
    from covary.data.streaming import Streamed
    from covary.models.groups import Group


@dataclass(frozen=True)
class Study:
    """The models, and their rows if the command was given a table."""

    by: str | None
    groups: "list[Group]"
    stream: "Streamed | None" = None  # the table in this process, in the models' columns
    on_cluster: bool = False

    @property
    def rows(self) -> "Rows | None":
        """Those of the first group."""
        return self.groups[0].rows

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys(name for group in self.groups for name in group.model.names))

    @property
    def schema(self) -> "Schema":
        """Every column and level that some group's model has."""
        from covary.data.schema import merged

        return merged([group.model.schema for group in self.groups])

    @property
    def labelled(self) -> "list[Group]":
        """The groups to report on, which with ``by`` leaves out the whole table."""
        return [group for group in self.groups if self.by is None or group.label is not None]

    def title(self, group: "Group") -> str:
        return "" if self.by is None else f"{self.by} = {group.label or 'unknown'}"

    def heading(self, group: "Group", text: str) -> str:
        return text if self.by is None else f"{self.title(group)}: {text}"

    def key(self, group: "Group") -> dict[str, str | None]:
        """What a JSON record starts with."""
        return {} if self.by is None else {"group": group.label}

    def note(self, group: "Group", notes: Sequence[str]) -> None:
        for text in notes:
            note(self.heading(group, text))
