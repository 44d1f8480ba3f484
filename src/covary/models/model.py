"""A Model: what was learned from a table, and how well it is known."""

import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from covary.data import labelled
from covary.data.opening import is_lazy, read_rows
from covary.data.rows import Rows, Work
from covary.data.schema import Schema
from covary.distributions import notebook
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.distributions.summary import check_level, text_table
from covary.errors import CovaryError
from covary.models import model_file
from covary.models.answers import imputation
from covary.models.answers.outliers import OutlierScorer
from covary.models.answers.prediction import Prediction, absent, predict
from covary.models.gaussian.fitted import GaussianFit
from covary.models.margins import Margins
from covary.names import listing

if TYPE_CHECKING:
    from covary.distributions.transformed import Transformed
    from covary.models.answers.mean_region import MeanRegion
    from covary.models.checks.check import Check


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A Gaussian that was fitted to a table. Its intervals include the error of that fit.

    >>> import covary as cv
    >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
    >>> model.given(dose=6).summary()
    variable  estimate     sd  95% low  95% high
    effect      12.700  0.877    9.907    15.493
    """

    margins: Margins
    latent: GaussianFit

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The columns that were fitted."""
        return self.margins.names

    @property
    def schema(self) -> Schema:
        """How a table is read for this model."""
        return Schema.of_numbers(self.names)

    @property
    def gaussian(self) -> Gaussian:
        """The fitted Gaussian, on the log scale for the columns in ``log``."""
        return self.latent.gaussian

    @property
    def distribution(self) -> "Gaussian | Transformed":
        """The fitted distribution in the table's own units, without the error of the fit."""
        return self.given().distribution

    @property
    def n(self) -> float:
        """The rows that had a cell, or the sum of their weights."""
        return self.latent.n

    @property
    def counts(self) -> np.ndarray:
        """The number of rows in which each column was seen."""
        return self.latent.posterior.counts.copy()

    @property
    def loglik(self) -> float:
        """Of the seen cells in their own units, at the maximum, whatever ``ddof`` is."""
        return self.latent.loglik

    @property
    def log(self) -> tuple[Hashable, ...]:
        """The columns on the log scale."""
        return self.margins.log

    @property
    def shrink(self) -> float:
        """The shrinkage that was used."""
        return self.latent.shrink

    @property
    def robust(self) -> dict[str, float] | None:
        """Figures about a robust fit."""
        return self.latent.robust

    @property
    def notes(self) -> tuple[str, ...]:
        """What was skipped or assumed."""
        return self.latent.notes

    def given(self, facts: Any = None, /, **keywords: Any) -> Prediction:
        """The other columns of a new row, once these are known. Arrays of values give a batch."""
        return predict(self.latent, self.margins, self._signs(), facts, keywords)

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
        if draws is None:
            return (rows := read_rows(table, self.schema)).map(self.filling(rows, level))
        if level is not None:
            raise CovaryError("Pass level= or draws=, not both: draws have no intervals.")
        if is_lazy(table):
            raise CovaryError("draws= needs a table in memory. Read or collect it first.")
        seeds, rows = imputation.seeds_for(draws, rng), read_rows(table, self.schema)
        return list(map(rows.map, self.drawing(rows, seeds)))

    def outliers(self, table: Any, **options: Any) -> Any:
        """The table with each row's distance, p_value, outlier flag, column and expected value.

        ``false_discovery_rate=0.01`` is the share of flagged rows that may be false alarms.
        ``fitted=`` says whether these are the rows that the model was fitted to.
        """
        rows = read_rows(table, self.schema)
        return OutlierScorer.of(self.latent, self.margins, rows, **options).table(rows)

    def check(self, table: Any) -> "Check":
        """Whether a Gaussian suits this table, with advice."""
        from covary.models.checks.check import check

        return check(self.latent, self.margins, read_rows(table, self.schema))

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
        ddof = self.latent.ddof
        return mean_region(self.gaussian[names], n, level, ddof=ddof, notes=tuple(notes))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. ``load`` gives it back bit for bit."""
        model_file.write(to_record(self), path)

    def filling(self, rows: Rows, level: float | None = None) -> Work:
        """``impute``, as work for any block of these rows."""
        level = None if level is None else check_level(level)
        return imputation.filling(self.latent, self.margins, self._signs(), rows, level)

    def drawing(self, rows: Rows, seeds: Sequence[int]) -> Iterator[Work]:
        """``impute(draws=)``, as work for any block of these rows: one for each seed."""
        return imputation.drawing(self.latent, self.margins, rows, seeds)

    def scoring(self, rows: Rows, **options: Any) -> OutlierScorer:
        """``outliers``, as work for any block of these rows."""
        return OutlierScorer.of(self.latent, self.margins, rows, **options).calibrated(rows)

    def renamed(self, names: Sequence[Hashable]) -> "Model":
        """The same model, with other names for its columns."""
        gaussian = from_belief(belief_of(self.gaussian), names := tuple(names))
        return Model(replace(self.margins, names=names), replace(self.latent, gaussian=gaussian))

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

    def _signs(self) -> dict[Hashable, float]:
        """The sign of the least cell, for each column that was never negative."""
        pairs = zip(self.names, self.latent.signs.tolist(), strict=True)
        return {name: sign for name, sign in pairs if sign >= 0}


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


def to_record(model: Model) -> dict[str, Any]:
    """The model as a JSON object."""
    return model_file.to_record(model.margins, model.latent)


def from_record(record: Any, origin: str) -> Model:
    """The model that a JSON object describes. ``origin`` is for messages."""
    return Model(*model_file.from_record(record, origin))
