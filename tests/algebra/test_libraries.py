"""The one algebra gives NumPy's answers in every array library, with the right gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import covary as cv
from covary.algebra.arrays import apply, constant, epsilon, gram, widen
from covary.algebra.backend import namespace, to_numpy
from covary.algebra.belief import Belief
from covary.algebra.covariance import LowRank
from covary.distributions.gaussian import from_belief

rng = np.random.default_rng(0)
MEAN, H, Z = rng.normal(size=4), rng.normal(size=(2, 4)), rng.normal(size=4)
X, Y = rng.normal(size=(9, 4)), rng.normal(size=9)
FACTORS = {
    "identity": np.eye(4),
    "full": rng.normal(size=(4, 6)),
    "singular": rng.normal(size=(4, 2)),
}


def gaussian(mean, factor):
    return cv.Gaussian(mean, cov=gram(factor), names=list("abcd"))


def numbers(g):
    return [g.mean, g.cov, g.log_evidence]


def density(mean, factor):
    g = gaussian(mean, factor)
    x = mean + factor[:, 0]
    holed = namespace(x).stack([x, x + constant([0, np.nan, 0, 0], x)])
    return [g.logpdf(holed), g.mahalanobis(x), g.whiten(x), g.colorize(Z.tolist()), g.entropy()]


def conditioning(mean, factor):
    g, x = gaussian(mean, factor), mean + factor[:, 0]
    return [
        *numbers(g.given(a=x[0], b=x[1], c=x[2])[["d"]].observe([1], sd=1)),
        *numbers(g.observe([1, 2], H.tolist(), sd=[0, 0.5])),
        *g.impute([1, np.nan, np.nan, np.nan]),
    ]


def flat_and_sums(mean, factor):
    g = gaussian(mean, factor)
    wide = (H.tolist() @ g).add_independent(cv.Gaussian(mean[:2], sd=1))
    return [*numbers(cv.Gaussian.flat(2, like=mean).fuse(wide)), g.assign(e={"a": 2}).sd]


def measures(mean, factor):
    g = gaussian(mean, factor)
    h = gaussian(mean + factor[:, 0], 2 * factor)
    return [g.kl(h), g.wasserstein(h), g.mutual_information("a", "b"), *g.regression("a", on="b")]


def diagonal(mean, factor):
    g, h = cv.Gaussian(mean, sd=1 + factor[:, 0] ** 2), cv.Gaussian(0 * mean, sd=2)
    return [g.kl(h), g.logpdf(2 * mean), *numbers(g.fuse(h)), *g.natural]


def low_rank(mean, factor, noisy=(1, 1, 1, 1)):
    """Built from its parts, since four variables would otherwise be held dense."""
    form = LowRank(factor[:, :2], (1 + mean**2) * constant(noisy, mean))
    g, x = from_belief(Belief(mean, form, eps=epsilon(mean))), mean + factor[:, 0]
    return [g.logpdf(x), g.kl(2 * g - mean), *numbers(g.given({0: x[0], 1: 2}))]


def low_rank_singular(mean, factor):
    return low_rank(mean, factor, noisy=(0, 1, 0, 0))


def low_rank_entropy(mean, factor):
    """The pivoted form alone, since JAX is slow to compile it."""
    form = LowRank(factor[:, :2], (1 + mean**2) * constant([0, 1, 0, 0], mean))
    return [from_belief(Belief(mean, form, eps=epsilon(mean))).entropy()]


def regression(mean, factor):
    xp = namespace(mean)
    rows, y = (
        xp.concat([constant(X, mean), factor.mT]),
        constant(np.resize(Y, 9 + factor.shape[1]), mean),
    )
    fits = [cv.regress(rows, y + apply(rows, mean), prior_sd=prior) for prior in (None, "auto")]
    return [
        part for fit in fits for part in (fit.weights.mean, fit.predict(rows[:2, :], noise=True).sd)
    ]


def process(mean, factor):
    xp = namespace(mean)

    def kernel(a, b):
        return xp.exp(-xp.sum((a[:, None, :] - b[None, :, :]) ** 2, axis=-1) / (9 + mean[0] ** 2))

    rows = constant(X, mean) + factor[:, 0]
    after = [cv.GaussianProcess(kernel, sd).given(rows, Y.tolist()) for sd in (mean[1] ** 2, 0)]
    new = [p.predict(rows[:2, :] + 1) for p in after]
    return [p.log_evidence for p in after] + [part for g in new for part in (g.mean, g.sd, g.cov)]


def flattened(job):
    def run(mean, factor):
        xp = namespace(mean)
        return xp.concat([xp.reshape(part, (-1,)) for part in job(mean, factor)])

    return run


ALGEBRA = [density, conditioning, flat_and_sums, measures, diagonal]
CASES = [(job, kind) for job in ALGEBRA for kind in FACTORS] + [
    (low_rank, "full"),
    (low_rank_singular, "full"),
    (low_rank_entropy, "full"),
    (regression, "full"),
    (process, "full"),
]
every_case = pytest.mark.parametrize(
    ("job", "factor"),
    [
        pytest.param(flattened(job), FACTORS[kind], id=f"{job.__name__}-{kind}")
        for job, kind in CASES
    ],
)


@pytest.fixture
def torch():
    """PyTorch, on the GPU if there is one."""
    torch = pytest.importorskip("torch")
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        yield torch


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    jax.config.update("jax_disable_most_optimizations", True)  # these run once, so compile quickly
    with jax.enable_x64(True):
        yield jax


@every_case
def test_the_strict_array_api(job, factor):
    xp = pytest.importorskip("array_api_strict")
    assert_allclose(
        to_numpy(job(xp.asarray(MEAN), xp.asarray(factor))), job(MEAN, factor), atol=1e-9
    )


@every_case
def test_pytorch_values_and_gradients(job, factor, torch):
    inputs = [torch.tensor(part, requires_grad=True) for part in (MEAN, factor)]
    answer = job(*inputs)
    assert answer.device == inputs[0].device
    assert_allclose(to_numpy(answer), job(MEAN, factor), atol=1e-9)
    assert torch.autograd.gradcheck(job, inputs, fast_mode=True, atol=1e-4)
    single = job(*(part.float() for part in inputs))
    with torch.autocast(inputs[0].device.type):
        assert torch.equal(job(*(part.float() for part in inputs)), single)
    assert single.dtype == torch.float32
    assert_allclose(to_numpy(single), job(MEAN, factor), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("job", [*ALGEBRA, low_rank, regression, process])
def test_nothing_is_made_on_the_default_device(job, torch):
    """The meta device has no values, so it also takes every branch that compiled code takes."""
    inputs = [torch.tensor(part, device="meta") for part in (MEAN, FACTORS["full"])]
    assert flattened(job)(*inputs).device.type == "meta"


@pytest.mark.parametrize("job", [*ALGEBRA, low_rank_entropy, regression, process])
def test_jax_compiled_values_and_gradients(job, jax):
    kinds, job = [kind for other, kind in CASES if other is job], flattened(job)
    rng = np.random.default_rng(1)
    weights = rng.normal(size=len(job(MEAN, FACTORS["full"])))

    def loss(mean, factor):
        return (answer := job(mean, factor)) @ weights, answer

    gradient = jax.jit(jax.grad(loss, (0, 1), has_aux=True))
    for kind in kinds:
        # Columns of zeros give every rank one shape, and the direction keeps that rank.
        factor = widen(FACTORS[kind], 6)
        steps = rng.normal(size=4), widen(rng.normal(size=FACTORS[kind].shape), 6)
        ends = [loss(MEAN + h * steps[0], factor + h * steps[1])[0] for h in (1e-6, -1e-6)]
        slopes, answer = gradient(MEAN, factor)
        assert_allclose(answer, job(MEAN, factor), atol=1e-9)
        along = sum((slope * step).sum() for slope, step in zip(slopes, steps, strict=True))
        assert_allclose(along, (ends[0] - ends[1]) / 2e-6, rtol=1e-5, atol=1e-5)


def test_a_gaussian_is_a_pytree(jax):
    mean = jax.numpy.asarray(X)
    batch = gaussian(mean, jax.numpy.asarray(FACTORS["full"]))
    after = jax.jit(jax.vmap(lambda g: g.given(a=1)))(batch)
    assert after.names == ("b", "c", "d")
    for ours, theirs in zip(
        numbers(after), numbers(gaussian(X, FACTORS["full"]).given(a=1)), strict=True
    ):
        assert_allclose(ours, theirs)
    draws = jax.jit(lambda key: batch.sample(2, rng=key))(jax.random.key(3))
    assert_allclose(draws, batch.sample(2, rng=3))


def test_compiled_code_answers_nan_where_it_cannot_refuse(jax):
    score = jax.jit(lambda cov: cv.Gaussian([0, 0], cov=cov).logpdf([0, 0]))
    assert np.isnan(score(np.array([[1.0, 2], [2, 1]])))
    clash = jax.jit(lambda cov: cv.Gaussian([0, 0, 0], cov=cov).given({0: 1, 1: 2}))(
        np.ones((3, 3))
    )
    assert np.isnan(clash.mean).all()
    assert clash.log_evidence == -np.inf


def test_pytorch_draws_are_reparameterized_and_convert(torch):
    sd = torch.tensor([1.0, 2.0], requires_grad=True)
    g = cv.Gaussian([3, 4], sd=sd, corr=0.5)
    draws = g.sample(5, rng=torch.Generator(sd.device).manual_seed(1))
    assert torch.equal(draws, g.sample(5, rng=1))
    assert torch.allclose(torch.autograd.grad(draws.sum(), sd)[0], ((draws - g.mean) / sd).sum(0))
    assert torch.allclose(g.to_torch().log_prob(draws), g.logpdf(draws))
    assert torch.allclose(cv.Gaussian.from_torch(g.to_torch()).cov, g.cov)
    lean = torch.distributions.LowRankMultivariateNormal(sd, sd[:, None], sd)
    assert torch.allclose(cv.Gaussian.from_torch(lean).logpdf(draws), lean.log_prob(draws))
    mapped = torch.func.vmap(lambda m: cv.Gaussian(m, sd=1, corr=0.5).given({0: 1}).mean)(draws)
    assert torch.allclose(mapped[:, 0], draws[:, 1] + (1 - draws[:, 0]) / 2)


@pytest.mark.parametrize("design", [[[1, 0], [0, 1]], [[1, 1], [1, -1], [-1, 1], [-1, -1]]])
def test_gradients_pass_through_zeros_under_a_flat_prior(design, torch):
    H = torch.tensor(design, dtype=torch.float64, requires_grad=True)
    y = Y[: len(H)].tolist()

    def answers(H):
        fit = cv.regress(H, y, noise_sd=1, intercept=False)
        return *numbers(cv.Gaussian.flat(2, like=H).observe(y, H, sd=1)), fit.weights.cov

    assert torch.autograd.gradcheck(answers, H)


def test_the_second_derivative_of_wasserstein(torch):
    def distance(r):
        cov = torch.eye(2, dtype=r.dtype) + r * (1 - torch.eye(2, dtype=r.dtype))
        other = cv.Gaussian([0, 0], cov=torch.diag(torch.tensor([4, 1], dtype=r.dtype)))
        return cv.Gaussian([0, 0], cov=cov).wasserstein(other)

    def closed_form(r):
        return (7 - 2 * (5 + 4 * (1 - r * r).sqrt()).sqrt()).sqrt()

    r, hessian = torch.tensor(0.5, dtype=torch.float64), torch.autograd.functional.hessian
    assert_allclose(to_numpy(hessian(distance, r)), to_numpy(hessian(closed_form, r)))


def test_mixed_libraries_and_devices_are_refused(torch):
    g = cv.Gaussian(torch.zeros(2), sd=1)
    for mixed in (
        lambda: g.logpdf(np.zeros(2)),
        lambda: g.fuse(cv.Gaussian([0, 0], sd=1)),
        lambda: cv.Gaussian(np.zeros(2), cov=torch.eye(2)),
        lambda: cv.regress(torch.ones(3, 1), np.ones(3)),
    ):
        with pytest.raises(cv.CovaryError, match="libraries are mixed"):
            mixed()
    with pytest.raises(cv.CovaryError, match="Devices are mixed"):
        g.logpdf(torch.zeros(2, device="meta"))
    with pytest.raises(cv.CovaryError, match="rng"):
        g.sample(1, rng=np.random.default_rng())
