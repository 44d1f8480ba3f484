"""Steps, cycles and future times, against pandas' calendar."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from covary.models.time_series.clock import Clock


def clock_of(times):
    return Clock.of(times, np.zeros(len(times), int))


@pytest.mark.parametrize(
    ("step", "cycles"),
    [
        ("15min", {"daily": 96, "weekly": 672, "yearly": 35063.28}),
        ("h", {"daily": 24, "weekly": 168, "yearly": 8765.82}),
        ("bh", {"daily": 8, "weekly": 40, "yearly": 2087.1}),
        ("D", {"weekly": 7, "yearly": 365.2425}),
        ("B", {"weekly": 5, "yearly": 260.8875}),
        ("W", {"yearly": 52.1775}),
        ("MS", {"yearly": 12}),
        ("ME", {"yearly": 12}),
        ("QE", {"yearly": 4}),
        ("YS", {}),
    ],
)
def test_the_step_gives_the_cycles_and_the_future(step, cycles):
    times = pd.date_range("1811-03-07 09:00", periods=330, freq=step, unit="us").to_numpy()
    kept = np.r_[np.flatnonzero(np.random.default_rng(0).random(299) < 0.9), 299]
    clock = clock_of(times[kept])
    assert clock.cycles == pytest.approx(cycles)
    assert_allclose(np.diff(clock.positions(times)), 1)
    assert_array_equal(clock.after(times[[299]], 30)[0], times[300:])


def test_absent_rows_become_empty_steps_and_series_start_afresh():
    times, series = np.array([0, 2, 4, 10, 3, 5.0]), np.array([0, 0, 0, 0, 1, 1])
    grid, place = Clock.of(times, series).lay(1, times, series)
    assert place.tolist() == [0, 1, 2, 5, 6, 7]
    assert grid.age.tolist() == [0, 1, 2, 3, 4, 5, 0, 1]


def test_a_stray_time_does_not_make_the_grid_huge():
    times = np.r_[np.arange(100.0), 1e15]
    grid, _ = clock_of(times).lay(1, times, np.zeros(101, int))
    assert grid.age.tolist() == [*range(100), 0]
