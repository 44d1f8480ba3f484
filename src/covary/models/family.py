"""``family="auto"``: whether a table of numbers is Gaussian, or calls for mixtures."""

from typing import NamedTuple

import numpy as np

from covary import kernels
from covary.algebra import arrays
from covary.data.memory import InMemory
from covary.data.rows import Block, Rows
from covary.distributions.gaussian import belief_of
from covary.models.checks import normality
from covary.models.gaussian.fitted import GaussianFit
from covary.models.mixture.margins import LEAST_NOISE

MOST_COLUMNS = 100  # of numbers alone; twice as many if some are categories
_ROWS_PER_COLUMN, _FEWEST_ROWS = 5, 30  # with fewer, only skew calls for mixtures
_SKEWED_ROWS_PER_COLUMN, _FEWEST_SKEWED_ROWS = 1.5, 12  # and with fewer than these, nothing does
_SIGNIFICANT = 1e-5  # so that a Gaussian table all but always gets the Gaussian's answers
_CLEAR_GAIN, _SOME_GAIN = 9.1, 1  # log-likelihood ratios, as significant as that and as 0.08
_SKEW_ROWS = 200  # with more, the test of normality sees skew by itself
_MOST_ERRORS = 0.25  # the share of rows far from a Gaussian bulk beyond which they are a group


class Departures(NamedTuple):
    """How a sample of rows departs from the Gaussian that was fitted to its table."""

    single: GaussianFit
    latent: np.ndarray
    distances: np.ndarray  # of each row, for each of its cells; all 1 unless the fit is robust
    near: np.ndarray  # the rows that judge its shape
    far: np.ndarray  # those that would be errors if it were Gaussian

    @classmethod
    def of(cls, single: GaussianFit, latent: np.ndarray) -> "Departures":
        distances = p_values = np.ones(len(latent))
        if single.robust is not None:
            distance, cells, *_ = single.scorer(InMemory(latent))(Block(latent))
            p_values = np.nan_to_num(single.p_value(distance, cells, True), nan=1)
            distances = np.sqrt(distance / np.maximum(cells, 1))
        return cls(single, latent, distances, p_values > 1e-3, p_values < 0.01 / len(latent))

    def call_for_mixtures(self, rows: float, is_discrete: bool) -> bool:
        """``rows`` counts the sample's weight, and a discrete table has a scale or a point mass."""
        columns = self.latent.shape[1]
        if has_room_for_mixtures(rows, columns):
            return is_discrete or not (self._is_nearly_singular() or self._is_gaussian())
        is_tiny = rows < max(_SKEWED_ROWS_PER_COLUMN * columns, _FEWEST_SKEWED_ROWS)
        if is_tiny or columns > MOST_COLUMNS:
            return False
        return self._is_skewed() and not self._is_nearly_singular()

    def distances_of_errors(self) -> np.ndarray:
        """``distances``, unless they could come from the long tail of a short, skewed table."""
        has_tail = len(self.latent) < _SKEW_ROWS and self._is_skewed()
        return np.where(has_tail & np.isfinite(self.distances), 1, self.distances)

    def _is_gaussian(self) -> bool:
        """Whether the rows are Gaussian, but for as many far ones as may be errors."""
        if self.far.mean() > _MOST_ERRORS or self._is_skewed():
            return False
        return not normality.p_value(self.single, self.latent[self.near]) < _SIGNIFICANT

    def _is_skewed(self) -> bool:
        """Whether the logs of the positive columns fit the near rows clearly better (Box and Cox).

        Less evidence is needed if some rows are far, since skew would clear them of being errors.
        """
        gain = 0
        for column in self.latent[self.near][:_SKEW_ROWS].T[np.fmin.reduce(self.latent) > 0]:
            if len(cells := column[column == column]) > 2 and cells.std() > 1e-6 * cells.mean():
                logs = np.log(cells)
                gain += len(cells) * (np.log(cells.std() / logs.std()) - logs.mean())
        return gain > (_SOME_GAIN if self.far.any() else _CLEAR_GAIN)

    def _is_nearly_singular(self) -> bool:
        """Whether much of the table is finer than mixtures resolve, as powers of x are."""
        belief = belief_of(self.single.gaussian)
        sds = np.linalg.svdvals(belief.factor / arrays.nonzero(belief.sd())[:, None])
        fine = np.count_nonzero(sds[: self.single.gaussian.rank] ** 2 < LEAST_NOISE)
        return bool(fine > max(len(sds) / 3, 1))


def has_room_for_mixtures(rows: float, columns: int) -> bool:
    """Whether a table of numbers alone is long enough for mixtures to beat one Gaussian."""
    return columns <= MOST_COLUMNS and rows >= max(_ROWS_PER_COLUMN * columns, _FEWEST_ROWS)


def mixtures_are_likely(rows: Rows) -> bool:
    """Whether a small table has a category or a column of whole numbers, as few Gaussians do."""
    if rows.size >= kernels.LARGE or not has_room_for_mixtures(rows.count, len(rows.names)):
        return False
    with np.errstate(invalid="ignore"):
        return not (rows.sample(rows.count).values[:100] % 1 > 0).any(axis=0).all()
