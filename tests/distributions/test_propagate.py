import math

import numpy as np
import pytest

import covary as cv
from covary.distributions import sigma_points

BODY = cv.Gaussian({"weight": 70, "height": 1.7}, sd=[12, 0.1], corr=0.6)


def curved(g, function):
    with pytest.warns(cv.CovaryWarning, match="too far from linear"):
        return g.assign(y=function)["y"]


@pytest.mark.parametrize("size", [1, 2, 7])
def test_quadratics_are_exact(size):
    rng = np.random.default_rng(size)
    mean, factor, b = rng.normal(size=3), rng.normal(size=(3, size)), rng.normal(size=3)
    form = np.cov(rng.normal(size=(3, 9))) - np.eye(3)
    cov, slope = factor @ factor.T, b + 2 * form @ mean
    x = mean + sigma_points.standard_points(factor.shape[-1], True) @ factor.T
    y = sigma_points.moments((np.vecdot(x @ form, x) + x @ b)[:, None], factor.shape[-1], True)
    assert y.mean[0] == pytest.approx(mean @ form @ mean + b @ mean + np.trace(form @ cov))
    np.testing.assert_allclose(y.linear[0], slope @ factor)
    assert (y.curved**2).sum() == pytest.approx(2 * np.trace(form @ cov @ form @ cov))


def test_flat_points_do_not_hide_the_variance():
    square = curved(cv.Gaussian({"x": 0}, sd=1), lambda x: x**2)
    assert (square.mean, square.cov) == pytest.approx((1, 2))
    product = curved(cv.Gaussian({"a": 0, "b": 0}, sd=[2, 3], corr=0.5), lambda a, b: a * b)
    assert (product.mean, product.cov) == pytest.approx((3, 36 + 9))
    triple = curved(cv.Gaussian([0, 0, 0], sd=1), lambda p: p[0] * p[1] * p[2])
    assert 0.6 < triple.sd < 1.4


@pytest.mark.parametrize("size", [2, 40])
def test_linear_functions_are_exact(size):
    rng = np.random.default_rng(0)
    g = cv.Gaussian(rng.normal(size=size) * 100, factor=rng.normal(size=(size, size)))
    weights = rng.normal(size=size)
    ours, exact = g.assign(y=lambda p: p @ weights), g.assign(y=weights)
    np.testing.assert_allclose(ours.mean, exact.mean, rtol=1e-10)
    np.testing.assert_allclose(ours.cov, exact.cov, rtol=1e-9)
    assert ours.rank == size


@pytest.mark.parametrize(
    "function",
    [
        lambda weight, height: weight / height**2,
        lambda height, *, weight, power=2: weight / math.pow(height, power),
        lambda p: p["weight"] / p["height"] ** 2,
        lambda p: p.weight / p.height**2,
        lambda p: p[0] / p[-1] ** 2,
        lambda p: np.prod(p ** [1, -2]),
        lambda weight: weight[0] / weight[1] ** 2,
        lambda weight, height: weight / height**2 if height > 0 else 0,
        lambda weight, height: weight / height / np.mean([height, height]),
    ],
)
def test_every_way_to_write_a_function(function):
    nodes, masses = np.polynomial.hermite_e.hermegauss(20)
    z = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    x = BODY.mean + z @ np.linalg.cholesky(BODY.cov).T
    x, masses = np.c_[x, x[:, 0] / x[:, 1] ** 2], np.outer(masses, masses).ravel()
    joint = BODY.assign(bmi=function)
    np.testing.assert_allclose(joint.mean, np.average(x, 0, masses), rtol=1e-5)
    np.testing.assert_allclose(joint.cov, np.cov(x.T, aweights=masses, ddof=0), rtol=5e-3)


@pytest.mark.parametrize("function", [math.sin, np.sin, lambda t: math.sin(t)])
def test_functions_of_a_scalar(function):
    y = cv.Gaussian(0.5, sd=0.1).assign(y=function)["y"]
    assert y.mean == pytest.approx(math.sin(0.5) * math.exp(-0.005), rel=1e-7)


def test_a_library_function_takes_the_whole_point():
    assert cv.Gaussian({"a": 1, "b": 2}, sd=1).assign(y=np.sum)["y"].mean == pytest.approx(3)


def test_units_do_not_matter():
    plain = BODY.assign(y=lambda weight, height: weight / height**2)
    scaled = (BODY * [1e-9, 1e12]).assign(y=lambda weight, height: weight / height**2)
    np.testing.assert_allclose(scaled.corr, plain.corr, rtol=1e-10)
    assert scaled.sd[2] * 1e33 == pytest.approx(plain.sd[2], rel=1e-10)


def test_singular_arguments():
    g = BODY.assign(twice={"weight": 2}).observe({"height": 1.8}, sd=0)
    y = g.assign(y=lambda weight, twice, height: twice - 2 * weight + height)["y"]
    assert (y.mean, y.sd) == (pytest.approx(1.8), 0)


def test_a_batch_equals_a_loop():
    batch = cv.Gaussian({"a": [10, 20, 30], "b": 5}, sd=[1, 0.2], corr=0.3)
    for function in (lambda a, b: a / b), (lambda p: math.hypot(*p)):
        loop = [g.assign(y=function).cov for g in batch.batch]
        np.testing.assert_allclose(batch.assign(y=function).cov, loop, rtol=1e-9)


def test_gradients_pass_through():
    torch = pytest.importorskip("torch")

    def moments(mean, sd):
        g = cv.Gaussian(mean, sd=sd, names=["a", "b"]).assign(y=lambda a, b: a * torch.log(b))
        return g.mean, g.cov

    inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in ([3, 9], [1, 0.5])]
    assert torch.autograd.gradcheck(moments, inputs, fast_mode=True)


def test_an_edge_of_the_domain_nearby_warns():
    with pytest.warns(cv.CovaryWarning, match="undefined within a few sds") as caught:
        cv.Gaussian({"x": 2}, sd=1).assign(y=lambda x: x + 1e-3 * math.sqrt(x))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda weight, heigth: weight, "Did you mean 'height'"),
        (lambda p: p.heigth, "Did you mean 'height'"),
        (lambda weight: math.log(weight - 60), "no finite value at weight=49.2"),
        (lambda weight: np.sqrt(weight - 60), "no finite value at weight=49.2"),
        (lambda p: 2 * p, r"returns shape \(2,\)"),
        (lambda wieght: math.exp(wieght), r"after variables \('weight', 'height'"),
        (lambda p: "tall", "must be real numbers"),
    ],
)
def test_bad_functions(function, message):
    with pytest.raises(cv.CovaryError, match=message):
        BODY.assign(y=function)


def test_only_the_arguments_must_be_known():
    half = cv.Gaussian.flat(["a", "b"]).observe({"a": 1}, sd=2)
    assert half.assign(y=lambda a: 3 * a)["y"].sd == pytest.approx(6)
    with pytest.raises(cv.CovaryError, match="'b' is flat"):
        half.assign(y=lambda a, b: a + b)
