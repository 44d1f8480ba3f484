"""What ``Model.given`` was told: numbers, levels and ranges, by name."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from covary.algebra import backend
from covary.data import frames, labelled
from covary.data.rows import Block, no_bounds, refuse_infinite
from covary.data.schema import Column, Schema
from covary.distributions.distribution import Constraint
from covary.distributions.gaussian import evidence
from covary.errors import CovaryError
from covary.models.support import Support
from covary.names import listing, unknown


class Facts(NamedTuple):
    """Facts about a batch of rows. A level is given by its index, and a NaN is no fact."""

    columns: list[int]  # those that have values
    values: np.ndarray  # (..., len(columns)), in the precision that they came in
    ranges: Mapping[int, Any]  # by column
    size: int  # of a whole row

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shapes = (each.low.shape for each in self.ranges.values())
        return np.broadcast_shapes(self.values.shape[:-1], *shapes)

    @property
    def block(self) -> Block:
        """A row for each member of the batch."""
        rows = np.full((*self.batch_shape, self.size), np.nan)
        rows[..., self.columns], (low, high) = self.values, no_bounds(rows.shape)
        for i, each in self.ranges.items():
            low[..., i], high[..., i] = each.low, each.high
        rows, low, high = (part.reshape(-1, self.size) for part in (rows, low, high))
        return Block(rows, None, (low, high) if self.ranges else None)

    def nearest(self, fences: np.ndarray) -> np.ndarray:
        """The rows, with each range as its point that is nearest to the middle of the fences."""
        rows, _, bounds = self.block
        if bounds is not None:
            rows[:, list(self.ranges)] = fences.mean(axis=0).clip(*bounds)[:, list(self.ranges)]
        return rows

    def of(self, columns: list[int]) -> "Facts":
        """The values, without the ranges, of these columns as a table by themselves."""
        kept = [place for place, i in enumerate(self.columns) if i in columns]
        index = [columns.index(self.columns[place]) for place in kept]
        return Facts(index, self.values[..., kept], {}, len(columns))


def read_facts(schema: Schema, support: Support, facts: Any, keywords: dict[str, Any]) -> Facts:
    facts, ranges = evidence.merge_facts(facts, keywords), {}
    if any(column.is_category for column in schema.columns):
        facts = _by_name(facts)
    if isinstance(facts, Mapping):
        # The names come first, since a column that was skipped as text is given as text.
        index, values = labelled.locate_once(schema.names, list(facts)), {}
        for i, (name, value) in zip(index, facts.items(), strict=True):
            if isinstance(value, Constraint):
                ranges[i] = _checked_range(schema.columns[i], support, i, value)
            else:
                values[name] = _codes(schema.columns[i], value)
        facts = values
    index, numbers = evidence.read_facts(schema.names, facts, {}, np.zeros(1))
    numbers = backend.to_numpy(numbers)
    if index:
        refuse_infinite(numbers.reshape(-1, len(index)), [schema.names[i] for i in index])
    shapes = {f"the range of {schema.names[i]!r}": each.low.shape for i, each in ranges.items()}
    labelled.batch_shape({"the facts": numbers.shape[:-1], **shapes})
    return Facts(index, numbers, ranges, len(schema.names))


def _by_name(facts: Any) -> Any:
    """A frame or a Series as a mapping, in which labels can stand beside numbers."""
    if frames.is_frame(facts):
        frame = frames.wrap(facts)
        return {name: frame.get_column(name).to_numpy() for name in frame.columns}
    return facts.to_dict() if labelled.is_series(facts) and hasattr(facts, "to_dict") else facts


def _codes(column: Column, value: Any) -> Any:
    """Levels as their indices, and numbers as they are."""
    if not column.is_category:
        if isinstance(value, str) and value.startswith(("<", ">")):
            call = f"{'below' if value[0] == '<' else 'above'}({value.lstrip('<>= ')})"
            raise CovaryError(f"Column {column.name!r}: give the range {value!r} as covary.{call}.")
        return value
    labels = np.asarray(value, object)
    return np.reshape([_code(column, label) for label in labels.ravel()], labels.shape)


def _code(column: Column, label: Hashable) -> float:
    if (code := column.code(label)) is not None:
        return float(code)
    if label is None or str(label) in ("nan", "<NA>"):
        return np.nan
    levels = [str(level) for level in column.levels or ()]
    raise CovaryError(f"Column {column.name!r}: {unknown(str(label), levels, 'level')}")


def _checked_range(column: Column, support: Support, position: int, fact: Any) -> Any:
    if column.is_category:
        raise CovaryError(
            f"Column {column.name!r} is a category, so it has no range. Give one of its levels: "
            f"{listing(column.levels or ())}."
        )
    low, high = no_bounds((*fact.low.shape, len(support.low)))
    low[..., position], high[..., position] = fact.low, fact.high
    if np.greater_equal(*support.rounding_to(low, high)).any():
        raise CovaryError(
            f"The range {fact} has no probability: column {column.name!r} holds no such values. "
            "Widen it."
        )
    return fact
