"""A joint table: its cells, its margins, a row or column to condition on, and expectations."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from covary.distributions.joint_table import JointTable
from covary.errors import CovaryError
from covary.explorer import scene
from covary.explorer.code import IMPORT, keywords, literal, printed
from covary.explorer.events import Event
from covary.explorer.scene import Part, figure

MOST_OUTCOMES = 30


@dataclass(frozen=True, eq=False)
class JointView:
    cells: np.ndarray  # as typed: they need not sum to one
    outcomes: Mapping[Hashable, list[Any]]
    scores: tuple[np.ndarray, ...]  # a number for each outcome of each variable
    scored: int = 1  # the axis whose expectation is shown
    given: tuple[int, int] | None = None  # an axis, and a place along it

    @classmethod
    def example(cls) -> Self:
        cells = np.array([[0.05, 0.10, 0.30], [0.10, 0.15, 0.10], [0.15, 0.04, 0.01]])
        weather, mood = ["sunny", "cloudy", "rainy"], ["grumpy", "neutral", "happy"]
        return cls(cells, {"weather": weather, "mood": mood}, (_scores(weather), _scores(mood)))

    @classmethod
    def of(cls, table: JointTable) -> Self:
        if len(table.names) != 2 or max(table.probabilities.shape) > MOST_OUTCOMES:
            raise CovaryError(
                f"The explorer shows 2 variables of up to {MOST_OUTCOMES} outcomes, but this table "
                f"has shape {table.probabilities.shape}. Select two with t[[a, b]]."
            )
        cells = np.char.mod("%.12g", table.probabilities).astype(float)
        outcomes = {name: list(own) for name, own in table.outcomes.items()}
        return cls(cells, outcomes, tuple(map(_scores, outcomes.values())))

    def after(self, event: Event) -> Self:
        part, rest = event.split()
        first, second = rest.split()
        if part == "given":
            axis = Event(first).position(self.cells.shape)
            return replace(
                self, given=(axis, second.position(self._own(axis))) if event.value else None
            )
        if part == "scored":
            return replace(self, scored=event.choice(self.scores))
        if part == "score":
            scores, axis = tuple(map(np.copy, self.scores)), Event(first).position(self.scores)
            scores[axis][second.position(self._own(axis))] = event.number()
            return replace(self, scores=scores)
        if part != "cell":
            raise event.unknown()
        if event.number() < 0:
            raise CovaryError("A probability cannot be negative. Type 0 or more.")
        cells = self.cells.copy()
        cells[Event(first).position(self._own(0)), second.position(self._own(1))] = event.number()
        return replace(self, cells=cells)

    def settings(self) -> list[Event]:
        events = [Event(f"cell.{i}.{j}", p) for (i, j), p in np.ndenumerate(self.cells)]
        for axis, scores in enumerate(self.scores):
            events += [Event(f"score.{axis}.{i}", score) for i, score in enumerate(scores)]
        if self.given:
            events.append(Event("given.{}.{}".format(*self.given), True))
        return [*events, Event("scored", self.scored)]

    def scene(self) -> Part:
        table = JointTable.from_counts(self.cells, self.outcomes)
        names, total = table.names, float(f"{self.cells.sum():.6g}")
        both = ", ".join(map(literal, names))
        numbers = [_distribution(str(name), "blue", table[name]) for name in names]
        rows = [
            ["mutual information, nats", f"{table.mutual_information(*names):.3f}"],
            ["independent", "yes" if table.independent(*names) else "no"],
        ]
        code = [
            IMPORT,
            f"cells = {literal(self.cells)}",
            *(
                f"{word} = {literal(self._own(axis))}"
                for axis, word in enumerate(["down", "across"])
            ),
            "t = cv.JointTable.from_counts(cells, "
            f"{{{literal(names[0])}: down, {literal(names[1])}: across}})",
            *(f"print(t[{literal(name)}])" for name in names),
            printed("mutual information", f"t.mutual_information({both})"),
            printed("independent", f"t.independent({both})"),
        ]
        if self.given:
            axis, place = self.given
            fact = {names[axis]: self._own(axis)[place]}
            title = f"{names[1 - axis]} given {names[axis]} = {self._own(axis)[place]}"
            numbers = [_distribution(title, "orange", table.given(fact)), numbers[1 - axis]]
            code.append(f"print(t.given({keywords(fact)}))")
        expectations, lines = self._expectations(table)
        note = f" The cells sum to {total:g}, so each is divided by that." * (total != 1)
        return {
            "hint": f"Edit a cell, or click a row's or a column's name to condition on it.{note}",
            "grid": self._grid(table),
            "controls": [self._score_controls()],
            "numbers": [*numbers, expectations, scene.table("Dependence", "", rows)],
            "code": [*code, *lines],
        }

    def _own(self, axis: int) -> list[Any]:
        return list(self.outcomes.values())[axis]

    def _score_controls(self) -> Part:
        axis, options = self.scored, list(map(str, self.outcomes))
        boxes = [
            scene.field("number", f"score.{axis}.{i}", outcome, self.scores[axis][i], step=1)
            for i, outcome in enumerate(self._own(axis))
        ]
        choice = scene.field("choice", "scored", "variable", axis, options=options)
        return scene.group("Scores", "green stacked", [choice, *boxes])

    def _expectations(self, table: JointTable) -> tuple[Part, list[str]]:
        """The mean score, overall and given each outcome of the other variable; and its code."""
        name, other = table.names[self.scored], table.names[1 - self.scored]
        scores = self.scores[self.scored]
        score = {name: dict(zip(self.outcomes[name], scores.tolist(), strict=True))}
        given: Any = table.expectation(score, given=other)
        labels = ["overall", *(f"given {other} = {outcome}" for outcome in self.outcomes[other])]
        means = (
            figure(mean, np.ptp(scores) / 5).replace("nan", "?")
            for mean in (given.mean, *given.values)
        )
        code = [
            f"score = {literal(score)}",
            printed("expected score", "t.expectation(score)"),
            printed(f"given {other}", f"t.expectation(score, given={literal(other)}).values"),
        ]
        rows = zip(labels, means, strict=True)
        return scene.table(f"Expected score of {name}", "green", rows), code

    def _grid(self, table: JointTable) -> Part:
        edges = [
            {
                "label": str(name),
                "outcomes": list(map(str, self.outcomes[name])),
                "margin": [f"{p:.3f}" for p in table[name].probabilities],
            }
            for name in table.names
        ]
        heat = (self.cells / self.cells.max()).round(3).tolist()
        return {"edges": edges, "cells": self.cells.tolist(), "heat": heat, "given": self.given}


def _scores(outcomes: list[Any]) -> np.ndarray:
    """Outcomes that are numbers score themselves. Others score their position about the middle."""
    if all(isinstance(outcome, Real) and np.isfinite(float(outcome)) for outcome in outcomes):
        return np.array(outcomes, float)
    return np.arange(len(outcomes), dtype=float) - (len(outcomes) - 1) // 2


def _distribution(title: str, role: str, table: JointTable) -> Part:
    (outcomes,), probabilities = table.outcomes.values(), table.probabilities
    return scene.bars(title, role, dict(zip(outcomes, probabilities.tolist(), strict=True)))
