"""The autoregression on arrays, against dense conditioning and processes whose truth is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from covary.models.time_series import series
from covary.models.time_series.autoregression import Autoregression, Holes
from covary.models.time_series.clock import StepGrid
from covary.models.time_series.predictors import Predictors
from covary.models.time_series.series import TimeSeries, fit_series
from covary.models.time_series.timeline import Timeline


def simulate(n, seed=0, memory=0.9):
    rng = np.random.default_rng(seed)
    truth = lfilter([1], [1, -memory], rng.normal(size=(n, 2)) @ [[1, 0.6], [0, 0.8]], axis=0)
    return truth, np.where(rng.random(truth.shape) < 0.15, np.nan, truth)


def fitted(values, times=None):
    timeline = Timeline.of(np.arange(len(values), dtype=float) if times is None else times)
    return fit_series(values, timeline, always=True)[0], timeline


def fills(model, values, timeline):
    return model.fill(values, timeline, np.isnan(values)).values.T


def test_holes_equal_conditioning_the_whole_joint():
    n, slopes, root = 90, np.array([[0.7, 0.2], [-0.1, 0.5]]), np.array([[1.0, 0.5], [0, 0.7]])
    coefficients = np.array([np.zeros((3, 2)), [[0, 0], *slopes]])
    whiteners = np.linalg.inv([2 * root, root])
    process = Autoregression(Predictors({}, 1, 0), coefficients, whiteners, np.zeros((3, 3)))
    # The rows are the noise times this matrix, and the first row's noise is twice as large.
    spread = sum(
        np.kron(np.eye(n, k=k), root @ np.linalg.matrix_power(slopes, k)) for k in range(n)
    )
    spread[:2] *= 2
    cov, rng = spread.T @ spread, np.random.default_rng(0)
    cells, missing = 0.3 * rng.normal(size=2 * n) @ spread, rng.random(2 * n) < 0.5
    values = np.where(missing, np.nan, cells).reshape(n, 2)
    holes = Holes(process, StepGrid(values, np.arange(n), np.arange(n)))

    precision = np.linalg.inv(cov[np.ix_(~missing, ~missing)])
    gain = cov[np.ix_(missing, ~missing)] @ precision
    left = cov[np.ix_(missing, missing)] - gain @ cov[np.ix_(~missing, missing)]
    assert_allclose(holes.mean[holes.missing], gain @ cells[~missing], atol=1e-10)
    assert_allclose(holes.variances, left.diagonal())
    shifts = holes.draws(np.eye(2 * n).reshape(n, 2, -1)) - holes.mean[holes.missing, None]
    assert_allclose(shifts @ shifts.T, left, atol=1e-10)
    mean, variance = holes.leave_one_out()
    assert_allclose(variance, 1 / precision.diagonal())
    assert_allclose(mean, cells[~missing] - precision @ cells[~missing] * variance, atol=1e-10)


def test_errors_are_as_large_as_the_sds_say_and_so_are_draws():
    truth, values = simulate(3000)
    model, timeline = fitted(values)
    mean, sd = fills(model, values, timeline)
    assert 0.9 < np.std((truth[np.isnan(values)] - mean) / sd) < 1.05
    drawn = model.draw(values, timeline, np.isnan(values), np.random.default_rng(0), 20).values
    assert np.std((drawn.T - mean) / sd) == pytest.approx(1, abs=0.03)


def test_pieces_change_nothing(monkeypatch):
    _, values = simulate(4000, memory=1)
    values[1500:2400, 0] = np.nan
    model, timeline = fitted(values)
    model = replace(
        model, process=replace(model.process, error_factor=0 * model.process.error_factor)
    )
    whole = fills(model, values, timeline)
    monkeypatch.setattr(series, "_PIECE", 400)
    assert len(list(model._pieces(values, timeline, np.isnan(values)))) > 3
    mean, sd = fills(model, values, timeline)
    assert_allclose(mean, whole[0], atol=1e-4)
    assert_allclose(sd, whole[1], rtol=0.05)  # volatility is not judged from across the outage


def test_units_and_the_order_of_rows_change_nothing():
    _, values = simulate(300)
    model, timeline = fitted(values)
    mean, sd = fills(model, values, timeline)
    other = 1e9 + 1e6 * values[::-1]
    model, timeline = fitted(other, 7e-9 * np.arange(300.0)[::-1])
    row, column, found = model.fill(other, timeline, np.isnan(other))
    found = found[np.lexsort((column, -row))]
    assert_allclose(found.T, [1e9 + 1e6 * mean, 1e6 * sd], rtol=1e-6)


@pytest.mark.parametrize("size", [30, 1e6])
def test_spikes_do_not_spoil_the_fills_beside_them(size):
    truth, values = simulate(1000)
    beside = np.roll(np.isnan(values), 1, axis=0) & (np.arange(1000) % 10 == 0)[:, None]
    errors = []
    for table in values, values + size * beside:
        model, timeline = fitted(table)
        errors.append(np.std(fills(model, table, timeline)[0] - truth[np.isnan(values)]))
    assert errors[1] < 1.1 * errors[0]


def test_a_jump_is_not_a_spike():
    _, values = simulate(400, memory=0.5)
    values[200:] += 100
    values[199:202, 0] = 0, 100, np.nan
    model, timeline = fitted(values)
    row, column, found = model.fill(values, timeline, np.isnan(values))
    assert found[(row == 201) & (column == 0), 0] == pytest.approx(100, abs=5)


def test_uneven_times_weigh_the_nearer_neighbour():
    rng = np.random.default_rng(0)
    times = np.cumsum(gaps := rng.exponential(size=2000))
    truth = np.cumsum(np.sqrt(gaps) * rng.normal(size=2000))
    hidden = rng.random(2000) < 0.15
    values = np.where(hidden, np.nan, truth)[:, None]
    model, timeline = fitted(values, times)
    best = np.interp(times[hidden], times[~hidden], truth[~hidden])  # exact for a random walk
    error = np.std(fills(model, values, timeline)[0] - truth[hidden])
    assert error < 1.03 * np.std(best - truth[hidden])


def test_forecasts_of_short_series_include_the_error_of_the_fit():
    inside = []
    for seed in range(40):
        truth = simulate(50, seed, memory=1)[0] + 0.5 * np.arange(50)[:, None]
        model, timeline = fitted(truth[:30])
        mean, sd = model.forecast(truth[:30], timeline, 20)[1].values.T
        inside.append(abs(mean - truth[30:].ravel()) < 1.96 * sd)
    assert 0.9 < np.mean(inside) < 0.99


def test_a_straight_line_continues():
    values = np.arange(20.0)[:, None]
    model, timeline = fitted(values)
    times, cells = model.forecast(values, timeline, 50)
    assert_array_equal(times[0], np.arange(20, 70))
    assert_allclose(cells.values[:, 0], np.arange(20, 70), rtol=0.01)


def test_a_cycle_is_found_where_the_times_imply_none():
    truth, _ = simulate(400)
    pattern = 5 * np.random.default_rng(1).normal(size=(9, 2))
    assert fitted(truth + pattern[np.arange(400) % 9])[0].process.predictors.cycles == {"other": 9}
    assert not fitted(truth)[0].process.predictors.cycles


def test_rows_that_are_independent_get_no_model():
    timeline = Timeline.of(np.arange(200.0))
    for seed in range(30):
        assert fit_series(np.exp(simulate(200, seed, memory=0)[1]), timeline, always=False) is None
    assert fit_series(simulate(200, memory=0.5)[1], timeline, always=False) is not None


def test_a_record_gives_the_same_bits():
    _, values = simulate(200)
    model, timeline = fitted(
        values, np.datetime64("2020-01-01", "us") + np.arange(200).astype("m8[h]")
    )
    loaded = TimeSeries.from_record(json.loads(json.dumps(model.to_record())), 2)
    assert_array_equal(fills(loaded, values, timeline), fills(model, values, timeline))
