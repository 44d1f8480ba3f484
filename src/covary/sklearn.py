"""An imputer and an outlier detector for scikit-learn pipelines. They need ``covary[sklearn]``."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, OutlierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from covary.algebra import arrays
from covary.distributions.summary import check_level
from covary.models.fitting import fit

__all__ = ["GaussianImputer", "GaussianOutlierDetector"]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """Fits ``model_``, a ``covary.Model`` of every column of ``X``."""

    log: Any
    shrink: float | str
    robust: bool
    family: str

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a model of ``X``, in which NaN is missing. ``y`` is ignored."""
        rows = self._rows(X, reset=True, ensure_min_samples=2)
        names = getattr(self, "feature_names_in_", None)
        self.model_ = fit(
            rows, names, self.log, shrink=self.shrink, robust=self.robust, family=self.family
        )
        return self

    def _rows(self, X: Any, reset: bool = False, **checks: Any) -> Any:
        if not reset:
            check_is_fitted(self)
        if np.ma.isMaskedArray(X) or (isinstance(X, list) and any(map(np.ma.isMaskedArray, X))):
            X = arrays.as_floats(X, "X")  # scikit-learn would read the numbers under the mask
        kinds = [np.float64, np.float32]
        return validate_data(
            self, X, reset=reset, dtype=kinds, ensure_all_finite="allow-nan", **checks
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class GaussianImputer(OneToOneFeatureMixin, TransformerMixin, _Estimator):  # type: ignore[misc]
    """Fills each hole with its best guess given the rest of its row. Options are ``covary.fit``'s.

    >>> imputer = GaussianImputer().fit([[1, 2], [2, 5], [3, 6], [4, 8], [5, 11]])
    >>> print(imputer.transform([[6, np.nan]]))
    [[ 6.  12.7]]
    """

    def __init__(
        self,
        *,
        log: Any = (),
        shrink: float | str = "auto",
        robust: bool = False,
        family: str = "auto",
    ):
        self.log, self.shrink, self.robust, self.family = log, shrink, robust, family

    def transform(self, X: Any) -> Any:
        """``X`` with its holes filled."""
        rows = self._rows(X)
        return self.model_.impute(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class GaussianOutlierDetector(OutlierMixin, _Estimator):  # type: ignore[misc]
    """Calls a row an outlier if its p-value is below ``alpha``. Other options are ``covary.fit``'s.

    So a share ``alpha`` of well-behaved new rows are called outliers. ``Model.outliers`` controls
    false discoveries instead, but an estimator's verdict on a row may not depend on other rows.

    >>> rows = np.random.default_rng(0).normal(size=(100, 2))
    >>> print(GaussianOutlierDetector().fit(rows).predict([[0, 1], [np.nan, 9]]))
    [ 1 -1]
    """

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        log: Any = (),
        shrink: float | str = "auto",
        robust: bool = True,
        family: str = "auto",
    ):
        self.family = family
        self.alpha, self.log, self.shrink, self.robust = alpha, log, shrink, robust

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a model of ``X``, in which NaN is missing. ``y`` is ignored."""
        self.offset_ = np.log(check_level(self.alpha, "alpha"))
        return super().fit(X)

    def score_samples(self, X: Any) -> Any:
        """The log of each row's p-value as a new row: lower is stranger, and an empty row is 0."""
        rows = self._rows(X)
        return np.log(np.fmin(self.model_.outliers(rows, fitted=False).p_value, 1).clip(1e-300))

    def decision_function(self, X: Any) -> Any:
        """A score that is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """1 for a row that fits, and -1 for an outlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)
