"""How well does a model suit a table?"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covary.data.memory import InMemory
from covary.data.rows import Block, Rows
from covary.distributions.summary import text_table
from covary.errors import CovaryError, option
from covary.models.answers.legal import Legal
from covary.models.answers.outliers import OutlierScorer
from covary.models.checks import advice, coverage, normality
from covary.models.family import has_room_for_mixtures
from covary.models.gaussian.fitted import GaussianFit
from covary.models.margins import Margins
from covary.models.mixture.fitted import MixtureFit

_MOST_ROWS = 10_000
_MOST_SCORED = 2000  # rows, by a mixture
_MOST_POINTS = 500
_SIGNIFICANT = 0.01


class Quantiles(NamedTuple):
    """The points of a Q-Q figure of Mahalanobis distances, with a pointwise 95% band."""

    expected: np.ndarray
    observed: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check:
    """How well a model suits a table. What could not be measured is NaN."""

    names: tuple[Hashable, ...]
    n: int  # the rows that were looked at
    kinds: tuple[str, ...]
    seen: np.ndarray  # (d,), like the next five
    error: np.ndarray  # of held-out cells: the root mean square, or the share of wrong levels
    baseline: np.ndarray  # the same for the column's mean, or its commonest level
    skew: np.ndarray  # on the model's scale
    kurtosis: np.ndarray  # in excess of a Gaussian's
    column_coverage: np.ndarray
    coverage: float  # the share of held-out cells inside their 95% intervals
    p_value: float  # of the multivariate normality of the numbers
    quantiles: Quantiles  # for covary.plot.qq
    suitable: bool
    advice: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def findings(self) -> tuple[str, ...]:
        """What holds for the table as a whole."""
        p = "p < 0.0001" if self.p_value < 1e-4 else f"p = {self.p_value:.2g}"
        verdict = "rejected" if self.p_value < _SIGNIFICANT else "not rejected"
        return (
            "There are too few rows to test normality."
            if np.isnan(self.p_value)
            else f"Multivariate normality is {verdict} ({p}).",
            "No intervals could be tried on held-out rows."
            if np.isnan(self.coverage)
            else f"95% intervals held {self.coverage:.1%} of held-out cells.",
        )

    def records(self) -> list[dict[str, Any]]:
        """A dict for each column."""
        fields = ("column", "kind", "seen", "error", "baseline", "coverage", "skew", "kurtosis")
        numbers = (
            self.seen,
            self.error,
            self.baseline,
            self.column_coverage,
            self.skew,
            self.kurtosis,
        )
        rows = zip(self.names, self.kinds, *(array.tolist() for array in numbers), strict=True)
        return [dict(zip(fields, row, strict=True)) for row in rows]

    def cells(self) -> list[list[str]]:
        """The header and a row for each column, as text."""
        header = "column", "seen", "error", "baseline", "95% coverage", "skew", "excess kurtosis"
        rows = [list(header)]
        for name, _, *numbers in map(dict.values, self.records()):
            error = (
                ".1%"
                if np.isnan(numbers[-1]) and numbers[2]
                else "#.3g"
                if numbers[2] < 100
                else ",.0f"
            )
            pairs = zip(numbers, (",", error, error, ".0%", "z.2f", "z.2f"), strict=True)
            rows.append(
                [str(name), *("-" if np.isnan(x) else format(x, spec) for x, spec in pairs)]
            )
        return rows

    def __repr__(self) -> str:
        return "\n".join([text_table(self.cells()), "", *self.findings, *self.advice, *self.notes])


def check(
    table: Rows,
    single: GaussianFit | None,
    mixture: MixtureFit | None,
    margins: Margins,
    legal: Legal,
    family: str,
) -> Check:
    """Judge a model by a table, which may be the one it was fitted to.

    >>> import covary as cv
    >>> rows = np.random.default_rng(0).lognormal(size=(300, 2))
    >>> cv.fit(rows, family="gaussian").check(rows).suitable, cv.fit(rows).check(rows).suitable
    (False, True)
    """
    block, notes = _sample(table)
    numbers = table.schema.numbers
    if mixture is not None:
        fitted, rows = table.count >= mixture.n, mixture.checked(block).values
        found, scored = coverage.by_mixture(mixture, block), block.take(slice(_MOST_SCORED))
        distance, cells, *_ = mixture.scorer(InMemory(scored.values))(scored)
        p_values, faults, size = mixture.p_value(distance, cells, True), [], rows.shape[1]
    else:
        assert single is not None
        rows, fitted, p_values = _for_gaussian(single, margins, table, block, notes)
        found = coverage.by_gaussian(single, margins, rows, fitted)
        faults, size = list(advice.about_columns(margins, rows)), single.gaussian.rank
    latent, scores = margins.to_latent(rows), coverage.scores(table.schema, legal, rows, found)
    p_value = np.nan if single is None else normality.p_value(single, latent[:, numbers])
    faults += advice.about_coverage(scores.inside.sum(), scores.tried.sum(), len(rows), fitted)
    suitable = not faults and (mixture is not None or p_value >= _SIGNIFICANT)
    verdict = faults or [_verdict(p_value, mixture is not None)]
    departs = faults or p_value < _SIGNIFICANT
    if family == "gaussian" and departs and has_room_for_mixtures(*rows.shape):
        verdict.append(f"Fit with {option('family', 'auto')}, which follows such shapes.")
    shape = np.full((2, rows.shape[1]), np.nan)
    shape[:, numbers] = normality.shape_of(latent[:, numbers])
    with np.errstate(invalid="ignore"):
        return Check(
            names=margins.names,
            n=len(rows),
            kinds=tuple(legal.support.kinds(table.schema).values()),
            seen=np.sum(~np.isnan(rows), axis=0),
            error=scores.error,
            baseline=scores.baseline,
            skew=shape[0],
            kurtosis=shape[1],
            column_coverage=scores.inside / scores.tried,
            coverage=float(scores.inside.sum() / scores.tried.sum()),
            p_value=p_value,
            quantiles=_quantiles(p_values, max(size, 1)),
            suitable=bool(suitable),
            advice=tuple(verdict),
            notes=tuple(notes),
        )


def _sample(table: Rows) -> tuple[Block, list[str]]:
    """The rows to look at, in a random order if there are many, and notes on them."""
    block, notes = table.sample(_MOST_ROWS).weighed(), []
    rows = np.flatnonzero(~np.isnan(block.values).all(axis=1))
    if not len(rows):
        raise CovaryError(
            "The table has no rows with numbers in them, so there is nothing to check."
        )
    if table.count > _MOST_ROWS:
        notes.append(f"A random sample of {len(rows):,} rows was checked.")
    if block.weights is not None:
        notes.append("The check counts each row once, whatever its weight.")
    return block.take(
        np.random.default_rng(0).permutation(rows) if len(rows) > 500 else rows
    ), notes


def _for_gaussian(
    fit: GaussianFit, margins: Margins, table: Rows, block: Block, notes: list[str]
) -> tuple[np.ndarray, bool, np.ndarray]:
    """The rows that judge the fit, whether it was fitted to them, and every row's p-value."""
    fitted = block.weights is not None or fit.recognises(fit.signature(margins.latent_rows(table)))
    if not fitted:
        notes.append("These rows were taken to be new to the model, and tried its own intervals.")
    rows = block.values
    scores = OutlierScorer.of(fit, margins, sample := InMemory(rows), fitted).table(sample, True)
    if fit.robust and fitted and (flagged := scores.outlier.sum()):
        rows = rows[~scores.outlier]
        notes.append(f"Only the Q-Q figure includes the outliers, of which there are {flagged:,}.")
    return rows, fitted, scores.p_value


def _verdict(p_value: float, is_mixture: bool) -> str:
    """The advice when no column is at fault."""
    if is_mixture:
        return "The model is an average of mixtures, which needs no normality. It suits this table."
    if np.isnan(p_value):
        return "Nothing is plainly wrong, but there is too little here to tell."
    if p_value >= _SIGNIFICANT:
        return "A Gaussian suits this table."
    return (
        "Each column is near enough to Gaussian, but not all together, so trust intervals more "
        "than small p-values."
    )


def _quantiles(p_values: np.ndarray, size: int) -> Quantiles:
    """A row is put at the distance that has its p-value in a complete row of a known Gaussian."""
    from scipy.special import betaincinv, chdtri

    p_values, count = np.sort(p_values).clip(1e-200), len(p_values)
    # The tail is what matters, so that is where every row is shown.
    spaced = np.linspace(1, count, _MOST_POINTS - 100).round().astype(int)
    places = np.union1d(spaced, np.arange(1, min(count, 100) + 1))[::-1]
    expected, low, high = (betaincinv(places, count + 1 - places, q) for q in (0.5, 0.975, 0.025))
    return Quantiles(*np.sqrt(chdtri(size, [expected, p_values[places - 1], low, high])))
