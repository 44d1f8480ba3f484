"""A model over its rows: two columns are drawn, and any may be pinned."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.distributions.summary import Summary
from covary.errors import CovaryError
from covary.explorer import scene
from covary.explorer.code import IMPORT, keywords
from covary.explorer.dataset import Dataset
from covary.explorer.events import Event
from covary.explorer.scene import Frame, Part
from covary.models.model import Model
from covary.plot import geometry
from covary.plot.rows import Scatter, scatter_of

MOST_COLUMNS = 200
_ROWS = 1500
_NEAR = 0.5  # sds from every pin, within which a row is lit up


@dataclass(frozen=True, eq=False)
class DataView:
    dataset: Dataset
    group: int
    scatter: Scatter
    ranges: np.ndarray  # of each column, on the model's scale
    unpinned: Summary
    pair: tuple[int, int]
    pins: Mapping[int, float] = field(default_factory=dict)  # in the table's units

    @classmethod
    def of(cls, dataset: Dataset, group: int = 0) -> Self:
        _, model, rows = dataset.groups[group]
        if not 2 <= len(model.names) <= MOST_COLUMNS:
            raise CovaryError(
                f"The explorer shows from 2 to {MOST_COLUMNS} columns, but the model has "
                f"{len(model.names)}. Choose them with columns= in fit, or with --columns."
            )
        scatter = scatter_of(model, rows, _ROWS)
        ties = np.triu(abs(model.gaussian.corr) + 1, k=1)  # the closest pair is drawn first
        x, y = map(int, np.unravel_index(ties.argmax(), ties.shape))
        return cls(dataset, group, scatter, scatter.ranges(), model.given().summary(), (x, y))

    @property
    def model(self) -> Model:
        return self.dataset.groups[self.group].model

    def after(self, event: Event) -> Self:
        part, rest = event.split()
        if part == "group":
            chosen = self.of(self.dataset, event.choice(self.dataset.groups))
            return chosen._restored(**self.settings()[-1].value | {"group": None})
        if part == "saved":
            return self._restored(**event.value)
        if part == "axis":
            axis, column = rest.position(self.pair), event.choice(self.model.names)
            other = self.pair[axis] if column == self.pair[1 - axis] else self.pair[1 - axis]
            return replace(self, pair=(other, column) if axis else (column, other))
        column = rest.position(self.model.names)
        if part not in ("slide", "pin"):
            raise event.unknown()
        if event.value in ("", None):
            return replace(self, pins=self._without(column))
        value = event.number() if part == "pin" else self._slid(column, event.number())
        name, least = self.model.names[column], self.unpinned.low[column]
        if name in self.model.log and value <= 0:
            raise CovaryError(f"{name} is on the log scale. Pin it above 0.")
        if least == self.unpinned.high[column] != value:
            raise CovaryError(
                f"{name} is {least:.14g} in every row, so it can have no other value."
            )
        return replace(self, pins={**self.pins, column: value})

    def settings(self) -> list[Event]:
        """Columns are saved by name, so that they apply after a restart with other options."""
        names = list(map(str, self.model.names))
        saved = {
            "group": self.dataset.groups[self.group].label,
            "pair": [names[i] for i in self.pair],
            "pins": {names[i]: value for i, value in self.pins.items()},
        }
        reopen = [Event("reopen", self.dataset.key)] if self.dataset.key else []
        return [*reopen, Event("saved", saved)]

    def _restored(self, group: str | None, pair: list[str], pins: dict[str, Any]) -> Self:
        labels, names = (
            [each.label for each in self.dataset.groups],
            list(map(str, self.model.names)),
        )
        events = [Event("group", labels.index(group))] if group and group in labels else []
        events += [Event(f"axis.{i}", names.index(x)) for i, x in enumerate(pair) if x in names]
        events += [Event(f"pin.{names.index(x)}", pin) for x, pin in pins.items() if x in names]
        view = self
        for event in events:
            view = view.after(event)
        return view

    def scene(self) -> Part:
        names, dataset = self.model.names, self.dataset
        facts = {names[column]: value for column, value in sorted(self.pins.items())}
        prediction = self.model.given(facts)
        summary = prediction.summary()
        header, *rows = ([row[0], row[1], *row[3:]] for row in summary.cells(MOST_COLUMNS))
        options, count = list(map(str, names)), f"{self.model.n:,.0f} rows"
        choices = [
            scene.field("choice", f"axis.{axis}", label, self.pair[axis], options=options)
            for axis, label in enumerate(["across", "up"])
        ]
        if dataset.by is not None:
            labels = [str(each.label) for each in dataset.groups]
            choices.insert(
                0, scene.field("choice", "group", dataset.by, self.group, options=labels)
            )
        sliders = self._columns(summary, (row[1] for row in rows))
        title = f"Given {len(facts)} pinned" if facts else f"From {count}"
        numbers = scene.table(title, "orange" if facts else "blue", rows, ["", *header[1:]])
        return {
            "hint": "Move a slider to pin a column. The others tighten, and rows near it light up.",
            "file": {
                "name": dataset.title,
                "notes": list(dict.fromkeys([*dataset.notes, *self.model.notes])),
                "fills": dataset.fill is not None,
                "attaches": dataset.with_table is not None,
            },
            "chart": self._chart(prediction.gaussian),
            "controls": [
                scene.group("Draw", "wide", choices),
                scene.group("Columns and 95% intervals", "", sliders),
            ],
            "numbers": [{**numbers, "notes": summary.notes}],
            "code": [
                IMPORT,
                *dataset.setup(dataset.groups[self.group]),
                f"rest = model.given({keywords(facts)})",
                "print(rest.summary())",
            ],
        }

    def _without(self, column: int) -> dict[int, float]:
        return {i: value for i, value in self.pins.items() if i != column}

    def _slid(self, column: int, share: float) -> float:
        """The round value at this share of a slider's travel."""
        low, width = self.ranges[column, 0], np.ptp(self.ranges[column])
        value = low + min(max(share, 0), 1) * width
        if not self.scatter.logged[column]:
            return scene.snap(value, width / 200)
        return scene.snap(np.exp(value), np.exp(value) * min(width, 10) / 200)

    def _to_model_scale(self, values: Any) -> np.ndarray:
        """Rows of a value for each column, on the model's scale."""
        scaled = np.array(values, float)
        with np.errstate(divide="ignore"):  # a lower end may underflow to zero
            return np.log(scaled, out=scaled, where=self.scatter.logged)  # type: ignore[no-any-return]

    def _pinned(self) -> np.ndarray:
        return np.array([self.pins.get(i, np.nan) for i in range(len(self.model.names))])

    def _chart(self, rest: Gaussian) -> Part:
        names, at = self.model.names, self._to_model_scale(self._pinned())
        select = np.array([[names[i] == name for name in rest.names] for i in self.pair], float)
        conditional = Gaussian(
            select @ rest.mean + np.nan_to_num(at[list(self.pair)]),
            cov=select @ rest.cov @ select.T,
            names=[names[i] for i in self.pair],
        )
        pair, frame = self.scatter.pick(list(self.pair)), Frame(self.ranges[list(self.pair)])
        seen = ~np.isnan(pair.rows).any(axis=1)
        pinned = list(self.pins)
        gaps = self.scatter.rows[:, pinned] - self._to_model_scale(self._pinned())[pinned]
        near = seen & (abs(gaps) <= _NEAR * self.scatter.gaussian.sd[pinned]).all(axis=1)
        shown = [("blue", pair.gaussian)]
        if self.pins:
            shown = [("blue hollow", pair.gaussian), ("orange", conditional)]
        marks = [frame.mark("area", role, geometry.outline(g.ellipse())) for role, g in shown]
        if self.pins:
            marks.append(frame.mark("dots", "blue faint", pair.rows[seen & ~near]))
        marks.append(frame.mark("dots", "orange" if self.pins else "blue", pair.rows[near]))
        for axis, name in enumerate(conditional.names):
            bells = [geometry.bell(g[name], 71) for _, g in shown]
            for (role, _), bell, height in zip(shown, bells, geometry.heights(bells), strict=True):
                marks.append(frame.side(axis, role, bell.x, height))
        return {"axes": frame.axes(conditional.names, pair.logged), "marks": marks, "sides": True}

    def _columns(self, summary: Summary, guesses: Iterator[str]) -> list[Part]:
        """A slider for each column, over its interval now and its interval with no pins."""
        now = np.tile(self._pinned(), (3, 1))
        now[:, np.isnan(now[0])] = summary.estimate, summary.low, summary.high
        places = (
            self._to_model_scale([*now, self.unpinned.low, self.unpinned.high]) - self.ranges[:, 0]
        )
        shares = np.clip(places / np.ptp(self.ranges, axis=1), 0, 1).round(3).T.tolist()
        return [
            scene.field(
                "pin",
                f"pin.{i}",
                name,
                self.pins.get(i),
                guess="" if i in self.pins else next(guesses),
                at=at,
                ends=ends,
                slider=f"slide.{i}",
            )
            for i, (name, (at, *ends)) in enumerate(zip(self.model.names, shares, strict=True))
        ]
