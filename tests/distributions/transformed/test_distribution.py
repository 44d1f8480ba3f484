import math
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import covary as cv
from covary.distributions.transformed.maps import Map, affine

G = cv.Gaussian({"a": 0.5, "b": -1, "c": 2}, sd=[0.5, 1, 2], corr=0.4)
MIXED = cv.Transformed(G, {"a": "exp", "b": ["sigmoid", affine(-10, 3)]})


def shear(xp):
    """A map that mixes its two variables, and has a parameter."""

    def forward(x, k):
        return xp.stack([x[..., 0], x[..., 1] * xp.exp(k * xp.tanh(x[..., 0]))], -1)

    return forward, lambda y, k: forward(y, -k), lambda x, k: k * xp.tanh(x[..., 0])


def test_exp_gives_the_lognormal():
    ours, theirs = cv.Transformed(cv.Gaussian(1, sd=1.5), "exp"), stats.lognorm(1.5, 0, math.e)
    y = [-1, 0, 0.1, 3, 900, np.inf]
    np.testing.assert_allclose(ours.logpdf(y), theirs.logpdf(y))
    np.testing.assert_allclose(ours.cdf(y), theirs.cdf(y))
    np.testing.assert_allclose(ours.quantile([1e-9, 0.5, 0.9]), theirs.ppf([1e-9, 0.5, 0.9]))
    assert (ours.median, ours.mean, ours.sd) == pytest.approx(
        (math.e, theirs.mean(), theirs.std()), 1e-12
    )
    assert stats.kstest(ours.sample(2000, rng=0), theirs.cdf).pvalue > 0.01


def test_a_downhill_chain():
    b = MIXED["b"]
    low, high = b.quantile([0.1, 0.7])
    assert integrate.quad(b.pdf, low, high)[0] == pytest.approx(0.6)
    assert b.prob(low, high).value == pytest.approx(0.6)
    assert b.cdf([-np.inf, -8, high, 4]) == pytest.approx([0, 0, 0.7, 1])
    assert b.mean == pytest.approx(integrate.quad(lambda y: y * b.pdf(y), -7, 3)[0])


def test_an_affine_map_gives_a_gaussian():
    matrix, y = np.array([[1e-8, 2, 0], [0, 1, 3e8], [1e-8, 0, 1e8]]), [[1, 2e8, 3e8], [0, 1e8, 0]]
    g = G * [1e8, 1, 1e-8]
    y = (matrix @ g).sample(3, rng=0)
    ours = cv.Transformed(g, affine(matrix=matrix, shift=[1, 2, 3]))
    np.testing.assert_allclose(ours.logpdf(y), (matrix @ g + [1, 2, 3]).logpdf(y))
    named = cv.Transformed(G, affine({"c": 3, "b": -2, "a": 1}))
    np.testing.assert_allclose(
        named[["c", "b"]].logpdf([1, 2]), (G * [1, -2, 3])[["c", "b"]].logpdf([1, 2])
    )


def test_a_density_with_a_map_of_ones_own_has_mass_one():
    t = cv.Transformed(cv.Transformed(G[["a", "b"]], Map(*shear(np), -0.7)), "sigmoid")
    ticks = (np.arange(400) + 0.5) / 400
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1)
    assert t.pdf(grid).mean() == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(t.forward(t.inverse(grid[::50])), grid[::50])
    assert t.logpdf([1.5, 0.5]) == -np.inf


def test_the_joint_is_marginal_times_conditional():
    point = {"c": 1.0, "b": -2.0, "a": 3.0}
    parts = MIXED["b"].logpdf(-2), MIXED.given(b=-2).logpdf({"a": 3, "c": 1})
    assert MIXED.logpdf(point) == pytest.approx(sum(parts))
    assert MIXED.logpdf(pd.DataFrame([point])) == pytest.approx([sum(parts)])
    assert MIXED.given(b=[-2, 0], a=np.nan).batch_shape == (2,)


def test_holes_are_not_observed():
    scores = MIXED.logpdf([[np.nan, -2, 1], [-1, np.nan, 1], [np.nan] * 3])
    assert scores == pytest.approx([MIXED[["b", "c"]].logpdf([-2, 1]), -np.inf, 0])


def test_a_singular_density_is_by_length_along_the_curve():
    parabola = cv.Transformed(cv.Gaussian([0, 0], factor=[[1], [2]]), "exp")
    along = stats.lognorm(1).logpdf(3) - math.log(math.hypot(1, 6))
    assert parabola.logpdf([[3, 9], [3, 8]]) == pytest.approx([along, -np.inf])


def test_summary_and_boxes_are_in_the_new_units():
    summary = MIXED.summary(0.9)
    assert summary.estimate == pytest.approx([math.exp(0.5), 3 - 10 * special.expit(-1), 2])
    assert summary.high[0] == pytest.approx(stats.lognorm(0.5, 0, math.exp(0.5)).ppf(0.95))
    inner = G.prob({"a": 0, "b": 0})
    assert MIXED.prob({"a": 1}, {"b": -2}).value == pytest.approx(inner.value)
    assert "exp of 'a', then sigmoid of 'b', then affine of 'b'" in repr(MIXED)


def test_a_batch_of_parameters_draws_independently():
    scales = np.array([[1.0], [2.0]])
    t = cv.Transformed(cv.Gaussian([0], sd=1), affine(scales))
    scales[:] = 0
    draws = t.sample(4000, rng=0)[..., 0]
    np.testing.assert_allclose(np.cov(draws.T), [[1, 0], [0, 4]], atol=0.15)
    np.testing.assert_allclose(t.sd, [[1], [2]])


def test_a_map_that_disagrees_with_itself_warns():
    for inverse, stretch, message in [
        (np.sinh, lambda x: np.log(np.cosh(x)), r"inverse\(forward"),
        (np.arcsinh, lambda x: -np.log(np.cosh(x)), "where it measures"),
    ]:
        with pytest.warns(cv.CovaryWarning, match=message):
            cv.Transformed(G, Map(np.sinh, inverse, stretch, elementwise=True))
    tanh = Map(np.tanh, np.arctanh, lambda x: -2 * np.log(np.cosh(x)), elementwise=True)
    assert cv.Transformed(cv.Gaussian(25, sd=1), tanh).median == 1


def test_extreme_maps():
    assert cv.Transformed(cv.Gaussian(0, sd=12), "exp").sd == pytest.approx(math.exp(144))
    assert np.isnan(cv.Transformed(cv.Gaussian(0, sd=17), "exp").sd)
    saturated = cv.Transformed(cv.Gaussian(-50, sd=1), "sigmoid", affine(-1, 1))
    assert saturated.cdf([-1, 0.5, 1, 2]).tolist() == [0, 0, 1, 1]


def test_a_scalar_gaussian_takes_a_batch_of_parameters():
    scaled = cv.Transformed(cv.Gaussian(0, sd=1), affine([1, 2]))
    assert scaled.pdf(1) == pytest.approx(stats.norm(0, [1, 2]).pdf(1))


def test_many_rows_score_as_few_do():
    y = MIXED.sample((2, 70_000), rng=0)
    y[1, -1, 0], y[1, -2, 0] = -1, np.nan
    np.testing.assert_allclose(MIXED.logpdf(y)[:, -9:], MIXED.logpdf(y[:, -9:]))


def test_pickling():
    assert pickle.loads(pickle.dumps(MIXED)).logpdf([1, 1, 1]) == MIXED.logpdf([1, 1, 1])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: cv.Transformed(G, "sigmod"), "Did you mean 'sigmoid'"),
        (lambda: cv.Transformed(G, np.sinh), "is not a map"),
        (lambda: cv.Transformed([0, 1], "exp"), "needs a Gaussian"),
        (lambda: cv.Transformed(G, affine([1, 2])), r"shape \(2,\)"),
        (lambda: affine(0), "zero cannot be undone"),
        (lambda: affine(matrix=[[1, 2], [2, 4]]), "singular"),
        (lambda: MIXED.given(a=-1), "'a' cannot be -1"),
        (lambda: MIXED.quantile(1.5), "q is 1.5"),
        (lambda: cv.Transformed(G, affine(matrix=np.eye(3)))["a"], "mixes variables"),
        (
            lambda: cv.Transformed(G, Map(np.exp, np.log, lambda x: x)).logpdf([1, 1, 1]),
            "elementwise=True",
        ),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(cv.CovaryError, match=message):
        attempt()


def build(xp, mean, k):
    g = cv.Gaussian(mean, sd=[1, 2])
    return cv.Transformed(g, Map(*shear(xp), k), affine(k, 1), {0: "exp"})


POINTS = [[2.0, 0.5], [0.3, -1.0], [-1.0, 0.0]]  # the last is out of reach


def test_pytorch_gradients():
    torch = pytest.importorskip("torch")

    def results(mean, k):
        t = build(torch, mean, k)
        return (
            t.pdf(POINTS),
            t.sample(2, rng=0),
            cv.Transformed(t.gaussian, "exp").given({0: k}).mean,
        )

    inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in ([0.1, 0.2], 0.7)]
    assert torch.autograd.gradcheck(results, inputs, fast_mode=True)
    single = build(torch, torch.tensor([0.1, 0.2]), torch.tensor(0.7)).logpdf(POINTS)
    assert single.dtype == torch.float32
    np.testing.assert_allclose(single, build(np, [0.1, 0.2], 0.7).logpdf(POINTS), rtol=1e-5)


def test_jax_takes_it_as_a_pytree():
    jax = pytest.importorskip("jax")
    jnp = jax.numpy
    t = jax.jit(lambda k: build(jnp, jnp.array([0.1, 0.2]), k))(0.7)
    expected = build(np, [0.1, 0.2], 0.7).logpdf(POINTS)
    scores = jax.jit(jax.vmap(lambda t, y: t.logpdf(y), (None, 0)))(t, jnp.array(POINTS))
    np.testing.assert_allclose(scores, expected, rtol=1e-5)

    slope = jax.jit(jax.grad(lambda k: build(jnp, jnp.array([0.1, 0.2]), k).pdf(POINTS).sum()))(0.7)
    ahead, behind = (build(np, [0.1, 0.2], 0.7 + h).pdf(POINTS).sum() for h in (1e-6, -1e-6))
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-3)


def test_a_jax_batch_passes_through_vmap():
    jax = pytest.importorskip("jax")
    means = np.array([[0.0, 1], [2, 3], [4, 5]])
    t = cv.Transformed(cv.Gaussian(jax.numpy.array(means), sd=1), affine([2, 3]), "exp")
    scores = jax.jit(jax.vmap(lambda member: member.logpdf([1, 2])))(t)
    expected = stats.lognorm([2, 3], 0, np.exp(means * [2, 3])).logpdf([1, 2]).sum(axis=1)
    np.testing.assert_allclose(scores, expected, rtol=1e-5)


def test_the_flow_example_beats_a_gaussian():
    pytest.importorskip("torch")
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "flow.py"))
    gaussian, flow, truth = example["main"](steps=80)
    assert gaussian + 0.7 < flow < truth + 0.05


def test_evidence_is_the_density_that_the_facts_had():
    after = MIXED.given(c=1, a=[2, np.nan])
    a, c = stats.lognorm(0.5, 0, math.exp(0.5)), stats.norm(2, 2)
    c_given_a = stats.norm(2 + 0.4 * 2 * (math.log(2) - 0.5) / 0.5, 2 * math.sqrt(0.84))
    np.testing.assert_allclose(after.log_evidence, [a.logpdf(2) + c_given_a.logpdf(1), c.logpdf(1)])
    np.testing.assert_allclose(after.batch[1].log_evidence, c.logpdf(1))
    np.testing.assert_allclose(MIXED.given(a=math.exp(1.5)).surprise, 2)
    assert MIXED.given().log_evidence == 0
    assert not hasattr(MIXED, "log_evidence")


def test_evidence_of_twins_is_measured_along_their_support():
    twins = cv.Transformed(cv.Gaussian([0, 0, 0], factor=[[1, 0], [1, 0], [1, 1]]), "exp")
    expected = stats.lognorm(1).logpdf(3) - math.log(2) / 2
    np.testing.assert_allclose(twins.given({0: 3, 1: 3}).log_evidence, expected)


def test_imputing_is_conditioning_each_row():
    table = pd.DataFrame({"c": [1.0, np.nan], "b": [-0.3, np.nan], "a": [np.nan, 0.7]}, [5, 9])
    filled, sd = MIXED.impute(table)
    for label, row in table.iterrows():
        seen = row.dropna()
        rest = MIXED.given(seen.to_dict())
        np.testing.assert_allclose(filled.loc[label, list(rest.names)], rest.median)
        np.testing.assert_allclose(sd.loc[label, list(rest.names)], rest.sd)
        assert (filled.loc[label, seen.index] == seen).all()
        assert not sd.loc[label, seen.index].any()
    with pytest.raises(cv.CovaryError, match="'a' cannot be -1"):
        MIXED.impute([-1, np.nan, 0])


def test_imputing_through_a_batch_of_maps():
    scaled = cv.Transformed(cv.Gaussian([0, 0], sd=1, corr=0.6), affine([[1, 1], [3, 2]]))
    filled, sd = scaled.impute([np.nan, 2])
    np.testing.assert_allclose(filled, [[1.2, 2], [1.8, 2]])
    np.testing.assert_allclose(sd, [[0.8, 0], [2.4, 0]])


@pytest.mark.parametrize("means", [np.ones(2), np.arange(6.0).reshape(3, 2)])
def test_a_member_of_a_batch_has_its_own_maps(means):
    scales, matrices = np.arange(1.0, 7).reshape(3, 2), np.arange(3)[:, None, None] + np.eye(2)

    def build(mean, scale, matrix):
        maps = affine(scale), Map(*shear(np), 0.3), affine(matrix=matrix)
        return cv.Transformed(cv.Gaussian(mean, sd=1, corr=0.3), *maps)

    whole = build(means, scales, matrices)
    members = map(build, np.broadcast_to(means, (3, 2)), scales, matrices)
    expected = [each.logpdf([1, 2]) for each in members]
    np.testing.assert_allclose([each.logpdf([1, 2]) for each in whole.batch], expected)
    np.testing.assert_allclose(whole.batch[::-1].logpdf([1, 2]), expected[::-1])


def test_a_batch_in_the_parameters_of_a_joint_map_cannot_be_picked_from():
    shifted = Map(lambda x, b: x + b, lambda y, b: y - b, lambda x, b: 0.0, np.eye(3))
    with pytest.raises(cv.CovaryError, match="hold a batch"):
        cv.Transformed(G, shifted).batch[0]
