import covary as cv
from covary.explorer.state import opened_on
from tests.explorer.scenes import AWKWARD, assert_reproduced, numbers, play


def test_margins_and_conditionals():
    scene = play(("view", "joint"), ("given.0.2", True))
    margins = [edge["margin"] for edge in scene["grid"]["edges"]]
    assert margins == [["0.450", "0.350", "0.200"], ["0.300", "0.290", "0.410"]]
    assert [*numbers(scene, "mood given weather = rainy").values()] == [
        "0.750",
        "0.200",
        "0.050",
    ]


def test_edited_cells_are_divided_by_their_total():
    scene = play(("view", "joint"), ("cell.0.0", "1.05"))
    assert scene["grid"]["edges"][0]["margin"] == ["0.725", "0.175", "0.100"]
    assert "sum to 2" in scene["hint"]


def test_the_code_gives_the_numbers():
    table = cv.JointTable.from_counts([[1, 2], [3, 5]], {"a b": AWKWARD[1:3], "if": [0, 1.5]})
    events = ("cell.1.0", "0.4"), ("given.0.1", True)
    assert_reproduced(play(*events, state=opened_on(table, None)))


def test_expectations_are_those_of_the_lesson():
    expected = numbers(play(("view", "joint")), "Expected score of mood")
    assert list(expected.values()) == ["0.110", "0.556", "0.000", "-0.700"]


def test_an_outcome_that_cannot_happen_has_no_expectation():
    scene = play(("view", "joint"), *[(f"cell.0.{j}", 0) for j in range(3)])
    assert numbers(scene, "Expected")["given weather = sunny"] == "?"
