"""Does a Gaussian suit this table?"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from covary.algebra.factorize import factorize
from covary.data.memory import InMemory
from covary.data.rows import Block, Rows
from covary.distributions.summary import text_table
from covary.errors import CovaryError
from covary.models.answers.outliers import OutlierScorer
from covary.models.checks import advice, coverage, normality
from covary.models.gaussian.fitted import GaussianFit
from covary.models.margins import Margins

_MOST_ROWS = 10_000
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
    """How well a Gaussian suits a table. What could not be measured is NaN."""

    names: tuple[Hashable, ...]
    n: int  # the rows that were looked at
    seen: np.ndarray  # (d,), like the next three
    skew: np.ndarray  # on the model's scale
    kurtosis: np.ndarray  # in excess of a Gaussian's
    column_coverage: np.ndarray
    coverage: float  # the share of held-out cells inside their 95% intervals
    p_value: float  # of multivariate normality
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
            else f"Multivariate normality is {verdict} (Mardia's test, {p}).",
            "No intervals could be tried on held-out rows."
            if np.isnan(self.coverage)
            else f"95% intervals held {self.coverage:.1%} of held-out cells.",
        )

    def records(self) -> list[dict[str, Any]]:
        """A dict for each column."""
        fields = ("column", "seen", "skew", "kurtosis", "coverage")
        numbers = (self.seen, self.skew, self.kurtosis, self.column_coverage)
        rows = zip(self.names, *(array.tolist() for array in numbers), strict=True)
        return [dict(zip(fields, row, strict=True)) for row in rows]

    def cells(self) -> list[list[str]]:
        """The header and a row for each column, as text."""
        rows = [["column", "seen", "skew", "excess kurtosis", "95% coverage"]]
        for name, *numbers in map(dict.values, self.records()):
            pairs = zip(numbers, (",", "z.2f", "z.2f", ".0%"), strict=True)
            rows.append(
                [str(name), *("-" if np.isnan(x) else format(x, spec) for x, spec in pairs)]
            )
        return rows

    def __repr__(self) -> str:
        return "\n".join([text_table(self.cells()), "", *self.findings, *self.advice, *self.notes])


def check(fit: GaussianFit, margins: Margins, table: Rows) -> Check:
    """Judge the model by a table, which may be the one it was fitted to.

    >>> import covary as cv
    >>> rows = np.random.default_rng(0).lognormal(size=(300, 2))
    >>> cv.fit(rows).check(rows).suitable, cv.fit(rows, log=[0, 1]).check(rows).suitable
    (False, True)
    """
    rows, fitted, notes = _sample(fit, margins, table)
    scores = OutlierScorer.of(fit, margins, sample := InMemory(rows), fitted).table(sample, True)
    if fit.robust and fitted and (flagged := scores.outlier.sum()):
        rows = rows[~scores.outlier]
        notes.append(f"Only the Q-Q figure includes the outliers, of which there are {flagged:,}.")
    inside, tried = coverage.held_out(fit, latent := margins.to_latent(rows), fitted)
    p_value = _normality(fit, latent)
    faults = [
        *advice.about_columns(margins, bool(fit.robust), rows),
        *advice.about_coverage(inside.sum(), tried.sum(), len(rows), fitted),
    ]
    with np.errstate(invalid="ignore"):
        return Check(
            names=margins.names,
            n=len(rows),
            seen=np.sum(~np.isnan(rows), axis=0),
            **normality.shape_of(latent)._asdict(),
            column_coverage=inside / tried,
            coverage=float(inside.sum() / tried.sum()),
            p_value=p_value,
            quantiles=_quantiles(scores.p_value, max(fit.gaussian.rank, 1)),
            suitable=not faults and p_value >= _SIGNIFICANT,
            advice=tuple(faults) or (_verdict(p_value),),
            notes=tuple(notes),
        )


def _sample(fit: GaussianFit, margins: Margins, source: Rows) -> tuple[np.ndarray, bool, list[str]]:
    """The rows to look at, whether the model was fitted to them, and notes on both."""
    rows, weights, _ = (sample := source.sample(_MOST_ROWS + 1)).weighed()
    rows, notes = rows[~np.isnan(rows).all(axis=1)][:_MOST_ROWS], []
    if not len(rows):
        raise CovaryError(
            "The table has no rows with numbers in them, so there is nothing to check."
        )
    if len(sample.values) > _MOST_ROWS:
        notes.append(f"A random sample of {len(rows):,} rows was checked.")
    if weights is not None:
        notes.append("The check counts each row once, whatever its weight.")
    fitted = weights is not None or fit.recognises(fit.signature(margins.latent_rows(source)))
    if not fitted:
        notes.append("These rows were taken to be new to the model, and tried its own intervals.")
    return rows, fitted, notes


def _normality(fit: GaussianFit, rows: np.ndarray) -> float:
    """Mardia's two tests as one. Holes are drawn from the model, so they never count against it."""
    if len(rows) < fit.gaussian.rank + 5:
        return np.nan
    if np.isnan(rows := np.array(rows)).any():
        fills = next(fit.samplers(InMemory(rows), [0]))(Block(rows), 0)
        rows[fills.row, fills.column] = fills.values[0]
    offsets = rows - np.median(rows, axis=0)
    offsets /= np.where(offsets.any(axis=0), abs(offsets).max(axis=0), 1)
    offsets -= offsets.mean(axis=0)
    triangle = factorize(offsets.T @ offsets / len(rows))
    if not 0 < (rank := int(triangle.rank())) <= len(rows) - 5:
        return np.nan
    return min(2 * min(normality.mardia(triangle.solve(offsets)[:, :rank])), 1.0)


def _verdict(p_value: float) -> str:
    """The advice when no column is at fault."""
    if np.isnan(p_value):
        return "Nothing is plainly wrong, but there is too little here to tell."
    if p_value >= _SIGNIFICANT:
        return "A Gaussian suits this table."
    return (
        "Each column is near enough to Gaussian, but not all together. Look for curves, groups or "
        "stray rows with plot and outliers. Until then, trust intervals more than small p-values."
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
