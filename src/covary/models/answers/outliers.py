"""Outlier scores: how far each row is, how surprising that is, and which cell is to blame."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from covary.data.memory import InMemory
from covary.data.rows import Block, Labels, Patch, Rows, refuse_infinite
from covary.distributions.summary import check_level
from covary.errors import CovaryWarning, option
from covary.kernels.threads import map_chunks
from covary.models.latent import LatentModel, RowScores, Signature
from covary.models.margins import Margins
from covary.models.relations import Relations

ADDED = {"distance": "f8", "p_value": "f8", "outlier": "?", "column": "i4", "expected": "f8"}
FALSE_DISCOVERY_RATE = 0.01
_CHUNK = 2**15
# The flag's threshold is the rate times one of these, so that counts from blocks can be added.
_STEPS = np.exp(np.linspace(-32, 0, 2**14 + 1))


class _Counts(NamedTuple):
    """The sum over blocks from which the flag's threshold is found."""

    signature: Signature
    below: np.ndarray  # (cases, steps): the p-values that each step is the first to flag

    def __add__(self, other: "_Counts") -> "_Counts":  # type: ignore[override]
        return _Counts(self.signature + other.signature, self.below + other.below)


@dataclass(frozen=True)
class OutlierScorer:
    """Adds the columns of ``ADDED`` to a block, with false discoveries controlled over a table."""

    latent: LatentModel
    margins: Margins  # under the names that the table has
    scorer: Callable[[Block], RowScores]
    rate: float
    fitted: bool | None  # whether the model was fitted to the table; None until that is known
    threshold: float = 0  # the largest p-value that is flagged
    flagged: int = 0
    count: int = 0  # the rows that have a cell

    @classmethod
    def of(
        cls,
        latent: LatentModel,
        margins: Margins,
        rows: Rows,
        fitted: bool | None = None,
        false_discovery_rate: float = FALSE_DISCOVERY_RATE,
        *,
        relations: Relations | None = None,
    ) -> "OutlierScorer":
        """A scorer that flags nothing until ``calibrated`` or ``table`` has seen the rows."""
        rate = check_level(false_discovery_rate, "false_discovery_rate")
        margins = replace(margins, names=rows.names)
        scorer = latent.scorer(margins.latent_rows(rows))
        if relations is not None:
            scorer = partial(_with_relations, relations, scorer)
        return cls(latent, margins, scorer, rate, fitted)

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.fitted or self.flagged <= max(self.count / 4, 10):
            return ()
        return (
            f"{self.flagged:,} of {self.count:,} rows are outliers, which is more like a second "
            "group than like stray errors. If the table mixes groups, score each apart "
            f"({option('by', python='with groupby')}).",
        )

    def calibrated(self, rows: Rows) -> "OutlierScorer":
        """With the threshold for these rows, found in one pass."""
        cases = [False, True] if self.fitted is None else [self.fitted]
        signature, below = rows.reduce(partial(self._count, cases))
        known = self._knowing(signature)
        return known._with_threshold(np.arange(len(_STEPS)), below[-1 if known.fitted else 0])

    def __call__(self, block: Block, _: int = 0) -> Patch:
        (distance, cells, column, expected), _signature = self._score(block)
        p = self._test(distance, cells, column)
        new = distance, p, p <= self.threshold, Labels(column, self.margins.names), expected
        return Patch(added=dict(zip(ADDED, new, strict=True)))

    def table(self, rows: Rows, quiet: bool = False) -> Any:
        """The table with its new columns."""
        if isinstance(rows, InMemory):
            known, result = self._in_one_pass(rows)
        else:
            result = rows.map(known := self.calibrated(rows))
        for note in () if quiet else known.notes:
            warnings.warn(note, CovaryWarning, stacklevel=3)
        return result

    def _in_one_pass(self, rows: InMemory) -> tuple["OutlierScorer", Any]:
        """Distances are kept until all are known, and only then turned into p-values and flags."""
        new = rows.blank(ADDED)
        distance, p, flags, column, expected = new.values()

        def score(start: int, block: Block) -> Signature:
            (scores, signature), part = self._score(block), slice(start, start + len(block.values))
            distance[part], p[part], column[part], expected[part] = scores
            return signature

        def test(start: int, stop: int) -> np.ndarray:
            part = slice(start, stop)
            p[part] = known._test(distance[part], p[part].astype(np.intp), column[part])
            return self._steps(p[part])

        known = self._knowing(sum(rows.each(score), Signature()))
        steps = np.concatenate(map_chunks(test, max(rows.count, 1), _CHUNK))
        known = known._with_threshold(*np.unique_counts(steps))
        np.less_equal(p, known.threshold, out=flags)
        return known, rows.add({**new, "column": Labels(column, self.margins.names)})

    def _score(self, block: Block) -> tuple[RowScores, Signature]:
        distance, cells, column, expected = self.scorer(self.margins.latent_block(block))
        refuse_infinite(block.values[np.flatnonzero(distance == np.inf)], self.margins.names)
        scores = RowScores(distance, cells, column, self.margins.to_cells(expected, column))
        return scores, Signature.of(distance, cells, int(np.count_nonzero(column >= 0)))

    def _test(self, distance: np.ndarray, cells: np.ndarray, column: np.ndarray) -> np.ndarray:
        """The p-values. Squared distances become distances in place, and an empty row's NaN."""
        p = self.latent.p_value(distance, cells, bool(self.fitted))
        np.sqrt(distance, out=distance)
        if not cells.all():
            distance[column < 0] = p[column < 0] = np.nan
        return p

    def _count(self, cases: list[bool], block: Block) -> _Counts:
        scores, signature = self._score(block)
        tests = (self.latent.p_value(scores.distance, scores.cells, case) for case in cases)
        below = [np.bincount(self._steps(p), minlength=len(_STEPS)) for p in tests]
        return _Counts(signature, np.array(below))

    def _steps(self, p: np.ndarray) -> np.ndarray:
        """For each p-value that could be flagged, the lowest threshold that would flag it."""
        return np.searchsorted(_STEPS, p[p < self.rate] / self.rate).astype(np.int16)  # type: ignore[no-any-return]

    def _knowing(self, signature: Signature) -> "OutlierScorer":
        fitted = self.latent.recognises(signature) if self.fitted is None else self.fitted
        return replace(self, fitted=fitted, count=int(signature.rows))

    def _with_threshold(self, steps: np.ndarray, counts: np.ndarray) -> "OutlierScorer":
        """Benjamini and Hochberg's: the largest at which chance explains only ``rate`` of flags."""
        flagged = np.cumsum(counts)
        if not len(allowed := np.flatnonzero(flagged >= self.count * _STEPS[steps])):
            return self
        last = allowed[-1]
        return replace(self, threshold=self.rate * _STEPS[steps[last]], flagged=int(flagged[last]))


def _with_relations(
    relations: Relations, scorer: Callable[[Block], RowScores], block: Block
) -> RowScores:
    """A row that breaks an exact relation is infinitely far, and one of those cells is to blame."""
    scores, broken = scorer(block), relations.broken(block.values)
    rows = np.flatnonzero(broken.any(axis=1))
    blamed, trials = scores.column[rows], block.values[rows]
    trials[np.arange(len(rows)), blamed] = np.nan
    explains = np.isin(blamed, relations.columns) & ~relations.broken(trials).any(axis=1)
    blamed = np.where(explains, blamed, relations.columns[broken[rows].argmax(axis=1)])
    trials, cells = block.values[rows], (np.arange(len(rows)), blamed)
    trials[cells] = np.nan
    scores.distance[rows], scores.column[rows] = np.inf, blamed
    scores.expected[rows] = relations.implied(trials)[cells]
    return scores
