"""What to do about a table that its model does not suit, in plain words.

A departure is mentioned only if it is both large enough to matter and too large for chance.
"""

from collections.abc import Iterator

import numpy as np

from covary.errors import option
from covary.models.checks.coverage import LEVEL
from covary.models.checks.normality import shape_of
from covary.models.margins import Margins
from covary.models.support import Tally
from covary.names import listing

_SKEWED, _HEAVY, _FLAT = 0.75, 1.0, 0.8  # in skew, and in excess kurtosis either way
_FEW_VALUES, _MOSTLY = 4, 0.4

_FAULTS = {
    "tied": "{} {has} few distinct values, or one that is very common.",
    "log": "{} {is} positive and skewed to the right, and more nearly symmetric on the log scale. "
    "Fit with {with_log}.",
    "unlog": "{} {is} more nearly symmetric without the log. Take {them} out of {log}.",
    "skewed": "{} {is} skewed, so intervals are too short on one side and too long on the other.",
    "heavy": "{} {has} more extreme values than a Gaussian would.",
    "flat": "{} {is} flatter than a bell curve, as happens when a table mixes groups.",
}
_WORDS = {"has": ("has", "have"), "is": ("is", "are"), "them": ("it", "them")}


def about_columns(margins: Margins, rows: np.ndarray) -> Iterator[str]:
    """A sentence for each way in which columns are not Gaussian. ``rows`` are in table units."""
    faults = [_fault(column, i in margins.of) for i, column in enumerate(rows.T)]
    for fault, sentence in _FAULTS.items():
        if names := [name for name, own in zip(margins.names, faults, strict=True) if own == fault]:
            words = {key: forms[len(names) > 1] for key, forms in _WORDS.items()}
            with_log = option("log", [*margins.log, *names])
            yield sentence.format(listing(names), with_log=with_log, log=option("log"), **words)


def _fault(column: np.ndarray, logged: bool) -> str | None:
    cells, (values, counts) = column[~np.isnan(column)], Tally.of(column)
    if len(cells) < 2 * _FEW_VALUES or len(values) == 1:
        return None
    if len(values) <= _FEW_VALUES or counts.max() >= _MOSTLY * len(cells):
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
