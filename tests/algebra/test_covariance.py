"""One conformance suite, which every form of covariance passes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covary.algebra.covariance import Dense, Diagonal, Explicit, LowRank
from covary.algebra.summation import add

rng = np.random.default_rng(0)
F, SD = rng.normal(size=(5, 7)), np.array([1, 2, 3, 0.5, 4])
FORMS = {
    "dense": (Dense(F), F @ F.T),
    "singular": (Dense(F[:, :3]), F[:, :3] @ F[:, :3].T),
    "explicit": (Explicit(F @ F.T), F @ F.T),
    "diagonal": (Diagonal(SD), np.diag(SD**2)),
    "diagonal with a constant": (Diagonal(SD * (SD != 2)), np.diag(SD**2 * (SD != 2))),
    "low rank": (LowRank(F[:, :2], SD), F[:, :2] @ F[:, :2].T + np.diag(SD**2)),
    "low rank, singular": (
        LowRank(F[:, :1], SD * (SD > 2)),
        F[:, :1] * F[:, 0] + np.diag(SD**2 * (SD > 2)),
    ),
}
every_form = pytest.mark.parametrize(("form", "cov"), FORMS.values(), ids=FORMS)


def assert_holds(form, cov):
    assert_allclose(form.matrix, cov, atol=1e-12)
    assert_allclose(form.factor @ form.factor.mT, cov, atol=1e-12)
    assert_allclose(form.sd**2, cov.diagonal(0, -2, -1), atol=1e-12)
    assert form.batch_shape == cov.shape[:-2]


@every_form
def test_it_follows_the_matrix(form, cov):
    by, A = np.array([2, -1, 0, 3, 1.0]), np.arange(10.0).reshape(2, 5)
    assert_holds(form, cov)
    assert_holds(form.take([3, 0]), cov[np.ix_([3, 0], [3, 0])])
    assert_holds(form.scale(by), cov * np.outer(by, by))
    assert_holds(form.map(lambda array, _: np.stack([array, array])), np.stack([cov, cov]))
    assert_allclose(Dense(form.transformed_factor(A)).matrix, A @ cov @ A.T)


@every_form
def test_any_two_forms_add(form, cov):
    for other, other_cov in FORMS.values():
        assert_holds(add(form, other, 5, 2e-16), cov + other_cov)


@every_form
def test_its_triangle_whitens(form, cov):
    triangle, x = form.triangulate(2e-16), cov @ np.arange(5.0)
    assert triangle.rank() == np.linalg.matrix_rank(cov)
    assert_allclose((triangle.solve(x) ** 2).sum(), x @ np.linalg.pinv(cov) @ x)
    if triangle.live is None:
        assert_allclose(2 * triangle.log_determinant(), np.linalg.slogdet(cov)[1])
