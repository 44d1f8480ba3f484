import math

import pytest

from covary.explorer.events import Event
from covary.explorer.state import start, step
from tests.explorer.scenes import assert_reproduced, numbers, play

PLAY = ("view", "fusion"), ("play",), *[("tick",)] * 20


def at(seconds):
    """The state that far into the drive, with every sensor on."""
    place = {"step": 10 * seconds, "gaps": {"gps": [], "imu": [], "lidar": []}, "playing": True}
    events = [("view", "fusion"), ("play", None), ("seek", place)]
    return step(start(), Event("restore", [events]))[0]


def spread_after(state, *events):
    estimate = numbers(play(*events, *[("tick",)] * 40, state=state), "Estimate")
    return math.hypot(float(estimate["x"][1]), float(estimate["y"][1]))


@pytest.mark.parametrize(("sensor", "seconds"), [("gps", 8), ("lidar", 36), ("imu", 48)])
def test_each_sensor_has_a_stretch_where_it_matters(sensor, seconds):
    state = at(seconds)
    assert spread_after(state, (sensor, False)) > 1.5 * spread_after(state)


def test_the_drive_loops_with_its_switches_as_they_are():
    scene = play(("imu", False), ("tick",), ("tick",), state=at(70))
    assert numbers(scene, "Estimate at 0.1 s")
    assert [group["switch"]["value"] for group in scene["controls"]] == [True, False, True]


def test_a_state_can_be_stepped_twice():
    state = start()
    for event in PLAY:
        state = step(state, Event(*event))[0]
    assert play(*[("tick",)] * 6, state=state) == play(*[("tick",)] * 6, state=state)


def test_a_pause_stops_the_clock():
    assert numbers(play(*PLAY, ("play",), ("tick",)), "Estimate at 2.0 s")


def test_the_code_gives_the_numbers():
    ticks = [("tick",)] * 12
    switches = ("gps", False), ("imu", False), *ticks, ("imu", True), ("lidar", False), *ticks
    assert_reproduced(play(*PLAY, *switches))
