import pytest

import covary as cv
from covary.explorer.state import opened_on
from tests.explorer.scenes import ALL_ON, AWKWARD, assert_reproduced, handle, numbers, play, values


@pytest.mark.parametrize(("height", "mean"), [(190, "84.40"), (160, "62.80")])
def test_the_slice_follows_the_regression_line_at_one_width(height, mean):
    scene = play(("slice", True), ("slice.value", height))
    expected = {"mean": mean, "sd": "9.60", "regression slope": "0.720"}
    assert numbers(scene, f"weight given height = {height}") == expected


def test_the_probe_has_both_distances():
    state = opened_on(cv.Gaussian([1, 2], cov=[[2, 1.2], [1.2, 1]]), None)
    scene = play(("probe", True), ("probe.0", 3), ("probe.1", 2), state=state)
    assert numbers(scene, "Distance") == {"Mahalanobis": "2.67", "Euclidean": "2.00"}


@pytest.mark.parametrize("arm", ["g.arm.0", "g.arm.1"])
def test_a_handle_follows_the_pointer_and_the_ellipse_follows_the_handle(arm):
    scene = play((arm, [0.5, 0.9]))
    assert handle(scene, arm) == [0.5, 0.9]
    assert values(scene)["g.corr"] == 0
    assert values(scene)["g.sd.1"] == pytest.approx(0.4 * 90 / 2.4477, abs=0.05)


def test_a_handle_that_is_not_moved_changes_nothing():
    assert values(play(("g.arm.0", handle(play(), "g.arm.0")))) == values(play())


def test_a_drag_keeps_the_frame_and_a_typed_value_moves_it():
    assert play(("g.center", [0.95, 0.9]))["chart"]["axes"] == play()["chart"]["axes"]
    assert handle(play(("g.mean.0", "1e4")), "g.center") == [0.5, 0.5]


def test_a_singular_ellipse_is_ordinary():
    scene = play(*ALL_ON, ("g.corr", 1), ("slice.value", 190))
    assert numbers(scene, "weight given")["mean"] == "94"
    assert numbers(scene, "Distance")["Mahalanobis"] == "∞"


@pytest.mark.parametrize("names", [("weight", "height"), (0, 1), AWKWARD[1:3], AWKWARD[3:5]])
def test_the_code_gives_the_numbers(names):
    state = opened_on(cv.Gaussian([70, 170], sd=[12, 10], corr=0.6, names=names), None)
    drags = ("g.arm.1", [0.3, 0.6]), ("g.center", [0.4, 0.45]), ("slice.point", [0, 0.7])
    assert_reproduced(play(*ALL_ON, *drags, state=state))
