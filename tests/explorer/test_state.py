import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covary.explorer.events import Event
from covary.explorer.state import as_json, start, step
from tests.explorer.scenes import ALL_ON, play, values


@pytest.mark.parametrize(
    ("events", "text"),
    [
        ([("g.corr", "1.5")], "from -1 to 1"),
        ([("g.sd.0", "-1")], "cannot be negative"),
        ([("g.mean.0", "")], "not a number"),
        ([("g.mean.0", "1,500")], "could be 1500 or 1.500"),
        ([("g.mean.0", "1,500.5")], "not a number"),
        ([("view", "fusion"), ("position.sd.0", 0), ("gps.sd.0", 0)], "exact, and disagree"),
        ([("g.mean.0", "nan")], "out of range"),
        ([("slice", True), ("g.sd.1", "0")], "height is always 170"),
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


@pytest.mark.parametrize(
    "events",
    [
        [
            *ALL_ON,
            ("g.center", [0.9, 0.8]),
            ("slice.given", 0),
            ("probe.0", 99),
            ("samples", False),
        ],
        [("view", "fusion"), ("lidar", True), ("lidar.sd.0", 4), ("gps", False)],
        [("view", "fusion"), ("play",), ("gps", False), *[("tick",)] * 12, ("play",)],
        [("view", "joint"), ("cell.0.1", 2), ("score.0.2", 5), ("scored", 0), ("given.1.0", True)],
        [("view", "data"), ("axis.0", 2), ("slide.2", 0.3), ("pin.1", "71,5")],
    ],
)
def test_a_views_settings_restore_its_scene(events):
    scene = play(*events)
    assert "message" not in scene
    assert play(("restore", [[("view", scene["view"]), *scene["settings"]]])) == scene


def test_work_that_cannot_be_restored_loses_no_other():
    work = [[("view", "joint"), ("cell.9.9", 1)], [3], [("g.corr", 0.1)]]
    scene = play(("restore", work))
    assert "Not all was restored" in scene.pop("message")["text"]
    assert scene == play(("g.corr", 0.1))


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
