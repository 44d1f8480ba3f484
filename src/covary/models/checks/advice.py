"""What to do about a table that is not Gaussian, in plain words.

A departure is mentioned only if it is both large enough to matter and too large for chance.
"""

from collections.abc import Iterator

import numpy as np

from covary.errors import option
from covary.models.checks.coverage import LEVEL
from covary.models.checks.normality import shape_of
from covary.models.margins import Margins
from covary.models.robust.fit import MOSTLY, largest_tie
from covary.names import listing

_SKEWED, _HEAVY, _FLAT = 0.75, 1.0, 0.8  # in skew, and in excess kurtosis either way
_FEW_VALUES = 4

_ADVICE = {
    "tied": "{} {has} few distinct values, or one that is very common, which no bell curve "
    "describes. Read {its} intervals as rough. If {it} {labels} groups, leave {them} out.",
    "log": "{} {is} positive and skewed to the right, and more nearly symmetric on the log scale. "
    "Fit with {with_log}.",
    "unlog": "{} {is} more nearly symmetric without the log. Take {them} out of {log}.",
    "skewed": "{} {is} skewed, so intervals will be too short on one side and too long on the "
    "other. Look for errors with outliers, or transform {them} before fitting.",
    "heavy": "{} {has} more extreme values than a Gaussian would. {remedy}",
    "flat": "{} {is} flatter than a bell curve, as happens when a table mixes groups. If it does, "
    "fit each group apart ({by}).",
}
_WORDS = {
    "has": ("has", "have"),
    "is": ("is", "are"),
    "it": ("it", "they"),
    "its": ("its", "their"),
    "labels": ("labels", "label"),
    "them": ("it", "them"),
}


def about_columns(margins: Margins, robust: bool, rows: np.ndarray) -> Iterator[str]:
    """One piece of advice for each kind of fault that columns have. ``rows`` are in table units."""
    faults = [
        _fault(column, name in margins.log)
        for name, column in zip(margins.names, rows.T, strict=True)
    ]
    remedy = f"Find them with outliers, and keep them from the fit with {option('robust', True)}."
    if robust:
        remedy = "Expect more outliers to be flagged than there are errors."
    for fault, sentence in _ADVICE.items():
        if names := [name for name, own in zip(margins.names, faults, strict=True) if own == fault]:
            words = {key: forms[len(names) > 1] for key, forms in _WORDS.items()}
            words |= {"log": option("log"), "by": option("by", python="with groupby")}
            with_log = option("log", [*margins.log, *names])
            yield sentence.format(listing(names), with_log=with_log, remedy=remedy, **words)


def _fault(column: np.ndarray, logged: bool) -> str | None:
    cells = column[~np.isnan(column)]
    if len(cells) < 2 * _FEW_VALUES or (distinct := len(np.unique(cells))) == 1:
        return None
    if distinct <= _FEW_VALUES or largest_tie(cells) >= MOSTLY:
        return "tied"
    scales = [cells, np.log(cells) if cells.min() > 0 else cells]
    (skew, other_skew), (kurtosis, _) = shape_of(np.transpose(scales[:: -1 if logged else 1]))
    error = (6 / len(cells)) ** 0.5  # of the skew, and half that of the kurtosis
    if abs(skew) > max(_SKEWED, 3.5 * error):
        if abs(other_skew) < 0.6 * abs(skew):
            return "unlog" if logged else "log"
        # A skewed law has kurtosis of about 1.5 skew². Much more than that is stray values.
        return "heavy" if kurtosis > 3 * skew**2 else "skewed"
    if kurtosis > max(_HEAVY, 12 * error):
        return "heavy"
    return "flat" if kurtosis < -max(_FLAT, 5 * error) else None


def about_coverage(inside: float, tried: float, rows: int, fitted: bool) -> Iterator[str]:
    """Advice if intervals miss much too often. The cells of one row tend to miss together."""
    error = (LEVEL * (1 - LEVEL) / max(min(tried, rows), 1)) ** 0.5
    if inside < tried * (LEVEL - max(0.03, 3 * error)):
        cause = (
            "" if fitted else " These rows may differ from those of the fit: fit again with them."
        )
        yield f"Intervals miss more often than they claim to, so do not rely on them.{cause}"
