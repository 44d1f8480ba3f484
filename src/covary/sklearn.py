"""An imputer and an outlier detector for scikit-learn pipelines. They need ``covary[sklearn]``."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, OutlierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from covary.algebra import conversion
from covary.data import frames
from covary.data.labelled import locate_once
from covary.distributions.summary import check_level
from covary.errors import CovaryError
from covary.models.fitting import fit

__all__ = ["GaussianImputer", "GaussianOutlierDetector"]


def _has_labels(X: Any) -> bool:
    if not (frames.is_frame(X) and all(isinstance(name, str) for name in frames.column_names(X))):
        return False
    return not all(kind.is_numeric() for kind in frames.wrap(X).schema.values())


def _seen(table: Any, position: int) -> list[Any]:
    """The first two values in a column."""
    if frames.is_frame(table):
        cells = frames.wrap(table)[:, position].drop_nulls()
        cells = cells.filter(~cells.is_nan()) if cells.dtype.is_float() else cells
        return cells.head(2).to_list()  # type: ignore[no-any-return]
    return table[~np.isnan(table[:, position]), position][:2].tolist()  # type: ignore[no-any-return]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """Fits ``model_``, a ``covary.Model`` of ``X``. A frame may have columns of labels too."""

    log: Any
    shrink: float | str
    robust: bool
    family: str

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a model of ``X``, in which NaN is missing. ``y`` is ignored."""
        table = self._table(X, reset=True, ensure_min_samples=2)
        names = list(getattr(self, "feature_names_in_", range(self.n_features_in_)))
        # A fold may lack a rare column. That is left out, and filled with its one value, or zero.
        seen = [_seen(table, i) for i in range(len(names))]
        self.constants_ = {i: [*cells, 0][0] for i, cells in enumerate(seen) if len(cells) < 2}
        kept = [name for i, name in enumerate(names) if i not in self.constants_]
        logs = [names[i] for i in locate_once(names, self.log) if i not in self.constants_]
        if not kept:
            raise CovaryError("No column of X has two values, so there is nothing to fit.")
        if not hasattr(self, "feature_names_in_"):
            kept, logs = list(range(len(kept))), list(map(kept.index, logs))
        options: Any = {"shrink": self.shrink, "robust": self.robust, "family": self.family}
        columns = None if self._has_labels and len(kept) == len(names) else kept
        self.model_ = fit(self._kept(table), columns, logs, time=None, **options)
        return self

    def _table(self, X: Any, reset: bool = False, **checks: Any) -> Any:
        """A frame that has categories as it is, and anything else as a matrix."""
        if not reset:
            check_is_fitted(self)
        else:
            self._has_labels = self.family == "auto" and _has_labels(X)
        if self._has_labels and frames.is_frame(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if np.ma.isMaskedArray(X) or (isinstance(X, list) and any(map(np.ma.isMaskedArray, X))):
            X = conversion.as_floats(X, "X")  # scikit-learn would read the numbers under the mask
        kinds = [np.float64, np.float32]
        return validate_data(
            self, X, reset=reset, dtype=kinds, ensure_all_finite="allow-nan", **checks
        )

    def _kept(self, table: Any) -> Any:
        """A frame whole, or a matrix without the columns that are left out."""
        if frames.is_frame(table) or not self.constants_:
            return table
        return np.delete(table, list(self.constants_), axis=1)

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
        table = self._table(X)
        filled = self.model_.impute(self._kept(table))
        if frames.is_frame(table):
            frame = frames.wrap(filled)
            for i, value in self.constants_.items():
                frame = frame.with_columns(frame.get_column(frame.columns[i]).fill_null(value))
            return frame.to_native()
        whole, constant = np.array(table), list(self.constants_)
        whole[:, np.delete(range(table.shape[1]), constant)] = filled
        whole[:, constant] = np.where(
            np.isnan(whole[:, constant]), [*self.constants_.values()], whole[:, constant]
        )
        return whole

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
        table = self._table(X)
        scored = self.model_.outliers(self._kept(table), fitted=False)
        p = frames.wrap(scored)[:, -4].to_numpy() if frames.is_frame(scored) else scored.p_value
        return np.log(np.fmin(np.asarray(p, float), 1).clip(1e-300))

    def decision_function(self, X: Any) -> Any:
        """A score that is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """1 for a row that fits, and -1 for an outlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)
