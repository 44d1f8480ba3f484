"""A Model: what was learned from a table, and how well it is known."""

import os
import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from covary.algebra.arrays import DOUBLE
from covary.data import labelled
from covary.data.opening import is_lazy, read_rows
from covary.data.rows import Rows, Work
from covary.data.schema import Schema
from covary.distributions import notebook
from covary.distributions.gaussian import Gaussian, belief_of, from_belief
from covary.distributions.holes import Solver
from covary.distributions.summary import check_level, text_table
from covary.errors import CovaryError, CovaryWarning, option
from covary.models import model_file
from covary.models.answers import description
from covary.models.answers.doubts import Doubts
from covary.models.answers.facts import Facts, read_facts
from covary.models.answers.gaussian_prediction import GaussianPrediction
from covary.models.answers.imputation import Imputer, seeds_for
from covary.models.answers.legal import Legal
from covary.models.answers.outliers import OutlierScorer
from covary.models.answers.prediction import Prediction, absent
from covary.models.gaussian.fitted import GaussianFit
from covary.models.latent import LatentModel
from covary.models.margins import Margins
from covary.models.mixture.conditioning import Conditioning
from covary.models.mixture.fitted import MixtureFit
from covary.models.mixture.prediction import MixturePrediction
from covary.models.relations import Relations, related_columns
from covary.models.support import FEWEST_CELLS, Support
from covary.models.time_series import forecasting
from covary.models.time_series.fitting import fit_timing
from covary.models.time_series.keys import Keys
from covary.models.time_series.scoring import SeriesScores, score
from covary.models.time_series.timing import Timing
from covary.names import listing

if TYPE_CHECKING:
    from covary.distributions.transformed import Transformed
    from covary.models.answers.mean_region import MeanRegion
    from covary.models.checks.check import Check


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What ``fit`` learned from a table. Its intervals include the error of that fit.

    >>> import covary as cv
    >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
    >>> model.given(dose=6).summary()
    variable  estimate     sd  95% low  95% high
    effect      12.700  0.877    9.907    15.493
    """

    schema: Schema  # how a table is read for this model
    margins: Margins  # the user's logs
    support: Support
    single: GaussianFit | None  # of the numeric columns, if there are any
    mixture: MixtureFit | None  # which answers in its place, if there is one
    family: str  # that was asked for
    timing: Timing | None = None  # of a table in time order

    @classmethod
    def of_gaussian(
        cls, margins: Margins, single: GaussianFit, schema: Schema | None = None
    ) -> "Model":
        """The model of ``family="gaussian"``."""
        schema = Schema((schema or Schema.of_numbers(margins.names)).columns, single.notes)
        return cls(schema, margins, Support.unlimited(len(margins.names)), single, None, "gaussian")

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The columns that were fitted."""
        return self.schema.names

    @property
    def kinds(self) -> dict[Hashable, str]:
        """Each column's kind: "number", "whole", "ordered" or "category".

        >>> import covary as cv
        >>> kinds = cv.fit("examples/penguins.csv").kinds
        >>> kinds["species"], kinds["year"], kinds["body_mass_g"], kinds["bill_depth_mm"]
        ('category', 'ordered', 'whole', 'number')
        """
        return self.support.kinds(self.schema)

    @property
    def latent(self) -> GaussianFit:
        """The fit of one Gaussian to the numeric columns."""
        if self.single is None:
            raise CovaryError("The model has only categories, so it has no Gaussian.")
        return self.single

    @property
    def gaussian(self) -> Gaussian:
        """The Gaussian of the numeric columns, on the log scale for those in ``log``."""
        return self.latent.gaussian

    @property
    def distribution(self) -> "Gaussian | Transformed":
        """``gaussian`` in the table's own units."""
        return self.given().distribution  # type: ignore[no-any-return]

    @property
    def n(self) -> float:
        """The rows that had a cell, or the sum of their weights."""
        return (self.mixture or self.latent).n

    @property
    def counts(self) -> np.ndarray:
        """The number of rows in which each column was seen."""
        return (self.mixture or self.latent.posterior).counts.copy()

    @property
    def loglik(self) -> float:
        """Of the seen numbers in their own units, under ``gaussian`` before ``ddof``."""
        return self.latent.loglik

    @property
    def log(self) -> tuple[Hashable, ...]:
        """The columns on the log scale."""
        return self.margins.log

    @property
    def shrink(self) -> float:
        """The shrinkage of ``gaussian``."""
        return self.latent.shrink

    @property
    def robust(self) -> dict[str, float] | None:
        """Figures about a robust fit of ``gaussian``."""
        return None if self.single is None else self.single.robust

    @property
    def notes(self) -> tuple[str, ...]:
        """What was skipped or assumed."""
        return self.schema.notes

    def given(self, facts: Any = None, /, **keywords: Any) -> Prediction:
        """The other columns of a new row, once these are known. Arrays of values give a batch.

        A fact is a number, a level, or a range such as ``below(3)``.

        >>> import covary as cv
        >>> model = cv.fit("examples/penguins.csv")
        >>> heavy = model.given(island="Biscoe", body_mass_g=cv.above(5000))
        >>> round(heavy["species"].probabilities["Gentoo"], 1)
        1.0
        """
        prediction = self._predict(read_facts(self.schema, self.support, facts, keywords))
        for note in prediction.notes if self._doubts.warns else ():
            warnings.warn(note, CovaryWarning, stacklevel=2)
        return prediction

    def impute(
        self, table: Any, level: float | None = None, *, draws: int | None = None, rng: Any = None
    ) -> Any:
        """The table with each hole at its best guess given the rest of its row.

        In a table in time order, the rows before and after it count too.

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
        seeds, rows = seeds_for(draws, rng), read_rows(table, self.schema)
        return list(map(rows.map, self.drawing(rows, seeds)))

    def outliers(self, table: Any, **options: Any) -> Any:
        """The table with each row's distance, p_value, outlier flag, column and expected value.

        ``false_discovery_rate=0.01`` is the share of flagged rows that may be false alarms.
        ``fitted=`` says whether these are the rows that the model was fitted to.

        >>> import covary as cv
        >>> model = cv.fit(np.random.default_rng(0).normal(size=(100, 2)))
        >>> print(model.outliers([[0, 1], [0, 9]]).outlier)
        [False  True]
        """
        rows = read_rows(table, self.schema)
        if self.timing is not None and self.timing.used.any():
            return rows.map(self.scoring(rows, **options))
        return self._scorer(rows, **options).table(rows)

    def forecast(self, table: Any, steps: int, level: float | None = None) -> Any:
        """The next ``steps`` rows of each series in the table: their times and their numbers.

        ``level=0.95`` adds ``<column>_low`` and ``<column>_high``.

        >>> import covary as cv
        >>> table = {"year": range(2001, 2013), "stock": np.arange(12) * 2.5}
        >>> cv.fit(table, time="year").forecast(table, 2)["stock"].round(1).to_list()
        [30.0, 32.5]
        """
        future = self.future(rows := read_rows(table, self.schema), steps, level)
        assert self.timing is not None
        return forecasting.future_table(future, self.timing.keys, self.support, rows)

    def check(self, table: Any) -> "Check":
        """How well the model fills this table, and how often its intervals hold, with advice.

        >>> import covary as cv
        >>> rows = np.random.default_rng(0).normal(size=(100, 2))
        >>> cv.fit(rows).check(rows).suitable
        True
        """
        from covary.models.checks.check import check

        return check(
            rows := read_rows(table, self.schema),
            self.single,
            self.mixture,
            self.margins,
            self._legal(rows.size, rows.eps),
            self.family,
        )

    def mean_region(self, level: float = 0.95, columns: Any = None) -> "MeanRegion":
        """Hotelling's confidence region for the mean, which unlike the data's shrinks with n.

        >>> import covary as cv
        >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
        >>> print(model.mean_region(0.95).contains([[3, 6], [3, 9]]))
        [ True False]
        """
        from covary.models.answers.mean_region import mean_region

        every, rows = self.gaussian.names, self.latent.n
        index = labelled.locate_once(every, every if columns is None else columns)
        names, n = [every[i] for i in index], float(self.latent.posterior.counts[index].min())
        notes = [f"Only {n:g} of {rows:g} rows are counted, as some have holes."] * (n < rows)
        if logged := [name for name in names if name in self.log]:
            notes.append(f"The region is for the mean of the log of {listing(logged)}.")
        if self.shrink:
            notes.append("The correlations were shrunk, so the level is approximate.")
        ddof = self.latent.ddof
        return mean_region(self.gaussian[names], n, level, ddof=ddof, notes=tuple(notes))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. ``load`` gives it back bit for bit.

        >>> import tempfile, covary as cv
        >>> model = cv.fit({"dose": [1, 2, 3, 4, 5], "effect": [2, 5, 6, 8, 11]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/model.json")
        ...     os.listdir(folder)
        ['model.json']
        """
        model_file.write(to_record(self), path)

    def filling(self, rows: Rows, level: float | None = None) -> Work:
        """``impute``, as work for any block of these rows."""
        level = None if level is None else check_level(level)
        if self.timing is not None:
            return self.timing.filling(self._imputer(rows), rows, level)
        return self._imputer(rows).filling(rows, level)

    def drawing(self, rows: Rows, seeds: Sequence[int]) -> Iterator[Work]:
        """``impute(draws=)``, as work for any block of these rows: one for each seed."""
        if self.timing is not None:
            return self.timing.drawing(self._imputer(rows), rows, seeds)
        return self._imputer(rows).drawing(rows, seeds)

    def scoring(self, rows: Rows, **options: Any) -> OutlierScorer | SeriesScores:
        """``outliers``, as work for any block of these rows."""
        scorer = self._scorer(rows, **options).calibrated(rows)
        if self.timing is not None:
            return score(self.timing, self._imputer(rows), rows, scorer)
        return scorer

    def future(self, rows: Rows, steps: int, level: float | None) -> forecasting.Future:
        """``forecast``, as arrays."""
        if self.timing is None:
            raise CovaryError(
                "The model takes each row by itself, so it cannot forecast. Fit it with "
                f"{option('time')} naming the column of times."
            )
        level = None if level is None else check_level(level)
        return forecasting.future_rows(self.timing, self._imputer(rows), rows, steps, level)

    def in_time_order(self, rows: Rows, keys: Keys) -> "Model":
        """The model with what the order of these rows, which it was fitted to, adds to it."""
        logged = list(self.margins.of)
        timing, notes = fit_timing(self._imputer(rows), rows, keys, logged, self._related)
        return replace(
            self, schema=replace(self.schema, notes=(*self.notes, *notes)), timing=timing
        )

    def renamed(self, names: Sequence[Hashable]) -> "Model":
        """The same model, with other names for its columns."""
        margins, single, mixture = (
            replace(self.margins, names=tuple(names)),
            self.single,
            self.mixture,
        )
        columns = zip(self.schema.columns, names, strict=True)
        schema = replace(self.schema, columns=tuple(replace(c, name=name) for c, name in columns))
        if single is not None:
            numbers = tuple(names[i] for i in self.schema.numbers)
            single = replace(single, gaussian=from_belief(belief_of(single.gaussian), numbers))
        mixture = mixture and replace(mixture, margins=margins)
        return replace(self, schema=schema, margins=margins, single=single, mixture=mixture)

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
        scale = [f"On the log scale: {listing(self.log)}."] * bool(self.log)
        if self.mixture is None:
            title, rows = self.gaussian._display()
        else:
            title = f"an average of {len(self.mixture.ensemble.weights)} mixtures"
            rows = description.cells(self.given(), self.kinds, self.counts)
        return f"{kind} of {self.n:,.10g} rows: {title}", rows, [*scale, *self.notes]

    def _predict(self, facts: Facts) -> Prediction:
        if self.mixture is None:
            return self._predict_by_gaussian(facts, self._legal(), self._doubts)
        block = self.mixture.checked(facts.block)
        ensemble = self.mixture.ensemble.for_job(len(rows := block.values))
        single = partial(self._predict_by_gaussian, facts.of(self.schema.numbers))
        if self._related:
            single()  # which refuses facts that contradict each other
        given = Conditioning(ensemble, self._legal(), block, self.names)
        notes = tuple(
            self._doubts.extrapolation(facts.nearest(self.mixture.fences), *given.distance())
        )
        known = {i for i in facts.columns if not np.isnan(rows[:, i]).any()}
        shown = tuple(i for i in range(len(self.names)) if i not in known)
        return MixturePrediction(given, self.schema, facts.batch_shape, single, shown, False, notes)

    def _predict_by_gaussian(
        self, facts: Facts, legal: Legal | None = None, doubts: Doubts | None = None
    ) -> Prediction:
        margins = self.margins.take(self.schema.numbers)
        legal = legal or Legal(Support.unlimited(len(margins.names)))
        doubts = doubts or Doubts(margins.names, self.latent, {})
        return GaussianPrediction.of(self.latent, margins, legal, doubts, facts)

    def _imputer(self, rows: Rows) -> Imputer:
        return Imputer(*self._body, self._legal(rows.size, rows.eps), self._doubts)

    def _scorer(self, rows: Rows, **options: Any) -> OutlierScorer:
        relations = None if self.mixture is None else self._legal(rows.size, rows.eps).relations
        return OutlierScorer.of(*self._body, rows, relations=relations, **options)

    def _legal(self, numbers: int = 0, eps: float = DOUBLE) -> Legal:
        """For a job of so many ``numbers``, which came in the precision ``eps``."""
        # One Gaussian keeps its relations by itself, unless its values are then moved.
        if (self.support.is_unlimited and not (self.mixture or self.timing)) or not (
            related := self._related
        ):
            return Legal(self.support)
        belief = belief_of(self.gaussian[[self.names[i] for i in related]]).replace(eps=eps)
        solver, margins = Solver(belief, numbers), self.margins.take(related)
        return Legal(self.support, Relations(np.array(related), solver, margins, self.support))

    @property
    def _body(self) -> tuple[LatentModel, Margins]:
        """What answers, and the margins that it needs applied for it."""
        if self.mixture is None:
            return self.latent, self.margins
        return self.mixture, Margins(self.names)

    @cached_property
    def _related(self) -> list[int]:
        """The columns that are in an exact relation."""
        if self.mixture is not None:
            return np.flatnonzero(self.mixture.related).tolist()
        return [self.schema.numbers[i] for i in np.flatnonzero(related_columns(self.gaussian))]

    @cached_property
    def _doubts(self) -> Doubts:
        if self.mixture is not None:
            return Doubts(self.names, self.mixture, {}, self.mixture.fences)
        # Advice helps only if a log can be taken, or if there are rows enough to learn a limit.
        least = 0 if self.family == "gaussian" and self.n >= FEWEST_CELLS else 1
        unlimited = zip(self.names, self.latent.signs, self.support.low == -np.inf, strict=True)
        signs = {name: sign for name, sign, free in unlimited if free and sign >= least}
        return Doubts(self.names, self.latent, signs, warns=self.family == "auto")


def load(path: str | os.PathLike[str], group: str | None = None) -> Model:
    """The model that ``Model.save`` wrote. The file is data: nothing in it is run.

    ``group`` chooses among the models that ``covary fit --by`` saves in one file.

    >>> import tempfile, covary as cv
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cv.fit({"dose": [1, 2, 3, 4], "effect": [2, 5, 6, 8]}).save(f"{folder}/model.json")
    ...     cv.load(f"{folder}/model.json").names
    ('dose', 'effect')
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
    return model_file.to_record(
        model_file.Parts(*(getattr(model, f) for f in model_file.Parts._fields))
    )


def from_record(record: Any, origin: str) -> Model:
    """The model that a JSON object describes. ``origin`` is for messages."""
    return Model(*model_file.from_record(record, origin))
