"""To and from the multivariate normals of SciPy and PyTorch."""

from typing import Any

from covary.algebra import backend, linalg
from covary.algebra.belief import Belief
from covary.algebra.covariance import HUGE, Dense, LowRank
from covary.algebra.rotate import triangulate
from covary.errors import CovaryError


def from_scipy(frozen: Any) -> dict[str, Any]:
    """The arguments that state this distribution as a Gaussian."""
    if not hasattr(frozen, "cov"):
        raise CovaryError("from_scipy takes a frozen multivariate_normal. Pass others as sd=.")
    return {"mean": frozen.mean, "cov": frozen.cov}


def from_torch(normal: Any) -> dict[str, Any]:
    """The arguments that state this distribution as a Gaussian."""
    if hasattr(normal, "scale_tril"):
        return {"mean": normal.loc, "factor": normal.scale_tril}
    base = getattr(normal, "base_dist", normal)
    if type(base).__name__ != "Normal" or hasattr(normal, "transforms"):
        raise CovaryError(f"from_torch takes a normal distribution, not {type(normal).__name__}.")
    return {"mean": normal.mean, "sd": normal.stddev}


def to_scipy(belief: Belief) -> Any:
    from scipy import stats

    if belief.batch_shape:
        raise CovaryError("SciPy's multivariate normal has no batches. Pick one with g.batch[i].")
    mean, factor = backend.on_host(belief.mean), backend.on_host(belief.factor)
    if triangulate(factor, belief.eps).live is not None:
        return stats.multivariate_normal(mean, factor @ factor.T, allow_singular=True)
    # Given the matrix, SciPy would take a badly scaled covariance for a singular one.
    return stats.multivariate_normal(
        mean, stats.Covariance.from_cholesky(linalg.lq_triangle(factor))
    )


def to_torch(belief: Belief) -> Any:
    import torch

    if isinstance(belief.covariance, Dense):
        belief = belief.replace(covariance=belief.factor)
    if backend.library(belief.mean) != "torch":
        belief = belief.map(lambda array, _: torch.tensor(backend.to_numpy(array)))
    mean, form = belief.mean, belief.covariance
    if belief.size > HUGE and isinstance(form, LowRank) and form.has_all_columns():
        return torch.distributions.LowRankMultivariateNormal(mean, form.loadings, form.noise**2)
    if triangulate(factor := belief.factor, belief.eps).live is not None:
        raise CovaryError("PyTorch's multivariate normal cannot be singular, and this Gaussian is.")
    return torch.distributions.MultivariateNormal(mean, scale_tril=linalg.lq_triangle(factor))
