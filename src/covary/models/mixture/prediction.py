"""What an ensemble of mixtures says of a new row."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from covary.data import labelled
from covary.data.rows import Block, no_bounds
from covary.data.schema import Schema
from covary.distributions.components import Conditioned
from covary.distributions.gaussian import Gaussian
from covary.distributions.seeds import read_counts, read_generator
from covary.errors import CovaryError
from covary.models.answers.facts import Facts
from covary.models.answers.legal import Legal
from covary.models.answers.prediction import Prediction
from covary.models.mixture.cells import Cells, LevelCells
from covary.models.mixture.ensemble import Ensemble
from covary.models.mixture.margins import ShiftedLog
from covary.names import is_label, listing

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability


@dataclass(frozen=True, eq=False)
class Conditioning:
    """An ensemble and the facts of a batch of rows, which a prediction's marginals share."""

    ensemble: Ensemble
    schema: Schema
    legal: Legal
    facts: Facts
    single: Callable[[], Prediction]  # by one Gaussian, from the facts about numbers

    @cached_property
    def block(self) -> Block:
        """The facts, and the cells that they imply exactly."""
        return self.facts.block._replace(values=self.legal.implied(self.facts.block.values))

    @cached_property
    def parts(self) -> list[tuple[np.ndarray, Cells]]:
        """The distributions of the open cells, each with its rows."""
        runs = list(self.ensemble.runs(self.block))
        found = (self.ensemble.cells(self.block.take(run), self.of_one_row) for run in runs)
        return [
            (run[cells.row], cells) for run, own in zip(runs, found, strict=True) for cells in own
        ]

    @cached_property
    def of_one_row(self) -> Conditioned | None:
        """The usual case, of one row in which the facts imply no cell, is conditioned only once."""
        rows = self.facts.block.values
        is_plain = len(rows) == 1 and np.array_equal(rows, self.block.values, equal_nan=True)
        return self.ensemble.condition(self.block) if is_plain else None

    def distance(self) -> tuple[np.ndarray, np.ndarray]:
        """The facts' squared distance from the nearest component, and its degrees of freedom."""
        rows, sizes = self.facts.block.values, np.diff(self.ensemble.encoding.starts)
        distance = np.zeros(len(rows))
        for run in self.ensemble.runs(block := Block(rows), every=True):
            found = self.of_one_row or self.ensemble.condition(block.take(run))
            distance[run] = found.distance.min(axis=1)
        return distance, (rows == rows) @ sizes

    def log_densities(self, block: Block) -> np.ndarray:
        """Each member's log density of the seen cells and the bounds, in the latent units."""
        logs = np.empty((len(block.values), len(self.ensemble.weights)))
        for run in self.ensemble.runs(block, every=True):
            log_joint = self.ensemble.condition(block.take(run)).log_joint
            logs[run] = self.ensemble.log_densities(log_joint)
        return logs

    def average(self, logs: np.ndarray) -> np.ndarray:
        """The log of the weighted mean over members."""
        return np.logaddexp.reduce(logs + np.log(self.ensemble.weights), axis=-1)  # type: ignore[no-any-return]


@dataclass(frozen=True, repr=False, eq=False)
class MixturePrediction(Prediction):
    """Its numbers are means, and its spread includes the disagreement between the members."""

    _given: Conditioning
    _columns: tuple[int, ...]  # the positions of those that are shown
    _scalar: bool = False
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(self._given.schema.names[i] for i in self._numbers)

    @property
    def categories(self) -> tuple[Hashable, ...]:
        return tuple(self._given.schema.names[i] for i in self._columns if i not in self._numbers)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._given.facts.batch_shape

    @property
    def gaussian(self) -> Gaussian:
        return self._single().gaussian

    @property
    def distribution(self) -> Any:
        return self._single().distribution

    @property
    def mean(self) -> Any:
        return self._unpack(self._each(lambda cells: cells.mean()))

    @property
    def probabilities(self) -> dict[Any, Any]:
        schema, support = self._given.schema, self._given.legal.support
        if len(self._columns) != 1 or (column := self._columns[0]) not in support.levels:
            return super().probabilities
        levels, rows = support.levels[column], self._given.block.values
        shares = (rows[:, [column]] == levels).astype(float)
        for row, cells in self._given.parts:
            if isinstance(cells, LevelCells) and cells.column[0] == column:
                shares[row] = cells.probabilities
        numbers = levels.astype(int) if support.whole[column] else levels
        shares = shares.T.reshape(-1, *self.batch_shape)
        each = shares if self.batch_shape else shares.tolist()
        return dict(zip(schema.columns[column].levels or numbers.tolist(), each, strict=True))

    @property
    def log_evidence(self) -> Any:
        """Numbers count by their density, and then each level by its probability given the rest."""
        given, ensemble = self._given, self._given.ensemble
        facts, levels = given.facts.block, list(ensemble.encoding.support.levels)
        block = facts._replace(values=np.array(facts.values))
        block.values[:, levels] = np.nan
        log = given.average(given.log_densities(block)) + self._log_slopes(block.values)
        for i in levels:
            if len(rows := np.flatnonzero(~np.isnan(facts.values[:, i]))):
                (cells,) = ensemble.cells(block.take(rows), only=i)
                assert isinstance(cells, LevelCells)
                chosen = facts.values[rows, i, None] == cells.levels
                with np.errstate(divide="ignore"):
                    log[rows] += np.log(np.vecdot(cells.probabilities, chosen))
                block.values[rows, i] = facts.values[rows, i]
        return log.reshape(self.batch_shape)[()]

    def __getitem__(self, key: Any) -> Self:
        names = [self._given.schema.names[i] for i in self._columns]
        columns = tuple(self._columns[i] for i in labelled.locate_once(names, key))
        return replace(self, _columns=columns, _scalar=is_label(key))

    def sample(self, n: int | tuple[int, ...] | None = None, rng: Any = None) -> np.ndarray:
        given, counts, rng = self._given, read_counts(n), read_generator(rng)
        ensemble = given.ensemble.for_job(int(np.prod(counts)) * len(given.block.values) / 4)
        block = given.block.take(
            np.tile(np.arange(len(given.block.values)), np.prod(counts, dtype=int))
        )
        members = rng.choice(len(ensemble.weights), len(block.values), p=ensemble.weights)
        rows = np.array(block.values)
        for index in np.unique(members).tolist():
            rows[members == index] = ensemble.member(index).draw(block.take(members == index), rng)
        rows = given.legal.rows(block, rows).reshape(*counts, *self.batch_shape, rows.shape[1])
        if self._scalar and self.categories:
            labels = np.array(given.schema.columns[self._columns[0]].levels, object)
            return labels[rows[..., self._columns[0]].astype(np.intp)]  # type: ignore[no-any-return]
        return self._unpack(rows[..., self._numbers])  # type: ignore[no-any-return]

    def logpdf(self, x: Any) -> Any:
        """The log density at each point, in which whole and ordered columns count as continuous."""
        given, like = self._given, np.zeros(1)
        points = (
            np.asarray(x, float)[..., None]
            if self._scalar
            else labelled.points(x, self.names, like, "x")
        )
        block, shape, (points,) = self._over_batch(points)
        rows, before = np.array(block.values), given.log_densities(given.block)
        rows[:, self._numbers] = points
        inside = np.ones(len(rows), bool)
        if block.bounds is not None:
            inside = ~((rows < block.bounds[0]) | (rows > block.bounds[1])).any(axis=1)
        logs = given.log_densities(block._replace(values=rows)).reshape(*shape, -1)
        log = given.average(logs - before.reshape(*self.batch_shape, -1)).ravel()
        log += self._log_slopes(np.where(np.isnan(block.values), rows, np.nan))
        return np.where(inside, log, -np.inf).reshape(shape)[()]

    def _prob(self, lower: np.ndarray, upper: np.ndarray, rtol: float) -> "Probability":
        from covary.distributions.box.probability import Probability

        block, shape, box = self._over_batch(lower, upper)
        low, high = map(np.array, block.bounds or no_bounds(block.values.shape))
        low[:, self._numbers] = np.maximum(low[:, self._numbers], box[0])
        high[:, self._numbers] = np.minimum(high[:, self._numbers], box[1])
        first, last = self._given.legal.support.rounding_to(low, high)
        seen = block.values == block.values
        outside = np.where(seen, (block.values < low) | (block.values > high), first >= last)
        log, error = np.full(len(low), -np.inf), np.zeros(len(low))
        for row in np.flatnonzero(~outside.any(axis=1)).tolist():
            ends = low[[row]], high[[row]]
            log[row], error[row] = self._log_mass(block.take([row]), ends, rtol)  # type: ignore[arg-type]
        return Probability(log.reshape(shape)[()], error.reshape(shape)[()])

    def _log_mass(self, row: Block, ends: Any, rtol: float) -> tuple[float, float]:
        """The probability that one row is within these ends, which lie within its own bounds."""
        ensemble, narrowed = self._given.ensemble, row._replace(bounds=ends)
        encoding, log_joint = ensemble.encoding, ensemble.condition(Block(row.values)).log_joint
        bounded = np.isfinite(encoding.latent_bounds(narrowed)).any(axis=(0, 1))  # type: ignore[arg-type]
        if not len(variables := np.flatnonzero(bounded).tolist()):
            return 0, 0
        if (
            len(variables) == 1
            and (column := int(encoding.source[variables[0]])) in encoding.support.levels
        ):
            (cells,) = ensemble.cells(row, only=column)
            assert isinstance(cells, LevelCells)
            within = (ends[0][0, column] <= cells.levels) & (cells.levels <= ends[1][0, column])
            return float(np.log(cells.probabilities[0] @ within)), 0
        components = self._components(row.values[0])[variables]
        logs, error = [], np.zeros(1)
        for block in (row, narrowed):
            low, high = encoding.latent_bounds(block) or no_bounds((1, len(bounded)))
            mass = components.prob(low[0, variables], high[0, variables], rtol=rtol)
            logs.append(ensemble.log_densities(log_joint + np.maximum(mass.log, -1e300)))
            error = error + mass.relative_error
        shares = ensemble.responsibilities(
            log_joint + np.maximum(mass.log, -1e300), ensemble.weights
        )
        return min(self._given.average(logs[1] - logs[0])[0], 0), float(
            np.vecdot(shares[0], error + 0 * shares[0])
        )

    def _summarize(self) -> tuple[np.ndarray, np.ndarray]:
        return self._each(lambda cells: cells.mean()), self._each(lambda cells: cells.sd(), 0)

    def _quantiles(self, level: float) -> np.ndarray:
        values = self._each(lambda cells: cells.quantile(level))
        columns = np.broadcast_to(np.array(self._numbers, np.intp), values.shape).ravel()
        legal = self._given.legal.support.nearest(values.ravel(), columns).reshape(values.shape)
        known = self._given.block.values[:, self._numbers].reshape(values.shape)
        return np.where(np.isnan(known), legal, known)

    def _moments(self, verb: str) -> Gaussian:
        """The correlations come from the components, in each of which margins count as straight."""
        mean, sd = self._summarize()
        factors = [self._correlation_factor(row) for row in range(len(self._given.block.values))]
        factor = np.reshape(factors, (*mean.shape, -1)) * sd[..., None]
        moments = Gaussian(mean, factor=factor, names=self.names)
        return moments[self.names[0]] if self._scalar else moments

    def _correlation_factor(self, row: int) -> np.ndarray:
        weights, mean, covs = self._latent_gaussians(row)
        sd = np.sqrt(covs.diagonal(0, 1, 2).clip(0))
        low, centre, high = (self._margins.to_cells(mean + side * sd) for side in (-1, 0, 1))
        centre = centre - centre[0]  # so that a shift costs no digits
        centre, spread = centre - weights @ centre, (high - low) / 2 * weights[:, None] ** 0.5
        slopes = spread / np.where(sd > 0, sd, 1)
        cov = np.einsum("ki,kij,kj->ij", slopes, covs, slopes)
        cov += centre.T * weights @ centre
        unit = np.sqrt(np.where(cov.diagonal() > 0, cov.diagonal(), 1))
        values, vectors = np.linalg.eigh(cov / unit / unit[:, None])
        return vectors * np.sqrt(values.clip(0))  # type: ignore[no-any-return]

    def _latent_gaussians(self, row: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights, means and covariances over ``names`` of the components that matter to a row.

        They are given its facts, with a range by matching moments.
        """
        ensemble, block = self._given.ensemble, self._given.facts.block.take(np.array([row]))
        (weights,) = ensemble.shares(self._given.of_one_row or ensemble.condition(block))
        kept, size = np.flatnonzero(weights), len(self._numbers)
        (latent,) = ensemble.encoding.to_latent(block.values)
        bounds = np.array(ensemble.encoding.latent_bounds(block) or no_bounds((1, len(latent))))[
            :, 0
        ]
        shown, seen = ensemble.encoding.starts[self._numbers], np.flatnonzero(latent == latent)
        open_ = np.r_[shown, np.setdiff1d(np.flatnonzero(np.isfinite(bounds).any(axis=0)), shown)]
        factors, means = ensemble.factors[kept], ensemble.means[kept]
        wanted, known = factors[:, open_], factors[:, seen]
        slopes = np.linalg.solve(known @ known.mT, known @ wanted.mT).mT
        means = means[:, open_] + np.matvec(slopes, latent[seen] - means[:, seen])
        covs = (rest := wanted - slopes @ known) @ rest.mT
        if block.bounds is not None:
            from covary.distributions.box.propagation import propagate

            ends = bounds[:, open_, None]
            cut = propagate(means.T[:, None], covs.transpose(1, 2, 0)[:, :, None], *ends)
            means, covs = cut.mean[:, 0].T, cut.cov[:, :, 0].transpose(2, 0, 1)
        return weights[kept], means[:, :size], covs[:, :size, :size]

    def _components(self, row: np.ndarray) -> Any:
        """The components given the seen cells of a row, as a batch over the other variables."""
        ensemble = self._given.ensemble
        components = Gaussian(ensemble.means, factor=ensemble.factors)
        (latent,) = ensemble.encoding.to_latent(row[None])
        seen = np.flatnonzero(latent == latent).tolist()
        return components.given({i: latent[i] for i in seen})

    @cached_property
    def _numbers(self) -> list[int]:
        return [i for i in self._columns if not self._given.schema.columns[i].is_category]

    @cached_property
    def _margins(self) -> ShiftedLog:
        return self._given.ensemble.encoding.margins.take(np.array(self._numbers, np.intp))

    def _each(
        self, answer: Callable[[Cells], np.ndarray], known: float | None = None
    ) -> np.ndarray:
        """An answer for each number, ``(..., d)``. A known cell gets ``known``, or its value."""
        if self._scalar and self.categories:
            raise CovaryError(f"{listing(self.categories)} is a category. Read its .probabilities.")
        rows = self._given.block.values
        rows = np.array(rows) if known is None else np.full(rows.shape, float(known))
        for row, cells in self._given.parts:
            if np.isin(cells.column, self._numbers).any():
                rows[row, cells.column] = answer(cells)
        return rows[:, self._numbers].reshape(*self.batch_shape, len(self._numbers))

    def _over_batch(self, *rows: np.ndarray) -> tuple[Block, tuple[int, ...], list[np.ndarray]]:
        """The facts and these arrays of ``(..., d)``, broadcast to one list of rows."""
        shapes = {
            "the prediction": self.batch_shape,
            "the values": np.broadcast(*rows, 0).shape[:-1],
        }
        labelled.batch_shape(shapes)
        shape, size = np.broadcast_shapes(*shapes.values()), len(self._numbers)
        index = np.arange(len(self._given.block.values)).reshape(self.batch_shape)
        flat = [np.broadcast_to(each, (*shape, size)).reshape(-1, size) for each in rows]
        return self._given.block.take(np.broadcast_to(index, shape).ravel()), shape, flat

    def _log_slopes(self, rows: np.ndarray) -> np.ndarray:
        """The log Jacobian of the seen numbers in each row."""
        encoding = self._given.ensemble.encoding
        slopes = encoding.margins.log_slope(rows)
        slopes[:, list(encoding.scores)] = 0
        return np.nansum(slopes, axis=1)  # type: ignore[no-any-return]

    def _single(self) -> Prediction:
        single = self._given.single()
        return single[self.names[0] if self._scalar and self.names else list(self.names)]
