"""The public names. The site shows their docstrings, and a test demands an example in each."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

# A method is public if docs/reference.md names it. The others are shared inside the package.
_NAMED = set(re.findall(r"\w+", (Path(__file__).parents[1] / "reference.md").read_text("utf-8")))


def _under(module, names=None):
    names = names.split() if names else import_module(module).__all__
    return [f"{module}.{name}" for name in names]


# Each page lists dotted paths: what users import, then what those return.
PAGES = {
    "Gaussian": _under("covary", "Gaussian Posterior"),
    "Other distributions": [
        *_under("covary", "below above between Mixture JointTable Transformed"),
        *_under("covary.distributions.transformed.maps", "Map affine"),
    ],
    "Tables": [
        *_under("covary", "fit outliers load Model Moments"),
        "covary.models.answers.prediction.Prediction",
        *_under("covary.sklearn"),
    ],
    "Regression": [
        *_under("covary", "regress pool GaussianProcess"),
        "covary.regression.linear.Regression",
    ],
    "Time": [*_under("covary", "StateSpace Tracker"), *_under("covary.tracking")],
    "Pictures": [*_under("covary.plot"), "covary.explore"],
    "Errors": _under("covary", "CovaryError CovaryWarning"),
}


def members(path):
    """A class's public methods and properties, less those that a public base class shows."""
    if not inspect.isclass(kind := resolve_name(path)) or path.startswith("covary.sklearn"):
        return []  # an estimator's methods are scikit-learn's
    public = [resolve_name(other) for paths in PAGES.values() for other in paths]
    bases = [base for base in kind.__mro__ if base.__module__.startswith("covary")]
    shown = {name for base in bases[1:] if base in public for name in dir(base)}
    names = dict.fromkeys(name for base in bases for name in vars(base))
    return [name for name in names if name in _NAMED and name not in shown]
