"""A Model: what was learned from a table, and how well it is known."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from covary.data import labelled
from covary.data.source import is_lazy
from covary.distributions import notebook
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.distributions.summary import check_level, text_table
from covary.errors import CovaryError
from covary.models import model_file
from covary.models.answers import imputation
from covary.models.answers.prediction import Prediction, absent, predict
from covary.models.estimation.uncertainty import Uncertainty
from covary.names import listing

if TYPE_CHECKING:
    from covary.distributions.transformed import Transformed
    from covary.models.answers.mean_region import MeanRegion
    from covary.models.checks.check import Check


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """A Gaussian that was fitted to a table. Its intervals include the error of that fit.

    >>> import covary as cv
    >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
    >>> model.given(dose=6).summary()
    variable  estimate     sd  95% low  95% high
    effect      12.700  0.877    9.907    15.493
    """

    gaussian: Gaussian  # on the log scale for the columns in `log`
    n: float  # the rows that had a cell, or the sum of their weights
    loglik: float  # of the seen cells in their own units, at the maximum, whatever `ddof` is
    log: tuple[Hashable, ...]
    shrink: float
    ddof: float
    notes: tuple[str, ...]  # what was skipped or assumed
    signs: np.ndarray  # of the least value in each column, which is kept private, being someone's
    uncertainty: Uncertainty
    robust: dict[str, float] | None = None  # about a robust fit

    def __post_init__(self) -> None:
        # Only what a file keeps may affect an answer, so that a loaded model gives the same bits.
        belief = belief_of(self.gaussian).dense()
        factor = np.ascontiguousarray(belief.factor, np.float64)
        kept = type(belief)(np.array(belief.mean, np.float64), factor)
        object.__setattr__(self, "gaussian", from_belief(kept, self.gaussian.names))

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The columns that were fitted."""
        return self.gaussian.names

    @property
    def counts(self) -> np.ndarray:
        """The number of rows in which each column was seen."""
        return self.uncertainty.counts.copy()

    @property
    def distribution(self) -> "Gaussian | Transformed":
        """The fitted distribution in the table's own units, without the error of the fit."""
        return self.given().distribution

    def given(self, facts: Any = None, /, **keywords: Any) -> Prediction:
        """The other columns of a new row, once these are known. Arrays of values give a batch."""
        return predict(self, facts, keywords)

    def impute(
        self, table: Any, level: float | None = None, *, draws: int | None = None, rng: Any = None
    ) -> Any:
        """The table with each hole at its best guess given the rest of its row.

        ``level=0.95`` adds ``<column>_low`` and ``<column>_high``, which equal the value where it
        was seen; a matrix then gives ``(filled, low, high)``. ``draws=m`` gives a list of ``m``
        tables for multiple imputation, each filled at random under parameters drawn afresh.

        >>> import covary as cv
        >>> model = cv.fit([[1, 2], [2, 5], [3, 6], [4, 8], [5, 11]])
        >>> print(model.impute([[6, np.nan]]))
        [[ 6.  12.7]]
        """
        if level is not None:
            check_level(level)
        if draws is not None:
            from covary.models.answers.draws import draw_tables

            if level is not None:
                raise CovaryError("Pass level= or draws=, not both: draws have no intervals.")
            return draw_tables(self, table, draws, rng)
        if is_lazy(table):
            from covary.data.streaming import map_batches

            return map_batches(table, partial(self.impute, level=level))
        return imputation.impute(self, table, level)

    def outliers(self, table: Any, **options: Any) -> Any:
        """The table with each row's distance, p_value, outlier flag, column and expected value.

        ``false_discovery_rate=0.01`` is the share of flagged rows that may be false alarms.
        ``fitted=`` says whether these are the rows that the model was fitted to.
        """
        from covary.models.answers.outliers import score

        return score(self, table, **options)

    def check(self, table: Any) -> "Check":
        """Whether a Gaussian suits this table, with advice."""
        from covary.models.checks.check import check

        return check(self, table)

    def mean_region(self, level: float = 0.95, columns: Any = None) -> "MeanRegion":
        """Hotelling's confidence region for the mean, which unlike the data's shrinks with n."""
        from covary.models.answers.mean_region import mean_region

        index = labelled.locate_once(self.names, self.names if columns is None else columns)
        names, n = [self.names[i] for i in index], float(self.counts[index].min())
        notes = [f"Only {n:g} of {self.n:g} rows are counted, as some have holes."] * (n < self.n)
        if logged := [name for name in names if name in self.log]:
            notes.append(f"The region is for the mean of the log of {listing(logged)}.")
        if self.shrink:
            notes.append("The correlations were shrunk, so the level is approximate.")
        return mean_region(self.gaussian[names], n, level, ddof=self.ddof, notes=tuple(notes))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. ``load`` gives it back bit for bit."""
        model_file.write(model_file.to_record(self), path)

    if not TYPE_CHECKING:  # where it would excuse every misspelling

        def __getattr__(self, name: str) -> NoReturn:
            raise absent("Model", name)

    def __repr__(self) -> str:
        title, rows, remarks = self._display()
        return "\n".join([title, text_table(rows), *remarks])

    def _repr_html_(self) -> str:
        title, rows, remarks = self._display()
        return notebook.table(rows, title, remarks)

    def _display(self) -> tuple[str, list[list[str]], list[str]]:
        kind = "Model" if self.robust is None else "Robust model"
        title, rows = self.gaussian._display()
        scale = [f"On the log scale: {listing(self.log)}."] * bool(self.log)
        return f"{kind} of {self.n:,.10g} rows: {title}", rows, [*scale, *self.notes]


def load(path: str | os.PathLike[str], group: str | None = None) -> Model:
    """The model that ``Model.save`` wrote. The file is data: nothing in it is run.

    ``group`` chooses among the models that ``covary fit --by`` saves in one file.
    """
    by, records = model_file.by_group(model_file.read(path), origin := os.fspath(path))
    if (label := None if group is None else str(group)) in records and (by is None or label):
        return from_record(records[label], origin)
    if by is None:
        raise CovaryError(f"{origin} has one model and no groups. Leave out group=.")
    raise CovaryError(
        f"{origin} has a model for each {by}. Pass group= one of {listing(filter(None, records))}."
    )


def from_record(record: Any, origin: str) -> Model:
    """The model that a JSON object describes. ``origin`` is for messages."""
    return Model(**model_file.to_fields(record, origin))
