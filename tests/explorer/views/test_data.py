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
    assert values(scene)["pin.2"] > 84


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
