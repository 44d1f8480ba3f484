import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import covary as cv
from covary.sklearn import GaussianImputer, GaussianOutlierDetector


@pytest.fixture(scope="module")
def penguins(penguins_csv):
    table = pd.read_csv(penguins_csv)
    return table.filter(regex="_mm|_g|delta"), table.species


@estimator_checks.parametrize_with_checks([GaussianImputer(), GaussianOutlierDetector()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [GaussianImputer(), GaussianOutlierDetector()])
def test_feature_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency("estimator", estimator)


def test_the_imputer_is_the_models(penguins):
    table = penguins[0].set_axis(range(1000, 1344))
    imputer = GaussianImputer(log=["body_mass_g"]).set_output(transform="pandas")
    expected = cv.fit(table, log="body_mass_g").impute(table)
    pd.testing.assert_frame_equal(imputer.fit_transform(table), expected)
    filled = imputer.set_output(transform="polars").transform(pl.from_pandas(table))
    assert filled.columns == list(imputer.get_feature_names_out()) == list(table)


def test_the_imputer_is_tuned_in_a_pipeline(penguins):
    pipeline = make_pipeline(GaussianImputer(), StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"gaussianimputer__shrink": ["auto", 0.5]}, cv=3)
    assert search.fit(*penguins).best_score_ > 0.95


def test_the_detector_ends_a_pipeline_and_keeps_its_level():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(1000, 4)), rng.normal(size=(4000, 4))
    x[:200] += 7
    x[::9, 0], new[0] = np.nan, np.nan
    pipeline = make_pipeline(StandardScaler(), GaussianOutlierDetector())
    assert (pipeline.fit_predict(x)[:200] == -1).all()
    assert np.mean(pipeline.predict(new) == -1) == pytest.approx(0.05, abs=0.02)
    assert pipeline.predict(new[:1]) == [1]


def test_a_bad_level_is_refused(penguins):
    with pytest.raises(cv.CovaryError, match="alpha is 5"):
        GaussianOutlierDetector(alpha=5).fit(penguins[0])


@pytest.mark.parametrize("form", [lambda masked: masked, list], ids=["array", "list of rows"])
def test_masked_cells_are_holes(form):
    x = np.random.default_rng(0).normal(size=(30, 3))
    x[::4, 1] = np.nan
    masked = form(np.ma.masked_equal(np.nan_to_num(x, nan=-999), -999))
    np.testing.assert_allclose(GaussianImputer().fit_transform(masked), cv.fit(x).impute(x))
    scores = GaussianOutlierDetector().fit(x).score_samples
    np.testing.assert_allclose(scores(masked), scores(x))


@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x, columns=list("abc"))])
@pytest.mark.parametrize("seen", [15, 21])
def test_no_fold_is_refused_for_being_sparse(form, seen):
    x = np.random.default_rng(0).normal(size=(100, 3))
    y = x[:, 0] - x[:, 2]
    x[seen:, 1] = np.nan
    pipeline = make_pipeline(GaussianImputer(), Ridge())
    assert (cross_val_score(pipeline, form(x), y, error_score="raise") > 0.9).all()
    filled = GaussianImputer().fit(form(x[20:])).transform(form(x))
    np.testing.assert_array_equal(filled[:seen], x[:seen])
    assert np.isfinite(GaussianOutlierDetector().fit(form(x[20:])).score_samples(form(x))).all()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_labels_inform_the_estimators_and_are_filled(penguins_csv, library):
    original = pd.read_csv(penguins_csv)
    table = library(original.assign(never=np.nan))
    filled = pl.DataFrame(GaussianImputer().fit_transform(table))
    assert filled.drop("never").equals(pl.DataFrame(cv.fit(original).impute(original)))
    assert filled["sex"].null_count() == filled["never"].null_count() == 0
    original.loc[170, "island"] = "Torgersen"  # where no Gentoo lives
    assert (
        GaussianOutlierDetector(alpha=0.001)
        .fit(table)
        .predict(library(original.assign(never=np.nan)))[170]
        == -1
    )
