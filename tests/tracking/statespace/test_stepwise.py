import numpy as np
import pytest
from numpy.testing import assert_allclose

import covary as cv

YS = np.array([[1, 4], [np.nan, 3], [3, np.nan]])
CONTROLS = np.array([1.0, -1, 2, 0])


def model(process_cov=0.3, prior=None, noise_cov=((1, 0.3), (0.3, 2))):
    return cv.StateSpace(
        prior or cv.Gaussian([1, 2], sd=[3, 1]),
        transition=[[1, 0.5], [0, 0.9]],
        process_cov=process_cov,
        control=[[0], [3]],
        observation=[[1, 0], [0, 2]],
        noise_cov=noise_cov,
    )


def slope(quantity):
    return (quantity(model(0.3 + 1e-6)) - quantity(model(0.3 - 1e-6))) / 2e-6


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("prior", [None, cv.Gaussian.flat(2)], ids=["proper", "flat"])
@pytest.mark.parametrize("ys", [YS, np.stack([YS, 2 * YS])], ids=["one", "batch"])
def test_tensors_give_the_same_answers(torch, prior, ys):
    own = model(prior=prior)
    for verb in (own.filter, own.smooth, lambda ys, controls: own.forecast(ys, 1, controls)):
        ours, expected = verb(torch.tensor(ys), CONTROLS[:3]), verb(ys, CONTROLS[:3])
        assert isinstance(ours.states.mean, torch.Tensor)
        assert_allclose(ours.states.mean, expected.states.mean)
        assert_allclose(ours.states.cov, expected.states.cov, atol=1e-14)
        assert_allclose(ours.readings.sd, expected.readings.sd)
        assert_allclose(ours.loglik, expected.loglik)


def test_single_precision_stays_so(torch):
    track = model(torch.tensor(0.3)).smooth(YS, CONTROLS[:3])
    assert track.states.cov.dtype == track.loglik.dtype == torch.float32
    assert_allclose(track.loglik, model().loglik(YS, CONTROLS[:3]), rtol=1e-5)


@pytest.mark.parametrize(
    "quantity",
    [
        lambda own: own.loglik(YS, CONTROLS[:3]),
        lambda own: own.smooth(YS, CONTROLS[:3]).states.mean[0, 0],
    ],
    ids=["loglik", "smoothed"],
)
def test_gradients(torch, quantity):
    variance = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    quantity(model(variance)).backward()
    assert_allclose(variance.grad, slope(quantity), rtol=1e-6)


def test_refusals(torch):
    ys = torch.tensor(YS)
    with pytest.raises(cv.CovaryError, match="learn works on NumPy arrays"):
        model().learn(ys, CONTROLS[:3])
    with pytest.raises(cv.CovaryError, match="still flat at step 0"):
        model(prior=cv.Gaussian.flat(2)).smooth(ys[1:], CONTROLS[:2])
    with pytest.raises(cv.CovaryError, match="readings of step 1 are impossible"):
        model(0, noise_cov=0).filter(ys, CONTROLS[:3])
    with pytest.raises(cv.CovaryError, match="infinite in row 1"):
        model().filter(ys.nan_to_num(np.inf), CONTROLS[:3])
