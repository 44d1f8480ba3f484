"""Scenes, from events. Every number that a scene shows must come out of the code that it shows."""

import ast
import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import covary as cv
from covary.explorer.events import Event
from covary.explorer.state import as_json, opened_on, start, step

AWKWARD = ["<b>x</b>", "$a_1$", 'it\'s "a\\b"\n', "class", "µ", "facts"]
ALL_ON = [("slice", True), ("probe", True), ("axes", True)]


def play(*events, state=None):
    state = state or start()
    for event in [("show",), *events]:
        state, scene = step(state, Event(*event))
    return json.loads(as_json(scene))


def numbers(scene, title):
    (table,) = (each for each in scene["numbers"] if each["title"].startswith(title))
    return {name: cells[0] if len(cells) == 1 else cells for name, *cells in table["rows"]}


def values(scene):
    return {f["id"]: f["value"] for group in scene["controls"] for f in group["fields"]}


def handle(scene, id):
    return next(each["at"] for each in scene["chart"]["handles"] if each["id"] == id)


def floats_in(result):
    if isinstance(result, tuple):
        return [number for each in result for number in floats_in(each)]
    if hasattr(result, "estimate"):
        return floats_in((result.estimate, result.sd, result.low, result.high))
    return np.ravel(getattr(result, "probabilities", result)).astype(float).tolist()


def assert_reproduced(scene, **names):
    computed = []
    for node in ast.parse("\n".join(scene["code"])).body:
        if isinstance(node, ast.Expr):
            computed += floats_in(eval(ast.unparse(node), names))
        else:
            exec(ast.unparse(node), names)
    cells = (cell for table in scene["numbers"] for row in table["rows"] for cell in row[1:])
    shown = [found for cell in cells if (found := re.fullmatch(r"(-?\d+\.?(\d*))(%?)", cell))]
    assert shown
    for found in shown:
        errors = np.multiply(computed, 100 if found[3] else 1) - float(found[1])
        assert abs(errors).min() <= 0.5001 * 10.0 ** -len(found[2]), found[0]


class TestShape:
    @pytest.mark.parametrize(("height", "mean"), [(190, "84.40"), (160, "62.80")])
    def test_the_slice_follows_the_regression_line_at_one_width(self, height, mean):
        scene = play(("slice", True), ("slice.value", height))
        expected = {"mean": mean, "sd": "9.60", "regression slope": "0.720"}
        assert numbers(scene, f"weight given height = {height}") == expected

    def test_the_probe_has_both_distances(self):
        state = opened_on(cv.Gaussian([1, 2], cov=[[2, 1.2], [1.2, 1]]), None)
        scene = play(("probe", True), ("probe.0", 3), ("probe.1", 2), state=state)
        assert numbers(scene, "Distance") == {"Mahalanobis": "2.67", "Euclidean": "2.00"}

    @pytest.mark.parametrize("arm", ["g.arm.0", "g.arm.1"])
    def test_a_handle_follows_the_pointer_and_the_ellipse_follows_the_handle(self, arm):
        scene = play((arm, [0.5, 0.9]))
        assert handle(scene, arm) == [0.5, 0.9]
        assert values(scene)["g.corr"] == 0
        assert values(scene)["g.sd.1"] == pytest.approx(0.4 * 90 / 2.4477, abs=0.05)

    def test_a_handle_that_is_not_moved_changes_nothing(self):
        assert values(play(("g.arm.0", handle(play(), "g.arm.0")))) == values(play())

    def test_a_drag_keeps_the_frame_and_a_typed_value_moves_it(self):
        assert play(("g.center", [0.95, 0.9]))["chart"]["axes"] == play()["chart"]["axes"]
        assert handle(play(("g.mean.0", "1e4")), "g.center") == [0.5, 0.5]

    def test_a_singular_ellipse_is_ordinary(self):
        scene = play(*ALL_ON, ("g.corr", 1), ("slice.value", 190))
        assert numbers(scene, "weight given")["mean"] == "94"
        assert numbers(scene, "Distance")["Mahalanobis"] == "∞"

    @pytest.mark.parametrize("names", [("weight", "height"), (0, 1), AWKWARD[1:3], AWKWARD[3:5]])
    def test_the_code_gives_the_numbers(self, names):
        state = opened_on(cv.Gaussian([70, 170], sd=[12, 10], corr=0.6, names=names), None)
        drags = ("g.arm.1", [0.3, 0.6]), ("g.center", [0.4, 0.45]), ("slice.point", [0, 0.7])
        assert_reproduced(play(*ALL_ON, *drags, state=state))


class TestFusion:
    def test_the_fused_gaussian_and_the_surprise(self):
        typed = {"mean.0": 0, "mean.1": 0, "sd.0": 1, "sd.1": 1, "corr": 0}
        events = [(f"{id}.{part}", v) for id in ("position", "gps") for part, v in typed.items()]
        scene = play(("view", "fusion"), *events, ("gps.mean.0", 6))
        assert numbers(scene, "Fused")["mean"] == ["3.000", "0.000"]
        assert numbers(scene, "Fused")["sd"] == ["0.707", "0.707"]
        assert numbers(scene, "GPS") == {"surprise, in sds": "4.24", "verdict": "implausible"}

    @pytest.mark.parametrize("switches", [[("gps", False)], [("lidar", True), ("radar", True)]])
    def test_the_code_gives_the_numbers(self, switches):
        assert_reproduced(play(("view", "fusion"), ("gps.center", [0.2, 0.7]), *switches))


class TestDrive:
    PLAY = ("view", "fusion"), ("play",), *[("tick",)] * 20

    def sd_after(self, *off):
        scene = play(*self.PLAY, *[(sensor, False) for sensor in off], *[("tick",)] * 30)
        return float(numbers(scene, "Estimate at 5.0 s")["x"][1])

    def test_each_sensor_that_is_off_widens_the_estimate(self):
        sds = [self.sd_after(*["lidar", "gps", "imu"][:count]) for count in range(4)]
        assert sds == sorted(set(sds))

    def test_a_state_can_be_stepped_twice(self):
        state = start()
        for event in self.PLAY:
            state = step(state, Event(*event))[0]
        assert play(*[("tick",)] * 6, state=state) == play(*[("tick",)] * 6, state=state)

    def test_a_pause_stops_the_clock(self):
        assert numbers(play(*self.PLAY, ("play",), ("tick",)), "Estimate at 2.0 s")

    def test_the_code_gives_the_numbers(self):
        ticks = [("tick",)] * 12
        switches = ("gps", False), ("imu", False), *ticks, ("imu", True), ("lidar", False), *ticks
        assert_reproduced(play(*self.PLAY, *switches))


class TestJoint:
    def test_margins_and_conditionals(self):
        scene = play(("view", "joint"), ("given.0.2", True))
        margins = [edge["margin"] for edge in scene["grid"]["edges"]]
        assert margins == [["0.450", "0.350", "0.200"], ["0.300", "0.290", "0.410"]]
        assert [*numbers(scene, "mood given weather = rainy").values()] == [
            "0.750",
            "0.200",
            "0.050",
        ]

    def test_edited_cells_are_divided_by_their_total(self):
        scene = play(("view", "joint"), ("cell.0.0", "1.05"))
        assert scene["grid"]["edges"][0]["margin"] == ["0.725", "0.175", "0.100"]
        assert "sum to 2" in scene["hint"]

    def test_the_code_gives_the_numbers(self):
        table = cv.JointTable.from_counts([[1, 2], [3, 5]], {"a b": AWKWARD[1:3], "if": [0, 1.5]})
        events = ("cell.1.0", "0.4"), ("given.0.1", True)
        assert_reproduced(play(*events, state=opened_on(table, None)))


class TestData:
    @pytest.fixture
    def table(self):
        rng = np.random.default_rng(0)
        return pl.DataFrame(np.exp(rng.normal(size=(80, 6)) + rng.normal(size=(80, 1))), AWKWARD)

    def test_a_pin_tightens_the_intervals(self):
        before, after = (play(("view", "data"), *pins) for pins in ([], [("pin.3", "180")]))
        low, high = map(float, numbers(after, "Given 1")["height"][1:])
        wide_low, wide_high = map(float, numbers(before, "From 500")["height"][1:])
        assert (high - low) / (wide_high - wide_low) == pytest.approx(np.sqrt(1 - 0.9**2), abs=0.04)
        assert play(("view", "data"), ("pin.3", "180"), ("pin.3", "")) == before

    def test_drawing_a_pinned_column_releases_it(self):
        scene = play(("view", "data"), ("slide.2", 0.7), ("axis.0", 2), ("axis.1", 2))
        assert [axis["label"] for axis in scene["chart"]["axes"]] == ["weight", "waist"]
        assert values(scene)["pin.2"] is None

    @pytest.mark.parametrize("column", range(2, 6))
    def test_the_code_gives_the_numbers(self, table, column):
        events = ("axis.0", 0), ("axis.1", 1), (f"slide.{column}", 0.3)
        assert_reproduced(play(*events, state=opened_on(table, None)), table=table)
        model = cv.fit(table, log=AWKWARD[1:4])
        assert_reproduced(play(*events, state=opened_on(model, table)), model=model)

    def test_the_example_reproduces_itself(self):
        assert_reproduced(play(("view", "data"), ("slide.2", 0.7), ("pin.3", "180")))

    def test_a_long_table_gives_a_short_scene(self):
        rows = np.random.default_rng(0).normal(size=(20_000, 2))
        marks = play(state=opened_on(rows, None))["chart"]["marks"]
        assert max(len(mark["points"]) for mark in marks) == 2 * 1500


@pytest.mark.parametrize(
    ("events", "text"),
    [
        ([("g.corr", "1.5")], "from -1 to 1"),
        ([("g.sd.0", "-1")], "cannot be negative"),
        ([("g.mean.0", "")], "not a number"),
        ([("g.mean.0", "nan")], "out of range"),
        ([("slice", True), ("g.sd.1", "0")], "contradict"),
        ([("view", "joint"), ("cell.0.0", "-1")], "cannot be negative"),
        ([("view", "joint"), ("cell.3.0", "1")], "no such control"),
        ([("view", "joint"), *[(f"cell.0.{j}", 0) for j in range(3)], ("given.0.0", True)], "zero"),
    ],
)
def test_an_impossible_setting_gets_a_message_and_keeps_the_picture(events, text):
    scene = play(*events)
    message = scene.pop("message")
    assert message["id"] == events[-1][0]
    assert text in message["text"]
    assert scene == play(*events[:-1])


TYPED = st.sampled_from([0, 1, -1, 2, 1e-50, 1e50, -1e50, 1e17, 1e-9, "x", None]) | st.floats(0, 1)
PLACES = st.lists(st.sampled_from([0, 0.5, 1]) | st.floats(0, 1), min_size=2, max_size=2)


@pytest.mark.parametrize("view", ["shape", "fusion", "data"])
@settings(max_examples=40)
@given(data=st.data())
def test_any_use_of_the_controls_gives_a_scene(view, data):
    state = start()
    for event in [*ALL_ON, ("view", view)]:
        state, scene = step(state, Event(*event))
    for _ in range(6):
        handles = [each["id"] for each in scene["chart"].get("handles", [])]
        id = data.draw(st.sampled_from([*values(scene), *handles]))
        state, scene = step(state, Event(id, data.draw(PLACES if id in handles else TYPED)))
        assert len(as_json(scene)) < 100_000
