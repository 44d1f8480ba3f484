"""An ensemble of mixtures given the facts of a batch of rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.algebra.arrays import DOUBLE
from covary.algebra.conditional import Conditional
from covary.data.rows import Block, no_bounds
from covary.distributions.components import CellBounds, Conditioned
from covary.distributions.gaussian import Gaussian
from covary.errors import CovaryError
from covary.models.answers.legal import Legal
from covary.models.mixture.cells import Cells, LevelCells
from covary.models.mixture.ensemble import Ensemble
from covary.names import listing

_LEAST = -1e300  # a log probability that stands for zero, and can be subtracted


@dataclass(frozen=True, eq=False)
class Conditioning:
    """What the marginals of one prediction share. Results have a row for each row of facts."""

    ensemble: Ensemble
    legal: Legal
    facts: Block
    names: tuple[Hashable, ...]

    @cached_property
    def block(self) -> Block:
        """The facts, and the cells that they imply exactly."""
        block = self.facts._replace(values=self.legal.implied(self.facts.values))
        if block.bounds is None or self.legal.relations is None:
            return block
        if (outside := (block.values < block.bounds[0]) | (block.values > block.bounds[1])).any():
            names = [self.names[i] for i in np.flatnonzero(outside.any(axis=0))]
            raise CovaryError(
                f"The other facts fix {listing(names)} outside the range that was given. "
                "Drop one of the facts."
            )
        # A part that is below 3 is also above its limit of 0, and its total must reflect both.
        ends, related = np.array(block.bounds), self.legal.relations.columns
        floor, ceiling = self.ensemble.encoding.open_limits[:, related]
        inside = ends[..., related].clip(np.nextafter(floor, ceiling), np.nextafter(ceiling, floor))
        narrows = np.isfinite(ends[..., related]).any(axis=0) & np.isfinite([[floor], [ceiling]])
        ends[..., related] = np.where(narrows, inside, ends[..., related])
        return block._replace(bounds=(ends[0], ends[1]))

    @cached_property
    def parts(self) -> list[tuple[np.ndarray, Cells]]:
        """The distributions of the open cells, each with its rows."""
        return [
            (run[cells.row], cells)
            for run in self.ensemble.runs(self.block)
            for cells in self.ensemble.cells(self.block.take(run), self._of_one_row)
        ]

    def distance(self) -> tuple[np.ndarray, np.ndarray]:
        """The facts' squared distance from the nearest component, and its degrees of freedom."""
        rows, sizes = self.facts.values, np.diff(self.ensemble.encoding.starts)
        distance = np.zeros(len(rows))
        for run in self.ensemble.runs(block := Block(rows), every=True):
            found = self._of_one_row or self.ensemble.condition(block.take(run), holes=False)
            distance[run] = self.ensemble.distance(found)
        return distance, (rows == rows) @ sizes

    def log_evidence(self) -> np.ndarray:
        """Numbers count by their density, and then each level by its probability given the rest."""
        facts, levels = self.facts.values, list(self.ensemble.encoding.support.levels)
        block = self.facts._replace(values=np.array(facts))
        block.values[:, levels] = np.nan
        log = self._average(self._log_densities(block)) + self._log_slopes(block.values)
        for i in levels:
            rows = np.flatnonzero(~np.isnan(facts[:, i]))
            log[rows] += self._log_share(block.take(rows), i, facts[rows, i], facts[rows, i])
            block.values[rows, i] = facts[rows, i]
        return np.asarray(log)

    def log_density(self, which: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of ``rows``, which are the rows of facts at ``which`` with more cells filled."""
        block = self.block.take(which)
        logs = self._log_densities(block._replace(values=rows))
        log = self._average(logs - self._log_densities(self.block)[which])
        log += self._log_slopes(np.where(np.isnan(block.values), rows, np.nan))
        low, high = block.bounds or no_bounds(rows.shape)
        return np.where(((rows < low) | (rows > high)).any(axis=1), -np.inf, log)

    def log_mass(self, which: np.ndarray, box: CellBounds, rtol: float) -> np.ndarray:
        """The log probability of a box for each row at ``which``, and then its relative error."""
        block, result = self.block.take(which), np.zeros((2, len(which)))
        low, high = block.bounds or no_bounds(block.values.shape)
        low, high = np.maximum(low, box[0]), np.minimum(high, box[1])
        first, last = self.legal.support.rounding_to(low, high)
        is_open = np.isnan(block.values)
        outside = np.where(is_open, first >= last, (block.values < low) | (block.values > high))
        result[0, outside.any(axis=1)] = -np.inf
        rows = np.flatnonzero(~outside.any(axis=1))
        columns = np.flatnonzero(
            (is_open & np.isfinite([first, last]).any(axis=0))[rows].any(axis=0)
        )
        block, narrowed = block.take(rows), Block(block.values, None, (low, high)).take(rows)
        if len(columns) > 1:
            for i, row in enumerate(rows):
                one = slice(i, i + 1)
                result[:, row] = self._integral(block.take(one), narrowed.take(one), rtol)
        elif len(columns) and (i := int(columns[0])) in self.legal.support.levels:
            rows = rows[is_open[rows, i]]
            part = self.block.take(which[rows])
            result[0, rows] = self._log_share(part, i, low[rows, i], high[rows, i])
        elif len(columns):  # one bound in a row is exact in the E step
            logs = self._log_densities(narrowed) - self._log_densities(block)
            result[0, rows] = np.minimum(self._average(logs), 0)
        return result

    def gaussians(self, row: int, columns: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights, and latent means and covariances of these columns, of a row's components.

        A range is taken in by matching moments.
        """
        ensemble, block = self.ensemble, self.facts.take(slice(row, row + 1))
        (weights,) = ensemble.shares(self._of_one_row or ensemble.condition(block, holes=False))
        shown, bounds = ensemble.encoding.starts[columns], ensemble.encoding.latent_bounds(block)
        bounded = np.flatnonzero(np.isfinite(bounds).sum(axis=(0, 1)) if bounds else [])
        variables, kept = np.r_[shown, np.setdiff1d(bounded, shown)], np.flatnonzero(weights)
        means, factors = self._components(block, variables, kept)
        covs = factors @ factors.mT
        if bounds is not None:
            from covary.distributions.box.propagation import propagate

            ends = np.array(bounds)[:, 0, variables, None]
            cut = propagate(means.T[:, None], covs.transpose(1, 2, 0)[:, :, None], *ends)
            means, covs = cut.mean[:, 0].T, cut.cov[:, :, 0].transpose(2, 0, 1)
        return weights[kept], means[:, : len(shown)], covs[:, : len(shown), : len(shown)]

    @cached_property
    def _of_one_row(self) -> Conditioned | None:
        """The usual case, of one row in which the facts imply no cell, is conditioned only once."""
        rows = self.facts.values
        is_plain = len(rows) == 1 and np.array_equal(rows, self.block.values, equal_nan=True)
        return self.ensemble.condition(self.block) if is_plain else None

    def _components(
        self, row: Block, variables: np.ndarray, kept: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """The means and factors of some latent variables, given the seen cells of one row."""
        (latent,) = self.ensemble.encoding.to_latent(row.values)
        means, factors = self.ensemble.means[kept], self.ensemble.factors[kept]
        if not len(seen := np.flatnonzero(latent == latent)):
            return means[:, variables], factors[:, variables]
        given = Conditional.of(factors[:, seen], factors[:, variables], DOUBLE)
        return means[:, variables] + given.at(latent[seen] - means[:, seen])[0], given.rest.factor

    def _integral(self, row: Block, narrowed: Block, rtol: float) -> tuple[float, float]:
        """``log_mass`` for one row, by integrating each component."""
        ensemble, encoding = self.ensemble, self.ensemble.encoding
        boxes = [
            encoding.latent_bounds(each) or no_bounds((1, len(encoding.source)))
            for each in (row, narrowed)
        ]
        if not len(variables := np.flatnonzero(np.isfinite(boxes[1]).sum(axis=(0, 1)))):
            return 0, 0
        means, factors = self._components(row, variables)
        ends: np.ndarray = np.array(boxes)[..., variables].repeat(len(means), axis=2)
        # A piled column keeps its two parts, and the components' Gaussians serve as copulas.
        for j, column in enumerate(encoding.source[variables].tolist()):
            if column in ensemble.piles:
                mean, sd = means[:, j], np.linalg.norm(factors[:, j], axis=1)
                parts = ensemble.two_parts(column, mean, sd, np.arange(len(means)))
                ends[..., j] = mean + sd * parts.normal_scores(ends[..., j])
        components = Gaussian(means, factor=factors)
        before, after = (components.prob(*box, rtol=rtol) for box in ends)
        log_joint = ensemble.condition(Block(row.values), holes=False).log_joint
        joints = log_joint + np.maximum([before.log, after.log], _LEAST)
        log = self._average(np.diff(ensemble.log_densities(joints), axis=0))[0]
        shares = ensemble.responsibilities(joints[1:], ensemble.weights)[0]
        return min(log, 0), float(np.sum(shares * (before.relative_error + after.relative_error)))

    @np.errstate(divide="ignore")
    def _log_share(
        self, block: Block, column: int, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        """The log probability that an open column with levels is within these ends."""
        log = np.empty(len(block.values))
        for run in self.ensemble.runs(block):
            (cells,) = self.ensemble.cells(block.take(run), only=column)
            assert isinstance(cells, LevelCells)
            within = (low[run, None] <= cells.levels) & (cells.levels <= high[run, None])
            log[run] = np.log(np.vecdot(cells.probabilities, within))
        return log

    def _log_densities(self, block: Block) -> np.ndarray:
        """Each member's log density of the seen cells and the bounds, in the latent units."""
        logs = np.empty((len(block.values), len(self.ensemble.weights)))
        for run in self.ensemble.runs(block, every=True):
            found = self.ensemble.condition(block.take(run), holes=False)
            logs[run] = self.ensemble.log_densities(found.log_joint)
        return logs

    def _log_slopes(self, rows: np.ndarray) -> np.ndarray:
        """The log Jacobian of the seen numbers in each row."""
        slopes = self.ensemble.encoding.margins.log_slope(rows)
        slopes[:, list(self.ensemble.encoding.scores)] = 0
        return np.nansum(slopes, axis=1)  # type: ignore[no-any-return]

    def _average(self, logs: np.ndarray) -> np.ndarray:
        """The log of the weighted mean over members."""
        return np.logaddexp.reduce(logs + np.log(self.ensemble.weights), axis=-1)  # type: ignore[no-any-return]
