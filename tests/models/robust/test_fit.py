import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import covary as cv
from covary.models.robust.mcd import best_subset
from tests.models.tables import fit, outliers


def normal(rows, columns, seed=0, holes=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    x[1:][rng.random((rows - 1, columns)) < holes] = np.nan
    return x


def flagged(x, **options):
    return np.flatnonzero(fit(x, robust=True, **options).outliers(x, fitted=True).outlier)


@pytest.mark.parametrize("seed", range(4))
def test_the_subset_is_the_best_of_all_subsets(seed):
    x = normal(14, 2, seed)
    subsets = np.array(list(itertools.combinations(range(14), 8)))
    offsets = x[subsets] - x[subsets].mean(axis=1, keepdims=True)
    assert best_subset(x).tolist() == subsets[np.linalg.det(offsets.mT @ offsets).argmin()].tolist()


def test_hbk_matches_r(shared):
    table = pd.read_csv(shared / "robust/hbk.csv")[["X1", "X2", "X3"]]
    reference = json.loads((shared / "robust/hbk.json").read_text())["mcd_alpha_0.5"]
    model = fit(table, robust=True)
    assert best_subset(table.to_numpy()).tolist() == reference["best_subset_row0"]
    assert model.robust["log_determinant"] == pytest.approx(reference["logdet_subset_cov_ddof1"])
    np.testing.assert_allclose(model.gaussian.mean, reference["center"])
    kept = model.gaussian.cov / model.robust["inflation"]
    np.testing.assert_allclose(kept, reference["cov_of_kept_rows_ddof1"])
    assert np.flatnonzero(outliers(table).outlier).tolist() == list(range(14))


@pytest.mark.parametrize(("rows", "size", "holes"), [(4000, 3, 0), (30_000, 1, 0), (6000, 4, 0.2)])
def test_it_is_consistent(rows, size, holes):
    model = fit(normal(rows, size, holes=holes), robust=True)
    np.testing.assert_allclose(model.gaussian.cov, np.eye(size), atol=5 / rows**0.5)


@pytest.mark.parametrize("holes", [0, 0.15])
def test_units_and_order_change_nothing_and_a_fit_repeats(holes):
    x, unit = normal(400, 4, holes=holes), np.array([1e-5, 1, 1e9, 3])
    x[:60] += 6
    model, scaled = fit(x, robust=True), fit((x[::-1] + 50) * unit, robust=True)
    np.testing.assert_allclose(scaled.gaussian.mean / unit - 50, model.gaussian.mean, atol=1e-7)
    np.testing.assert_allclose(
        scaled.gaussian.cov / np.outer(unit, unit), model.gaussian.cov, atol=1e-7
    )
    np.testing.assert_array_equal(fit(x, robust=True).gaussian.cov, model.gaussian.cov)


@pytest.mark.parametrize(
    ("rows", "size", "share", "spread", "holes"),
    [
        (50, 10, 0.2, 1, 0),
        (500, 5, 0.4, 1, 0),
        (500, 10, 0.2, 0.01, 0),
        (500, 8, 0.2, 1, 0.15),
        (1000, 40, 0.2, 1, 0),
        (12_000, 4, 0.3, 1, 0),
    ],
)
def test_a_cluster_of_outliers_does_not_mask_itself(rows, size, share, spread, holes):
    x, count = normal(rows, size, holes=holes), int(rows * share)
    x[:count] = 6 + spread * x[:count]
    model = fit(x, robust=True)
    assert abs(model.gaussian.mean).max() < 0.5
    assert (model.outliers(x[:count:25]).p_value < 1e-4).all()
    assert (fit(x).outliers(x).p_value[:count] < 1e-4).mean() < 0.1


def test_outliers_against_the_correlation_are_found_through_holes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 1)) + 0.1 * rng.normal(size=(600, 6))
    x[:90, 0] += 1.5
    x[:, 1:][rng.random((600, 5)) < 0.2] = np.nan
    assert set(range(90)) <= set(found := flagged(x))
    assert len(found) <= 93


def tied(x, rng):
    return np.where(rng.random(len(x)) < 0.7, 0, rng.random(len(x)))


@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize(
    ("column", "rank"),
    [
        (lambda x, rng: 0.1, 3),
        (lambda x, rng: x[:, 2], 3),
        (lambda x, rng: x[:, 1] - 2 * x[:, 2], 3),
        (lambda x, rng: rng.random(len(x)) < 0.3, 4),
        (lambda x, rng: np.where(rng.random(len(x)) < 0.6, x[:, 2], x[:, 3]), 4),
        (lambda x, rng: np.where(rng.random(len(x)) < 0.37, 0, rng.random(len(x)) ** 2), 4),
        (tied, 4),
    ],
    ids=["constant", "duplicate", "sum", "binary", "mostly duplicate", "often tied", "tied"],
)
def test_degenerate_columns(column, rank, holes):
    x, rng = normal(300, 4), np.random.default_rng(1)
    x[:, 3] = column(x, rng)
    sd = x[:, 3].std()
    x[1:][rng.random((299, 4)) < holes] = np.nan
    x[0, 0] = 12
    model = fit(x, robust=True)
    assert model.gaussian.rank == rank
    assert model.gaussian.sd[3] == pytest.approx(sd, rel=0.2, abs=1e-15)
    assert (scores := model.outliers(x)).outlier[0]
    assert scores.outlier.sum() <= 3
    assert np.isfinite(scores.distance).all()


def test_a_gross_value_in_a_tied_column_is_set_aside():
    x = normal(200, 3)
    x[:, 2] = tied(x, np.random.default_rng(1))
    x[:10, 2] = -999
    assert flagged(x).tolist() == list(range(10))
    assert "Only gross values were set aside in 2" in fit(x, robust=True).notes[-1]


def test_rows_that_break_an_exact_relation_are_infinitely_far():
    x = normal(200, 3)
    x[:, 2] = x[:, 0] + x[:, 1]
    x[:5, 2] += 0.01
    assert np.flatnonzero(np.isinf(outliers(x).distance)).tolist() == list(range(5))


def test_whole_weights_are_repeated_rows():
    x, weights = normal(150, 3), np.random.default_rng(1).integers(0, 4, 150)
    x[:20] += 8
    weighted, repeated = fit(x, weights=weights, robust=True), np.repeat(x, weights, axis=0)
    np.testing.assert_allclose(weighted.gaussian.cov, fit(repeated, robust=True).gaussian.cov)


def test_a_second_species_is_not_a_run_of_errors(penguins_csv):
    table = pd.read_csv(penguins_csv)
    model = fit(table, robust=True)
    assert model.outliers(table).outlier.sum() <= 3
    assert "fit each apart" in model.notes[-1]
    # That makes the test sharper: an error that is hidden among the species is found within one.
    table.loc[0, "bill_length_mm"] = 50
    adelie = table[table.species == "Adelie"]
    together, apart = (fit(rows, robust=True).outliers(rows).p_value[0] for rows in (table, adelie))
    assert apart < 0.001 < together


def test_a_robust_model_survives_saving(tmp_path):
    x = normal(60, 4, holes=0.1)
    model = fit(x, robust=True)
    model.save(tmp_path / "model.json")
    for copy in cv.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.outliers(x).p_value, model.outliers(x).p_value)


@pytest.mark.parametrize("rows", [100, 20_000])
def test_an_infinity_is_refused_and_not_set_aside(rows):
    x = normal(rows, 2)
    x[rows // 2, 1] = np.inf
    with pytest.raises(cv.CovaryError, match="'b' holds an infinite"):
        fit(x, ["a", "b"], robust=True)


def test_too_few_rows_are_refused():
    with pytest.raises(cv.CovaryError, match=r"9 rows .* 4 columns needs 10.*robust=False"):
        fit(normal(9, 4), robust=True)
    assert fit(normal(9, 4), robust=False).n == 9


@pytest.mark.parametrize("seed", range(6))
def test_units_do_not_matter_with_holes_and_an_exact_total(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, 5))
    x = np.where(rng.random((200, 6)) < 0.05, np.nan, np.c_[x, x.sum(axis=1)])
    units = 10.0 ** rng.integers(-8, 9, 6)
    plain, scaled = (fit(table, robust=True).gaussian for table in (x, (x + 100) * units))
    np.testing.assert_allclose(scaled.sd / units, plain.sd, rtol=1e-6)


def test_a_rare_column_survives_when_only_outlying_rows_have_it():
    x = normal(3322, 4)
    x[:23, :3] += 12
    x[23:, 3], x[0, 3] = np.nan, 999
    model = fit(x, robust=True)
    assert abs(model.gaussian.mean[:3]).max() < 0.1
    assert model.gaussian.mean[3] == pytest.approx(x[1:23, 3].mean())
    assert model.outliers(x).outlier[:23].all()


def test_judging_a_sale_price_does_not_leave_only_rows_with_no_discount():
    rng = np.random.default_rng(0)
    discount = np.where(rng.random(600) < 0.7, 0, 0.45)
    x = np.c_[normal(600, 3), discount]
    x[:, 0], x[0, 1] = 2 + 0.06 * x[:, 0] - discount, 12
    model = fit(x, robust=True)
    np.testing.assert_allclose(model.gaussian.sd[[0, 3]], x.std(axis=0)[[0, 3]], rtol=0.1)
    assert flagged(x).tolist() == [0]


def test_far_rows_stay_outliers_though_a_column_marks_them():
    x = np.c_[normal(200, 3), np.arange(200) < 40]
    x[:40, :3] += 12
    assert (fit(x, robust=True).outliers(x).p_value[:40] < 1e-10).all()
