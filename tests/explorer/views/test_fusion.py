import pytest

from tests.explorer.scenes import assert_reproduced, numbers, play


def test_the_fused_gaussian_and_the_surprise():
    typed = {"mean.0": 0, "mean.1": 0, "sd.0": 1, "sd.1": 1, "corr": 0}
    events = [(f"{id}.{part}", v) for id in ("position", "gps") for part, v in typed.items()]
    scene = play(("view", "fusion"), *events, ("gps.mean.0", 6))
    assert numbers(scene, "Fused")["mean"] == ["3.000", "0.000"]
    assert numbers(scene, "Fused")["sd"] == ["0.707", "0.707"]
    assert numbers(scene, "GPS") == {"surprise, in sds": "4.24", "verdict": "implausible"}


@pytest.mark.parametrize("switches", [[("gps", False)], [("lidar", True), ("radar", True)]])
def test_the_code_gives_the_numbers(switches):
    assert_reproduced(play(("view", "fusion"), ("gps.center", [0.2, 0.7]), *switches))
