from covary.explorer.events import Event
from covary.explorer.state import start, step
from tests.explorer.scenes import assert_reproduced, numbers, play

PLAY = ("view", "fusion"), ("play",), *[("tick",)] * 20


def sd_after(*off):
    scene = play(*PLAY, *[(sensor, False) for sensor in off], *[("tick",)] * 30)
    return float(numbers(scene, "Estimate at 5.0 s")["x"][1])


def test_each_sensor_that_is_off_widens_the_estimate():
    sds = [sd_after(*["lidar", "gps", "imu"][:count]) for count in range(4)]
    assert sds == sorted(set(sds))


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
