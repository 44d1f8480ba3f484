"""Exact inference with multivariate Gaussians: say what you know, and get the rest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from covary.errors import CovaryError, CovaryWarning

if TYPE_CHECKING:
    from covary import plot
    from covary.distributions.composite.mixture import Mixture
    from covary.distributions.composite.ranges import above, below, between
    from covary.distributions.gaussian import Gaussian, Posterior
    from covary.distributions.joint_table import JointTable
    from covary.distributions.transformed import Transformed, maps
    from covary.explorer import explore
    from covary.models.estimation.moments import Moments
    from covary.models.fitting import fit, outliers
    from covary.models.model import Model, load
    from covary.regression.fitting import regress
    from covary.regression.pooling import pool
    from covary.regression.process import GaussianProcess
    from covary.statespace import StateSpace
    from covary.tracking.tracker import Tracker

__version__ = "0.2.0"
__all__ = [
    "CovaryError",
    "CovaryWarning",
    "Gaussian",
    "GaussianProcess",
    "JointTable",
    "Mixture",
    "Model",
    "Moments",
    "Posterior",
    "StateSpace",
    "Tracker",
    "Transformed",
    "above",
    "below",
    "between",
    "explore",
    "fit",
    "load",
    "maps",
    "outliers",
    "plot",
    "pool",
    "regress",
]

# Each name is imported on first use, so that a program waits only for what it needs.
_MODULES = {"maps": "distributions.transformed.maps", "plot": "plot"}
_HOMES = {
    "Gaussian": "distributions.gaussian",
    "GaussianProcess": "regression.process",
    "JointTable": "distributions.joint_table",
    "Mixture": "distributions.composite.mixture",
    "Model": "models.model",
    "Moments": "models.estimation.moments",
    "Posterior": "distributions.gaussian",
    "StateSpace": "statespace",
    "Tracker": "tracking.tracker",
    "Transformed": "distributions.transformed",
    "above": "distributions.composite.ranges",
    "below": "distributions.composite.ranges",
    "between": "distributions.composite.ranges",
    "explore": "explorer",
    "fit": "models.fitting",
    "load": "models.model",
    "outliers": "models.fitting",
    "pool": "regression.pooling",
    "regress": "regression.fitting",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"covary.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module 'covary' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"covary.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
