import itertools

import numpy as np
import polars as pl
import pytest

import covary as cv
from covary.explorer.state import opened_on
from tests.explorer.scenes import AWKWARD, assert_reproduced, numbers, play, values


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pl.DataFrame(np.exp(rng.normal(size=(80, 6)) + rng.normal(size=(80, 1))), AWKWARD)


def test_a_pin_tightens_the_intervals():
    before, after = (play(("view", "data"), *pins) for pins in ([], [("pin.3", "180")]))
    low, high = map(float, numbers(after, "Given 1")["height"][1:])
    wide_low, wide_high = map(float, numbers(before, "From 500")["height"][1:])
    assert (high - low) / (wide_high - wide_low) == pytest.approx(np.sqrt(1 - 0.9**2), abs=0.04)
    assert play(("view", "data"), ("pin.3", "180"), ("pin.3", "")) == before


def test_a_drawn_column_keeps_its_pin():
    scene = play(("view", "data"), ("slide.2", 0.7), ("axis.0", 2), ("axis.1", 2))
    assert [axis["label"] for axis in scene["chart"]["axes"]] == ["arm_span", "waist"]
    assert float(values(scene)["pin.2"]) > 84


@pytest.mark.parametrize("column", range(2, 6))
def test_the_code_gives_the_numbers(table, column):
    events = ("axis.0", 0), ("axis.1", 1), (f"slide.{column}", 0.3)
    assert_reproduced(play(*events, state=opened_on(table, None)))
    model = cv.fit(table, log=AWKWARD[1:4])
    assert_reproduced(play(*events, state=opened_on(model, table)))


def test_the_example_reproduces_itself():
    assert_reproduced(play(("view", "data"), ("slide.2", 0.7), ("pin.3", "180")))


def test_a_long_table_gives_a_short_scene():
    rows = np.random.default_rng(0).normal(size=(20_000, 2))
    marks = play(state=opened_on(rows, None))["chart"]["marks"]
    assert max(len(mark["points"]) for mark in marks) == 2 * 1500


@pytest.fixture(scope="module")
def birds(penguins_csv):
    return opened_on(penguins_csv, None)


def pin(state, name, value):
    return f"pin.{state.views['data'].model.names.index(name)}", value


def test_levels_and_ranges_are_facts_and_levels_have_probabilities(birds):
    pins = (
        pin(birds, "sex", 0),
        pin(birds, "body_mass_g", ">4800"),
        pin(birds, "year", "2008 to 2009"),
    )
    scene = play(*pins, state=birds)
    assert (
        'sex="female", year=cv.between(2008, 2009), body_mass_g=cv.above(4800)' in scene["code"][2]
    )
    assert float(numbers(scene, "species")["Gentoo"]) > 0.9  # as all such birds in the table are
    assert_reproduced(scene)
    assert play(("restore", [scene["settings"]]), state=birds) == scene


def test_a_slider_gives_legal_values_and_moves_a_range_whole(birds):
    (year, _), mass = pin(birds, "year", None), pin(birds, "body_mass_g", "3000..3500")
    slides = [(id.replace("pin", "slide"), 0.61) for id in (year, mass[0])]
    pins = values(play(mass, *slides, state=birds))
    low, high = map(int, pins[mass[0]].split(".."))
    assert (pins[year], high - low, low > 4000) == ("2008", 500, True)


def test_only_a_far_pin_is_called_an_extrapolation(birds):
    near, far = (play(pin(birds, "body_mass_g", grams), state=birds) for grams in (4000, 4))
    assert (near["warnings"], "extrapolation" in far["warnings"][0]) == ([], True)


def test_the_lit_rows_are_those_of_the_pinned_level(birds, penguins_csv):
    scene = play(pin(birds, "island", 2), state=birds)
    (lit,) = (mark for mark in scene["chart"]["marks"] if "lit" in mark["role"])
    rows = pl.read_csv(penguins_csv, null_values="NA").filter(island="Torgersen")
    assert len(lit["points"]) == 2 * rows["body_mass_g"].count()
    assert scene["chart"]["legend"][0] == ["Adelie", lit["role"].split()[0]]


_X, _NOISE = np.random.default_rng(0).normal(size=(2, 120))
_SIDE = np.where(_X + _NOISE > 0, "right", "left")
TWO_COLUMNS = {
    "numbers": {"a": _X, "b": _X**2 + _NOISE / 4},
    "a copy": {"a": _X, "b": 2 * _X},
    "a constant": {"a": _X, "b": np.ones(120)},
    "many zeros": {"a": _X, "b": np.maximum(_X + _NOISE, 0)},
    "a category": {"a": _X, "b": _SIDE},
    "categories": {"a": _X > 0, "b": _SIDE},
    "three rows": {"a": _X[:3], "b": _NOISE[:3]},
}


@pytest.mark.parametrize("kind", TWO_COLUMNS)
def test_either_of_two_columns_can_be_pinned_or_both(kind):
    state = opened_on(pl.DataFrame(TWO_COLUMNS[kind]), None)
    for column in "01":
        assert "Given 1" in play((f"pin.{column}", 1), state=state)["numbers"][0]["title"]
    for first, second in itertools.product([1, ">0.5", "<1e9", "1e9", "-9..-8"], [1, "0..2", ""]):
        scene = play(("pin.0", first), ("pin.1", second), state=state)
        assert "observe" not in scene.get("message", {}).get("text", "")


def test_a_log_column_is_pinned_above_zero(table):
    state = opened_on(cv.fit(table, log=AWKWARD[1:2]), table)
    assert "above 0" in play(("pin.1", 0), state=state)["message"]["text"]


def test_a_pinned_axis_draws_the_interval_that_the_numbers_give(birds):
    scene = play(pin(birds, "flipper_length_mm", 210), state=birds)
    (bar,) = (mark for mark in scene["chart"]["marks"] if "bold" in mark["role"])
    shares, grams = np.array(scene["chart"]["axes"][1]["ticks"], float).T
    drawn = np.interp(np.divide(bar["points"][1::2], 10_000), shares, grams)
    assert drawn == pytest.approx(
        np.array(numbers(scene, "Given")["body_mass_g"][1:], float), abs=2
    )
