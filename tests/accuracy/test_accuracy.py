"""Hard problems with 150-digit answers, put to the public names."""

import json

import pytest

import covary as cv
from tests.accuracy import compare
from tests.accuracy.make_cases import make_cases


def logpdf(mean, cov, x):
    g = cv.Gaussian(mean, cov=cov)
    return {"logpdf": g.logpdf(x), "mahalanobis": g.mahalanobis(x)}


def moments(g, prefix="", at=...):
    return {f"{prefix}mean": g.mean[at], f"{prefix}cov": g.cov[at]}


def condition(mean, cov, index, values):
    return moments(cv.Gaussian(mean, cov=cov).given(dict(zip(index, values, strict=True))))


def observe(mean, cov, H, noise, y):
    after = cv.Gaussian(mean, cov=cov).observe(y, through=H, cov=noise)
    return moments(after) | {"log_evidence": after.log_evidence}


def product(means, covs):
    after = cv.Gaussian(means[0], cov=covs[0]).fuse(cv.Gaussian(means[1], cov=covs[1]))
    return moments(after) | {"log_normalizer": after.log_evidence}


def kl(mean0, cov0, mean1, cov1):
    return {"kl": cv.Gaussian(mean0, cov=cov0).kl(cv.Gaussian(mean1, cov=cov1))}


def fit(data):
    return moments(cv.fit(data, shrink=0).gaussian)


def kalman(mean, cov, F, Q, H, R, ys):
    prior = cv.Gaussian(mean, cov=cov)
    model = cv.StateSpace(prior, transition=F, process_cov=Q, observation=H, noise_cov=R)
    filtered, smoothed = model.filter(ys), model.smooth(ys)
    ends = moments(filtered.states, "filtered_", -1) | moments(smoothed.states, "smoothed_", 0)
    return ends | {"loglik": filtered.loglik}


def invalid(mean, cov):
    cv.Gaussian(mean, cov=cov)
    return {"accepted": True}


def in_a_batch(mean, cov, H, noise, y):
    """A batch takes the masked steps that PyTorch and JAX take, in place of LAPACK."""
    after = cv.Gaussian(mean, cov=cov[None]).observe(y, through=H, cov=noise[None]).batch[0]
    return moments(after) | {"log_evidence": after.log_evidence}


SOLVERS = {
    "logpdf": [logpdf],
    "condition": [condition],
    "observe": [observe, in_a_batch],
    "product": [product],
    "kl": [kl],
    "fit": [fit],
    "kalman": [kalman],
    "invalid": [invalid],
}


def error(case, solve):
    try:
        return compare.error(case, solve(**case["inputs"]))
    except cv.CovaryError:
        return compare.error(case, {"raises": True})


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_case_is_within_its_tolerance(seed, tmp_path):
    (tmp_path / "cases.json").write_text(json.dumps(make_cases(seed)))
    cases = compare.load(tmp_path / "cases.json")
    ratios = {
        (case["id"], solve.__name__): error(case, solve) / case["tol"]
        for case in cases
        for solve in SOLVERS[case["op"]]
    }
    assert len(cases) == 115
    assert {name: ratio for name, ratio in ratios.items() if ratio > 1} == {}
