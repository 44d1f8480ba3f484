"""A model over its rows: two columns are drawn, and any may be pinned."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from covary.distributions.summary import Summary
from covary.errors import CovaryError, CovaryWarning, option
from covary.explorer import scene
from covary.explorer.code import IMPORT, keyword_sources, literal, printed
from covary.explorer.dataset import Dataset
from covary.explorer.events import Event
from covary.explorer.pins import Pin
from covary.explorer.scene import Part
from covary.explorer.views.data_chart import DataChart
from covary.models.answers.prediction import Prediction
from covary.models.model import Model
from covary.plot.rows import scatter_of

MOST_COLUMNS = 200
_ROWS = 1500
_MOST_LEVELS = 8  # of a category, whose probabilities are shown
_HINT = "Pin a column by its slider, or type a value or a range: 3, <3, >3 or 3..5."


@dataclass(frozen=True, eq=False)
class DataView:
    dataset: Dataset
    group: int
    chart: DataChart
    pins: Mapping[int, Pin] = field(default_factory=dict)  # by column, in the table's units

    @classmethod
    def of(cls, dataset: Dataset, group: int = 0) -> Self:
        _, model, rows = dataset.groups[group]
        if not 2 <= len(model.names) <= MOST_COLUMNS:
            raise CovaryError(
                f"The explorer shows from 2 to {MOST_COLUMNS} columns, but the model has "
                f"{len(model.names)}. Choose them with {option('columns')}."
            )
        scatter = scatter_of(model, rows, _ROWS)
        chart = DataChart(scatter, _first_pair(model), next(iter(scatter.colors), None))
        return cls(dataset, group, chart)

    @property
    def model(self) -> Model:
        return self.dataset.groups[self.group].model

    def after(self, event: Event) -> Self:
        (part, rest), chart = event.split(), self.chart
        if part == "group":
            label: Any = self.dataset.groups[event.choice(self.dataset.groups)].label
            return self._restored(**self._saved() | {"group": label})
        if part == "saved":
            return self._restored(**event.value)
        if part == "color":
            colors = [None, *chart.scatter.colors]
            return replace(self, chart=replace(chart, color=colors[event.choice(colors)]))
        if part == "axis":
            axis, column = rest.position(chart.pair), event.choice(self._names)
            other = chart.pair[axis] if column == chart.pair[1 - axis] else chart.pair[1 - axis]
            return replace(
                self, chart=replace(chart, pair=(other, column) if axis else (column, other))
            )
        if part not in ("slide", "pin"):
            raise event.unknown()
        column = rest.position(self._names)
        pins = {i: pin for i, pin in self.pins.items() if i != column}
        if event.value not in ("", None):
            pins[column] = (
                self._slid(column, event) if part == "slide" else self._read(column, event)
            )
        return replace(self, pins=dict(sorted(pins.items())))

    def settings(self) -> list[Event]:
        reopen = [Event("reopen", self.dataset.key)] if self.dataset.key else []
        return [*reopen, Event("saved", self._saved())]

    def scene(self) -> Part:
        dataset, prediction = self.dataset, self._given(self.pins)
        summary = prediction.summary()
        header, *rows = ([row[0], row[1], *row[3:]] for row in summary.cells(MOST_COLUMNS))
        title = f"Given {len(self.pins)} pinned" if self.pins else f"From {self.model.n:,.0f} rows"
        numbers = scene.table(title, self._role, rows, ["", *header[1:]] * bool(rows))
        shares = {name: prediction[name].probabilities for name in prediction.categories}
        intervals = self._intervals(summary)
        pins = self._pin_fields(intervals, {row[0]: row[1] for row in rows})
        return {
            "hint": _HINT,
            "file": {
                "name": dataset.title,
                "notes": dataset.notes,
                "fills": dataset.fill is not None,
                "attaches": dataset.with_table is not None,
            },
            "chart": self.chart.scene(self.pins, prediction, intervals, self._given),
            "controls": [
                scene.group("Draw", "wide", self._choices()),
                scene.group("Columns and 95% intervals", "", pins),
            ],
            "warnings": prediction.notes,
            "numbers": [
                {
                    **numbers,
                    "notes": [note for note in summary.notes if note not in prediction.notes],
                },
                *(self._level_table(*each) for each in shares.items()),
            ],
            "code": self._code(prediction),
        }

    @property
    def _names(self) -> list[str]:
        return list(map(str, self.model.names))

    @property
    def _role(self) -> str:
        return "orange" if self.pins else "blue"

    def _saved(self) -> dict[str, Any]:
        """By name, so that it applies to another group, or after a restart with other options."""
        names, levels, color = self._names, self.chart.scatter.levels, self.chart.color
        return {
            "group": self.dataset.groups[self.group].label,
            "pair": [names[i] for i in self.chart.pair],
            "color": None if color is None else names[color],
            "pins": {
                names[i]: str(levels[i][int(pin.low)] if i in levels else pin)
                for i, pin in self.pins.items()
            },
        }

    def _restored(
        self, group: str | None, pair: list[str], color: str | None, pins: dict[str, str]
    ) -> Self:
        labels = [each.label for each in self.dataset.groups]
        view = self.of(self.dataset, labels.index(group)) if group and group in labels else self
        names, scatter = view._names, view.chart.scatter
        colors = [None, *(names[i] for i in scatter.colors)]
        events = [Event("color", colors.index(color))] if color in colors else []
        events += [Event(f"axis.{i}", names.index(x)) for i, x in enumerate(pair) if x in names]
        for i, column in enumerate(scatter.schema.columns):
            if (text := pins.get(names[i])) is not None:
                events.append(Event(f"pin.{i}", column.code(text) if column.is_category else text))
        return reduce(type(self).after, events, view)

    def _read(self, column: int, event: Event) -> Pin:
        """A level from its index, or a value or a range from text."""
        scatter, name = self.chart.scatter, self._names[column]
        if column in scatter.levels:
            return Pin(*[event.choice(scatter.levels[column])] * 2)
        pin, (value, low, high) = Pin.read(event), scatter.intervals[:, column]
        if scatter.logged[column] and pin.high <= 0:
            raise CovaryError(f"{name} is on the log scale. Pin it above 0.")
        value = float(f"{scatter.to_cells(np.array([value]), [column])[0]:.14g}")
        if low == high and scatter.sd[column] == 0 and not pin.low <= value <= pin.high:
            raise CovaryError(f"{name} is {literal(value)} in every row, and can be nothing else.")
        return pin

    def _slid(self, column: int, event: Event) -> Pin:
        """The pin at a round value that the column can hold, from a share of a slider's travel."""
        scatter = self.chart.scatter
        if column in scatter.levels:
            raise event.unknown()
        low, width = scatter.ranges[column, 0], np.ptp(scatter.ranges[column])
        value, most = low + min(max(event.number(), 0), 1) * width, width / 200
        if scatter.logged[column]:
            value, most = np.exp(value), np.exp(value) * min(width, 10) / 200
        legal = self.model.support.nearest(np.array([scene.snap(value, most)]), np.array([column]))
        pin = self.pins.get(column, Pin(0, 0)).moved_to(float(legal[0]))
        return self._read(column, Event(event.id, pin))

    def _given(self, pins: Mapping[int, Pin]) -> Prediction:
        levels = self.chart.scatter.levels
        facts = {
            self.model.names[i]: levels[i][int(pin.low)] if i in levels else pin.fact()
            for i, pin in pins.items()
        }
        try:
            with warnings.catch_warnings(action="ignore", category=CovaryWarning):  # they are shown
                return self.model.given(facts)
        except CovaryError as refusal:  # whose advice is for a program
            raise CovaryError(str(refusal).partition(" If they are measurements")[0]) from None

    def _choices(self) -> list[Part]:
        chart, names, by = self.chart, self._names, self.dataset.by
        choices = [
            scene.field("choice", f"axis.{axis}", label, chart.pair[axis], options=names)
            for axis, label in enumerate(["across", "up"])
        ]
        if colors := chart.scatter.colors:
            chosen, options = (
                [None, *colors].index(chart.color),
                ["none", *(names[i] for i in colors)],
            )
            choices.append(scene.field("choice", "color", "colour", chosen, options=options))
        if by is not None:
            labels = [str(each.label) for each in self.dataset.groups]
            choices.insert(0, scene.field("choice", "group", by, self.group, options=labels))
        return choices

    def _intervals(self, summary: Summary) -> np.ndarray:
        """Each column's estimate and interval on its axis, or its pin in their place."""
        intervals = self.chart.scatter.intervals_of(summary)
        for i, pin in self.pins.items():
            intervals[:, [i]] = self.chart.scatter.to_axes(
                [[pin.anchor], [pin.low], [pin.high]], [i]
            )
        return intervals

    def _pin_fields(self, intervals: np.ndarray, guesses: Mapping[str, str]) -> list[Part]:
        """A list for each category, and a slider for each number over its intervals."""
        scatter = self.chart.scatter
        places = np.vstack([intervals, scatter.intervals[1:]]) - scatter.ranges[:, 0]
        places /= np.ptp(scatter.ranges, axis=1)
        shares, fields = np.nan_to_num(places).clip(0, 1).round(3).T.tolist(), []
        for i, (name, (at, *ends)) in enumerate(zip(self._names, shares, strict=True)):
            pinned = self.pins.get(i)
            if i in scatter.levels:
                options = list(map(str, scatter.levels[i]))
                fields.append(
                    scene.field("level", f"pin.{i}", name, pinned and pinned.low, options=options)
                )
            else:
                slider = {
                    "slider": f"slide.{i}",
                    "at": at,
                    "ends": ends,
                    "guess": guesses.get(name, ""),
                }
                fields.append(
                    scene.field("pin", f"pin.{i}", name, pinned and str(pinned), **slider)
                )
        return fields

    def _level_table(self, name: Any, probabilities: Mapping[Any, float]) -> Part:
        """The likeliest levels, which keep their order so that no bar jumps."""
        likeliest = sorted(probabilities, key=lambda level: -probabilities[level])[:_MOST_LEVELS]
        shown = {level: share for level, share in probabilities.items() if level in likeliest}
        return scene.bars(str(name), self._role, shown)

    def _code(self, prediction: Prediction) -> list[str]:
        names, levels = self.model.names, self.chart.scatter.levels
        facts = {
            names[i]: literal(levels[i][int(pin.low)]) if i in levels else pin.source()
            for i, pin in self.pins.items()
        }
        return [
            IMPORT,
            *self.dataset.setup(self.dataset.groups[self.group]),
            f"rest = model.given({keyword_sources(facts)})",
            "print(rest.summary())",
            *(printed(str(c), f"rest[{literal(c)}].probabilities") for c in prediction.categories),
        ]


def _first_pair(model: Model) -> tuple[int, int]:
    """The most correlated numbers, with those that have few values last; or else the first two."""
    kinds = model.kinds
    numbers = [model.names[i] for i in model.schema.numbers]
    if len(numbers) < 2:
        return 0, 1
    many = np.array([kinds[name] != "ordered" for name in numbers], int)
    ties = np.triu(abs(model.gaussian[numbers].corr) + 1 + many + many[:, None], k=1)
    x, y = (model.names.index(numbers[i]) for i in np.unravel_index(ties.argmax(), ties.shape))
    return x, y
