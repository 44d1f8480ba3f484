"""Laws of the default fit, and what it learns that one Gaussian cannot."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary import kernels


@pytest.fixture(scope="module")
def holed(penguins_csv):
    table = pd.read_csv(penguins_csv)
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.2)


def test_units_and_order_change_nothing(holed):
    scale = {"delta15n": 1e12, "bill_depth_mm": 1e-9, "bill_length_mm": -3}
    other = holed.assign(**{name: holed[name] * by for name, by in scale.items()})
    other = (
        other.assign(delta13c=holed.delta13c - 1000).sample(frac=1, random_state=0).iloc[:, ::-1]
    )
    first, second = (cv.fit(table).impute(table, 0.9).sort_index() for table in (holed, other))
    for name, by in scale.items():
        assert_allclose(second[name] / by, first[name], rtol=1e-9)
    assert_allclose(second.delta13c_high + 1000, first.delta13c_high, rtol=1e-7)
    for name in "species", "sex", "year", "body_mass_g_low":
        assert_array_equal(second[name], first[name])


def test_whole_weights_are_copies(holed):
    weights = np.arange(len(holed)) % 3
    weighted, copied = (
        cv.fit(holed, weights=weights),
        cv.fit(holed.loc[holed.index.repeat(weights)]),
    )
    assert weighted.n == copied.n
    assert_allclose(weighted.given(sex="male").mean, copied.given(sex="male").mean)


def test_relative_weights_move_the_shares(holed):
    gentoo = (holed.species == "Gentoo").to_numpy()
    weights = np.where(gentoo, 0.9, 0.1) * holed.species.notna()
    found = cv.fit(holed, weights=weights).given()["species"].probabilities["Gentoo"]
    assert found == pytest.approx(np.average(gentoo, weights=weights), abs=0.04)


def test_the_kernel_and_the_threads_change_only_round_off(holed, monkeypatch):
    answers = []
    for limit, threads in (np.inf, "2"), (0, "1"), (0, "2"):
        monkeypatch.setattr(kernels, "MIXTURE_WORK", limit)
        monkeypatch.setenv("COVARY_THREADS", threads)
        model = cv.fit(holed)
        assert model.mixture.ensemble.for_job(344).compiled == (limit == 0)
        answers.append(model.impute(holed).delta15n)
    assert_allclose(answers[0], answers[1], rtol=1e-10)
    assert_array_equal(answers[1], answers[2])


def test_a_curve_is_followed():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-3, 3, (2, 1000))
    y, truth = np.sin(2 * np.array([x, new])) + rng.normal(0, 0.1, (2, 1000))
    summary = cv.fit({"x": x, "y": y}).given(x=new).summary()
    assert np.std(summary.estimate[:, 0] - truth) < 0.13
    assert 0.93 < np.mean((summary.low[:, 0] < truth) & (truth < summary.high[:, 0])) < 0.995


@pytest.mark.filterwarnings("ignore:.*extrapolation")
@pytest.mark.parametrize(("rows", "size"), [(20, 3), (60, 4), (300, 6)])
def test_intervals_hold_beside_a_label_that_tells_nothing(rows, size):
    rng, held = np.random.default_rng(0), []
    for _ in range(3000 // rows // 3):
        x = pd.DataFrame(rng.normal(size=(rows + 400, size)) @ np.tri(size)).add_prefix("x")
        x["label"] = rng.choice(["a", "b"], len(x))
        prediction = cv.fit(x[:rows]).given(x[rows : rows + 100].drop(columns="x1"))
        summary, truth = prediction.summary(), x.x1[rows : rows + 100]
        held.append(truth.between(summary.low[:, 0], summary.high[:, 0]).mean())
    assert 0.92 < np.mean(held) < 0.98


def test_many_levels_each_get_their_mean():
    rng = np.random.default_rng(0)
    means, level = rng.normal(0, 3, 40), rng.integers(40, size=2000)
    table = {"town": [f"t{i}" for i in level], "y": means[level] + rng.normal(size=2000)}
    found = cv.fit(table).given(town=[f"t{i}" for i in range(40)])["y"].mean
    assert np.std(found - means) < 0.4


def test_pooled_draws_cover_a_slope_whose_holes_depend_on_a_category():
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        group = rng.random(150) < 0.5
        y = 2 * group + rng.gamma(4, size=150)
        table = pd.DataFrame(
            {"group": group, "y": np.where(rng.random(150) < 0.2 + 0.4 * group, np.nan, y)}
        )
        parts = [each.groupby("group").y for each in cv.fit(table).impute(table, draws=10, rng=rng)]
        pairs = [
            (np.diff(part.mean())[0], (part.var() / part.count()).sum() ** 0.5) for part in parts
        ]
        summary = cv.pool(pairs).summary()
        covered.append(summary.low.item() < 2 < summary.high.item())
    assert np.mean(covered) >= 0.85


def test_a_table_of_categories_alone():
    rng = np.random.default_rng(0)
    first = rng.choice(list("xyz"), 600)
    table = pd.DataFrame(
        {"a": first, "b": np.where(rng.random(600) < 0.8, np.char.upper(first), "Q")}
    )
    model = cv.fit(table)
    counted = table[table.a == "x"].b.value_counts(normalize=True)
    found = model.given(a="x")["b"].probabilities
    assert_allclose([found["X"], found["Q"]], counted[["X", "Q"]], atol=0.04)
    assert model.impute(pd.DataFrame({"a": [None], "b": ["Y"]})).a[0] == "y"
    with pytest.raises(cv.CovaryError, match="only categories"):
        _ = model.gaussian


def test_detection_limits_inform_the_fit_and_bound_the_fills():
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    y = np.exp(x + rng.normal(size=800))
    cells = np.where(y < 1, "<1", np.where(y > 12, ">12", y.round(4).astype(str)))
    table = pd.DataFrame({"x": x, "y": cells})
    model = cv.fit(table)
    assert model.given()["y"].prob(lower=5).value == pytest.approx(np.mean(y > 5), abs=0.02)
    assert model.given(x=-1)["y"].prob(upper=1).value == pytest.approx(0.84, abs=0.05)
    bounded = model.impute(table, 0.9)
    for filled in (
        bounded.y,
        bounded.y_low,
        bounded.y_high,
        model.impute(table, draws=1, rng=0)[0].y,
    ):
        assert filled[y < 1].between(0, 1, "neither").all()
        assert (filled[y > 12] > 12).all()
    assert cv.fit(table, log="y").gaussian["y"].mean == pytest.approx(0, abs=0.2)


def test_groundwater(shared):
    wells = pd.read_csv(shared / "tables" / "groundwater.csv")
    model, below = cv.fit(wells), wells.TCE.str.startswith("<")
    assert (model.impute(wells).TCE[below] < wells.TCE[below].str[1:].astype(float)).sum() == 194
    assert model.given()["TCE"].prob(lower=5).value == pytest.approx(0.12, abs=0.02)


@pytest.mark.parametrize("cells", [8, 20, 100])
def test_intervals_hold_in_a_column_that_was_seldom_seen(cells):
    held = []
    for seed in range(8):
        x, noise, other = np.random.default_rng(seed).normal(size=(3, 400))
        y = 2 * x + noise
        table = pd.DataFrame({"x": x, "w": np.exp(other), "y": y})
        table.loc[cells:, "y"] = np.nan
        filled = cv.fit(table).impute(table, 0.95)[cells:]
        held.append(np.mean((filled.y_low <= y[cells:]) & (y[cells:] <= filled.y_high)))
    assert 0.9 < np.mean(held) < 0.99


def test_a_long_table_keeps_what_its_sample_lacks():
    x, noise, other = np.random.default_rng(0).normal(size=(3, 100_000))
    table = pd.DataFrame({"x": x, "w": np.exp(other), "y": 2 * x + noise})
    table.loc[100:, "y"] = np.nan
    model = cv.fit(table)
    assert model.given(x=2)["y"].mean == pytest.approx(4, abs=0.5)
    assert model.mixture.fences[1, 1] > table.w.max()


def test_the_tail_past_a_limit_follows_the_skew():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    y = np.exp(x)
    table = pd.DataFrame({"w": x + 0.6 * noise, "y": np.where(y > 2, ">2", y.round(4).astype(str))})
    filled = cv.fit(table).impute(table, 0.95)[y > 2]
    assert filled.y.mean() == pytest.approx(y[y > 2].mean(), rel=0.2)
    assert np.mean((filled.y_low <= y[y > 2]) & (y[y > 2] <= filled.y_high)) > 0.88


def pooled_mean_holds(table, truth, rng):
    draws = cv.fit(table).impute(table, draws=10, rng=rng)
    summary = cv.pool([(each.y.mean(), each.y.sem()) for each in draws]).summary()
    return summary.low.item() < truth < summary.high.item()


@pytest.mark.parametrize("cells", [8, 20])
def test_a_pooled_mean_holds_in_a_column_that_was_seldom_seen(cells):
    rng, held = np.random.default_rng(0), []
    for _ in range(40):
        x, noise, other = rng.normal(size=(3, 400))
        table = pd.DataFrame({"x": x, "w": np.exp(other), "y": 2 * x + noise})
        table.loc[cells:, "y"] = np.nan
        held.append(pooled_mean_holds(table, 0, rng))
    assert np.mean(held) >= 0.85


def test_a_curve_is_learned_where_most_of_its_cells_are_missing():
    rng, errors = np.random.default_rng(0), []
    for _ in range(4):
        x, noise = rng.uniform(-1, 1, 2000), rng.normal(size=2000)
        y, hidden = abs(x) + 0.1 * noise, rng.random(2000) < 0.85 * (x > 0)
        table = pd.DataFrame({"x": x, "y": np.where(hidden, np.nan, y)})
        errors.append((cv.fit(table).impute(table).y - abs(x))[hidden].mean())
    assert abs(np.mean(errors)) < 0.04


def test_a_total_in_single_precision_is_kept_among_skewed_parts_with_zeros():
    rng = np.random.default_rng(0)
    a, b = (rng.exponential(size=(2, 600)) * (rng.random((2, 600)) < 0.4)).astype(np.float32)
    full = pd.DataFrame({"a": a, "b": b, "total": a + b}, dtype=float)
    table = full.assign(a=full.a.mask(rng.random(600) < 0.3))
    assert abs(cv.fit(table).impute(table).a - a).max() < 0.01


def test_a_column_of_zeros_and_a_few_amounts_is_drawn_as_zeros():
    rng = np.random.default_rng(0)
    rain = np.r_[np.zeros(392), rng.exponential(size=8)]
    table = pd.DataFrame({"x": rng.normal(size=400), "rain": rain})
    table.loc[:99, "rain"] = np.nan
    draws = cv.fit(table).impute(table, draws=10, rng=0)
    assert np.mean([each.rain[:100] == 0 for each in draws]) == pytest.approx(0.97, abs=0.03)
