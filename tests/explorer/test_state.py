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
