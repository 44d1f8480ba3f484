import numpy as np
import pytest
from numpy.testing import assert_allclose

import covary as cv
from covary.kernels.loops import LINEAR
from covary.statespace.run import FilterRun
from covary.statespace.system import read_data


@pytest.mark.parametrize("work", [0, np.inf], ids=["plain", "compiled"])
@pytest.mark.parametrize("prior", [cv.Gaussian([1, 2, 3], sd=2), cv.Gaussian.flat(3)])
@pytest.mark.parametrize("shared_gaps", [True, False])
def test_the_gradient_equals_finite_differences(work, prior, shared_gaps):
    rng = np.random.default_rng(0)
    fixed = {"transition": rng.normal(size=(12, 3, 3)) / 2, "observation": rng.normal(size=(2, 3))}
    roots = {"process_cov": rng.normal(size=(3, 5)), "noise_cov": rng.normal(size=(2, 4))}
    covs = {name: root @ root.T for name, root in roots.items()}
    ys = np.where(rng.random((1 if shared_gaps else 2, 12, 2)) < 0.25, np.nan, 1.0)
    ys = ys * rng.normal(size=(2, 12, 2))

    system = cv.StateSpace(prior, **fixed, **covs)._system
    scores = FilterRun(system, read_data(system, ys, None), "plans", LINEAR.worth(work)).scores()
    for (name, cov), score in zip(covs.items(), scores, strict=True):
        gradient = (score.outer - score.information)[0] / 2
        for i, j in zip(*np.triu_indices(len(cov)), strict=True):
            step = np.zeros_like(cov)
            step[i, j] = step[j, i] = 1e-5
            up, down = (
                cv.StateSpace(prior, **fixed, **covs | {name: cov + sign * step}).loglik(ys).sum()
                for sign in (1, -1)
            )
            assert_allclose((gradient * step).sum(), (up - down) / 2, rtol=1e-6, atol=1e-13)
