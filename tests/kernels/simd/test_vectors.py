"""The vector instructions give the same answers on a processor that has no wide registers."""

import os
import subprocess
import sys

ON_ANY_PROCESSOR = """
import numpy as np, covary as cv
from numpy.testing import assert_allclose
from covary import kernels
from covary.kernels import tiles
from covary.kernels.loops import LINEAR

assert tiles.WIDTH == 8
rng = np.random.default_rng(0)
g = cv.Gaussian(rng.normal(size=11), factor=rng.normal(size=(11, 14)))
x = g.sample(70, rng=0)
model = cv.StateSpace(g, transition=0.9, process_cov=1, observation=1, noise_cov=1)
answers = []
for kernels.LARGE in (10**9, 1):
    LINEAR.limit = kernels.LARGE
    answers.append([g.logpdf(x), model.filter(x).states.mean])
for plain, compiled in zip(*answers):
    assert_allclose(compiled, plain, rtol=1e-9)
"""


def test_kernels_run_on_a_generic_processor():
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", ON_ANY_PROCESSOR], env=environment, check=True)
