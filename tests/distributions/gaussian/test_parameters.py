import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import covary as cv
from tests.strategies import assert_same, random_gaussian

COV = np.array([[144.0, 72], [72, 100]])


@pytest.mark.parametrize(
    "spread",
    [
        {"cov": COV},
        {"sd": [12, 10], "corr": 0.6},
        {"sd": {"height": 10, "weight": 12}, "corr": [[1, 0.6], [0.6, 1]]},
        {"factor": [[12, 0], [6, 8]]},
        {"factor": [[0, 12, 0], [8, 6, 0]]},
        {"precision": np.linalg.inv(COV)},
    ],
)
def test_every_spread_states_the_same_gaussian(spread):
    g = cv.Gaussian({"weight": 70, "height": 170}, **spread)
    assert (g.names, g.rank, g.mean.dtype) == (("weight", "height"), 2, np.float64)
    assert_allclose(g.cov, COV)
    assert_allclose(g.sd, [12, 10])
    assert_allclose(g.corr, [[1, 0.6], [0.6, 1]])
    assert_allclose(g.precision @ COV, np.eye(2), atol=1e-14)


def test_labels_align():
    cov = pd.DataFrame(np.diag([100, 1]), index=["b", "a"], columns=["b", "a"])
    assert cv.Gaussian(pd.Series({"a": 0, "b": 0}), cov=cov)["a"].cov == 1
    assert cv.Gaussian([0, 0], cov=cov).names == ("b", "a")
    assert_array_equal(cv.Gaussian({"a": 1, "b": 2}, sd=1, names=["b", "a"]).mean, [2, 1])


@pytest.mark.parametrize(
    ("mean", "spread", "message"),
    [
        ([0, 0], {"cov": [[2, 1.5], [0, 2]]}, r"cov\[0, 1\] is 1.5 and cov\[1, 0\] is 0"),
        ([0, 0], {"cov": [[1, 2], [2, 1]]}, "correlation beyond"),
        ([0, 0, 0], {"sd": 1, "corr": -0.9}, "not positive semi-definite"),
        ([0, np.nan], {"sd": 1}, r"mean\[1\] is nan"),
        ([0, 0], {"sd": [1, -1]}, "cannot be negative"),
        ([0, 0], {"sd": [1, np.inf]}, "Gaussian.flat"),
        ([0, 0], {"factor": [[1], [np.nan]]}, "finite"),
        ([0, 0], {"cov": np.eye(3)}, r"\(3, 3\).*\(2, 2\)"),
        ([0, 0], {"cov": [1, 1]}, r"shape \(2,\)"),
        ([0, 0], {"sd": [1, 1, 1]}, r"\(3,\).*\(2,\)"),
        ([0, 0], {}, "exactly one way"),
        ([0, 0], {"cov": COV, "sd": 1}, "cov and sd"),
        ([0, 0], {"cov": COV, "corr": 0.5}, "exactly one way"),
        ([0, 0], {"sd": 1, "corr": COV}, "ones on its diagonal"),
        ([0, 0], {"sd": 1, "names": ["a", "a"]}, "Duplicate name 'a'"),
        ([0, 0], {"sd": 1, "names": ["a"]}, "1 names"),
        (["a", "b"], {"sd": 1}, "real numbers"),
        ([1j, 0], {"sd": 1}, "real numbers"),
        ([[0, 0], [0]], {"sd": 1}, "regular shape"),
        ([], {"sd": 1}, "no variables"),
        (np.zeros((3, 2)), {"cov": np.stack([COV, COV])}, "do not broadcast"),
        ({"a": 0, "b": 0}, {"sd": {"a": 1, "c": 1}}, "No variable 'c'"),
    ],
)
def test_bad_parameters_are_named(mean, spread, message):
    with pytest.raises(cv.CovaryError, match=message):
        cv.Gaussian(mean, **spread)


@pytest.mark.parametrize("noise", [1e-4, 1e-6])
def test_a_gaussian_process_posterior_is_a_covariance(noise):
    """It is a difference of larger numbers, so its smallest eigenvalues are slightly negative."""
    x, t = np.linspace(0, 1, 15), np.linspace(0, 1, 40)
    own, between, prior = (
        np.exp(-(np.subtract.outer(*p) ** 2) / 0.18) for p in [(x, x), (x, t), (t, t)]
    )
    explained = np.linalg.solve(np.linalg.cholesky(own + noise * np.eye(15)), between)
    cov, unit = prior - explained.T @ explained, np.logspace(-9, 9, 40)
    assert np.linalg.eigvalsh(cov)[0] < 0
    for scale in (1, unit):
        g = cv.Gaussian(np.zeros(40), cov=cov * np.outer(scale, scale))
        assert_allclose((g / scale).cov, cov, atol=1e-13, rtol=0)
        assert np.isfinite(g.logpdf(g.sample(3, rng=0))).all()
    with pytest.raises(cv.CovaryError, match="not positive semi-definite"):
        cv.Gaussian(np.zeros(40), cov=cov - 1e-6 * np.diag(cov.diagonal()))


@pytest.mark.parametrize(("readings", "points"), [(15, 40), (30, 300), (15, 20)])
def test_scikit_learns_default_gaussian_process_is_a_covariance(readings, points):
    module = pytest.importorskip("sklearn.gaussian_process")
    x, t = (np.linspace(0, 1, count)[:, None] for count in (readings, points))
    process = module.GaussianProcessRegressor(module.kernels.RBF(0.5), optimizer=None)
    mean, cov = process.fit(x, np.sin(x[:, 0])).predict(t, return_cov=True)
    assert_allclose(cv.Gaussian(mean, cov=cov).cov, cov, atol=1e-13, rtol=0)
    bent = np.linalg.eigh(cov)[1][:, 0] * np.sqrt(cov.diagonal())
    for wrong in (np.diag(cov.diagonal()) / 2000, np.outer(bent, bent) / 100):
        with pytest.raises(cv.CovaryError, match="not positive semi-definite"):
            cv.Gaussian(mean, cov=cov - wrong)


def test_it_is_immutable():
    mean, cov = np.array([1.0, 2]), COV.copy()
    g = cv.Gaussian(mean, cov=cov)
    mean[0] = cov[0, 0] = -1
    assert (g.mean[0], g.cov[0, 0]) == (1, 144)
    with pytest.raises(ValueError, match="read-only"):
        g.mean[0] = 5
    with pytest.raises(AttributeError):
        g.mean = mean


def test_a_scalar_works_element_by_element():
    g, x = cv.Gaussian(1, sd=2), np.arange(6.0).reshape(2, 3)
    assert (g.mean, g.sd, g.cov) == (1, 2, 4)
    assert_allclose(g.logpdf(x), stats.norm(1, 2).logpdf(x))
    assert_allclose(g.whiten(x), (x - 1) / 2)
    assert (g.sample(3).shape, np.shape(g.sample())) == ((3,), ())
    assert cv.Gaussian([1], sd=2).sample(1).shape == (1, 1)


def test_marginals_keep_labels():
    g = cv.Gaussian([1, 2, 3], sd=[4, 5, 6])
    assert g.given({0: 1}).names == (1, 2)
    assert g.given({0: 1})[2].sd == 6
    with pytest.raises(cv.CovaryError, match="No variable 0"):
        g.given({0: 1})[0]
    named = cv.Gaussian({"weight": 70, "height": 170}, cov=COV)
    assert named[["height", "weight"]].mean.tolist() == [170, 70]
    assert named[1].mean == named[-1].mean == named[1:].mean[0] == 170
    with pytest.raises(cv.CovaryError, match=r"No variable 'heigth'. Did you mean 'height'"):
        named["heigth"]


def test_a_batch_is_indexed_apart_from_its_variables():
    g = random_gaussian(np.random.default_rng(0), 3, batch=(4, 2))
    assert_allclose(g.batch[3, 1].cov, g.cov[3, 1])
    assert (g.batch[1:].batch_shape, g.batch[..., 0].batch_shape) == ((3, 2), (4,))
    assert len(list(g.batch)) == 4
    assert g["a"].mean.shape == g.rank.shape == (4, 2)
    with pytest.raises(cv.CovaryError, match=r"\(4, 2\)"):
        g.batch[4]


def test_a_singular_precision_is_flat():
    g = cv.Gaussian([1, 2, 3], precision=[[1, -1, 0], [-1, 1, 0], [0, 0, 4]])
    assert_allclose(g.sd, [np.inf, np.inf, 0.5])
    assert_allclose(g.precision, [[1, -1, 0], [-1, 1, 0], [0, 0, 4]], atol=1e-15)
    gap = [1, -1, 0] @ g
    assert_allclose([gap.mean, gap.sd, g.rank], [-1, 1, 3])
    with pytest.raises(cv.CovaryError, match="0, 1 are flat"):
        g.sample(1)


def test_single_precision_is_judged_as_such():
    factor = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    for mean in (np.zeros(6), np.zeros(6, np.float32)):
        g = cv.Gaussian(mean, cov=factor @ factor.T)
        assert (g.rank, g.mean.dtype) == (3, mean.dtype)
        assert np.isfinite(g.logpdf(factor @ np.ones(3, np.float32)))
    exact = cv.Gaussian(np.full(6, 1e3), factor=factor.astype(float))
    assert np.isfinite(exact.logpdf(exact.sample(50, rng=0).astype(np.float32))).all()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_copies_answer_with_the_same_bits(duplicate):
    after = random_gaussian(np.random.default_rng(0), rank=3).given(a=1)
    twin = duplicate(after)
    assert_same(twin, after, 0)
    assert twin.log_evidence == after.log_evidence
    assert_array_equal(twin.sample(2, rng=0), after.sample(2, rng=0))


def test_summary_and_repr():
    g = cv.Gaussian({"a": 1, "b": 1e-12}, sd=[2, 1e-13])
    row = pd.DataFrame(g.summary(0.9)).iloc[0]
    assert_allclose([row.low, row.high], stats.norm(1, 2).interval(0.9))
    assert "1.000e-12" in repr(g)
    assert "singular with rank 1" in repr(cv.Gaussian([0, 0], sd=1, corr=1))
    assert "inf" in repr(cv.Gaussian.flat(2).summary())
    with pytest.raises(cv.CovaryError, match="between 0 and 1"):
        g.summary(95)


def test_scipy_round_trip_survives_mixed_units():
    g = cv.Gaussian([0, 0], cov=np.diag([1e8, 1e-4]))
    assert g.to_scipy().logpdf([1e4, 0.01]) == pytest.approx(-7.443047252397437)
    assert_same(cv.Gaussian.from_scipy(g.to_scipy()), g)
