"""A model over its rows: two columns are drawn, and any others may be pinned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from covary.distributions.gaussian import Gaussian
from covary.distributions.summary import Summary
from covary.errors import CovaryError
from covary.explorer import scene
from covary.explorer.code import IMPORT, keywords, literal
from covary.explorer.events import Event
from covary.explorer.scene import Frame, Part
from covary.models.fitting import fit
from covary.models.model import Model
from covary.plot import geometry
from covary.plot.rows import Scatter, scatter_of

MOST_COLUMNS = 200
_ROWS = 1500
_NEAR = 0.5  # sds from every pin, within which a row is lit up
_MEAN, _SD = {"height": 170, "weight": 70, "waist": 84, "arm_span": 172}, [9, 12, 10, 10]
_CORR = [[1, 0.6, 0.2, 0.9], [0.6, 1, 0.8, 0.5], [0.2, 0.8, 1, 0.2], [0.9, 0.5, 0.2, 1]]


@dataclass(frozen=True, eq=False)
class DataView:
    model: Model
    scatter: Scatter
    ranges: np.ndarray  # of each column, on the model's scale
    unpinned: Summary
    setup: Sequence[str]  # the lines that make `model`
    pair: tuple[int, int]
    pins: Mapping[int, float] = field(default_factory=dict)  # in the table's units
    simulated: bool = False

    @classmethod
    def example(cls) -> Self:
        people = Gaussian(_MEAN, sd=_SD, corr=_CORR)
        table = dict(zip(people.names, people.sample(500, rng=0).T, strict=True))
        setup = [
            f"mean = {literal(_MEAN)}",
            f"corr = {literal(_CORR)}",
            f"people = cv.Gaussian(mean, sd={_SD}, corr=corr)",
            "model = cv.fit(dict(zip(people.names, people.sample(500, rng=0).T)))",
        ]
        return replace(cls.of(fit(table), table, setup), pair=(0, 1), simulated=True)

    @classmethod
    def of(cls, model: Model, table: Any, setup: Sequence[str]) -> Self:
        if not 2 <= len(model.names) <= MOST_COLUMNS:
            raise CovaryError(
                f"The explorer shows from 2 to {MOST_COLUMNS} columns, but the model has "
                f"{len(model.names)}. Choose them with columns= in fit, or with --columns."
            )
        scatter = scatter_of(model, table, _ROWS)
        ties = np.triu(abs(model.gaussian.corr) + 1, k=1)  # the closest pair is drawn first
        x, y = map(int, np.unravel_index(ties.argmax(), ties.shape))
        return cls(model, scatter, scatter.ranges(), model.given().summary(), setup, (x, y))

    def after(self, event: Event) -> Self:
        part, rest = event.split()
        if part == "axis":
            axis, column = rest.position(self.pair), event.choice(self.model.names)
            other = self.pair[axis] if column == self.pair[1 - axis] else self.pair[1 - axis]
            pair = (other, column) if axis else (column, other)
            return replace(self, pair=pair, pins=self._without(column))
        column = rest.position(self.model.names)
        if part not in ("slide", "pin") or column in self.pair:
            raise event.unknown()
        if event.value in ("", None):
            return replace(self, pins=self._without(column))
        value = event.number() if part == "pin" else self._slid(column, event.number())
        return replace(self, pins={**self.pins, column: value})

    def scene(self) -> Part:
        names, pair = self.model.names, [self.model.names[i] for i in self.pair]
        facts = {names[column]: value for column, value in sorted(self.pins.items())}
        prediction = self.model.given(facts)
        summary = prediction.summary()
        header, *rows = ([row[0], row[1], *row[3:]] for row in summary.cells(MOST_COLUMNS))
        options, count = list(map(str, names)), f"{self.model.n:,.0f} rows"
        choices = [
            scene.field("choice", f"axis.{axis}", label, self.pair[axis], options=options)
            for axis, label in enumerate(["across", "up"])
        ]
        sliders = self._columns(summary, (row[1] for row in rows))
        title = f"Given {len(facts)} pinned" if facts else f"From {count}"
        numbers = scene.table(title, "orange" if facts else "blue", rows, ["", *header[1:]])
        return {
            "hint": "Move a slider to pin a column. The others tighten, and rows near it light up."
            + " These people are simulated: for a table of yours, run covary explore TABLE."
            * self.simulated,
            "chart": self._chart(prediction.gaussian[pair]),
            "controls": [
                scene.group("Draw", "stacked", choices),
                scene.group("Columns and 95% intervals", "", sliders),
            ],
            "numbers": [{**numbers, "notes": summary.notes}],
            "code": [
                IMPORT,
                *self.setup,
                f"rest = model.given({keywords(facts)})",
                "rest.summary()",
                f"ellipse = rest.gaussian[{literal(pair)}].ellipse(0.95)",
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

    def _chart(self, conditional: Gaussian) -> Part:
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
                slider=None if i in self.pair else f"slide.{i}",
            )
            for i, (name, (at, *ends)) in enumerate(zip(self.model.names, shares, strict=True))
        ]
