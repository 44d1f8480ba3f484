"""What an ensemble of mixtures says of a new row."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from covary.data import labelled
from covary.data.rows import no_bounds
from covary.data.schema import Schema
from covary.distributions.gaussian import Gaussian
from covary.distributions.seeds import read_counts, read_generator
from covary.errors import CovaryError
from covary.models.answers.prediction import Prediction
from covary.models.mixture.cells import Cells, LevelCells
from covary.models.mixture.conditioning import Conditioning
from covary.models.mixture.draws import draw
from covary.models.mixture.margins import ShiftedLog
from covary.names import is_label, listing

if TYPE_CHECKING:
    from covary.distributions.box.probability import Probability


@dataclass(frozen=True, repr=False, eq=False)
class MixturePrediction(Prediction):
    """Its numbers are means, and its spread includes the disagreement between the members."""

    _given: Conditioning
    _schema: Schema
    _batch_shape: tuple[int, ...]
    _by_gaussian: Callable[[], Prediction]  # from the facts about numbers
    _columns: tuple[int, ...]  # the positions of those that are shown
    _scalar: bool = False
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(self._schema.names[i] for i in self._numbers)

    @property
    def categories(self) -> tuple[Hashable, ...]:
        return tuple(self._schema.names[i] for i in self._columns if i not in self._numbers)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._batch_shape

    @property
    def gaussian(self) -> Gaussian:
        return self._single().gaussian

    @property
    def distribution(self) -> Any:
        return self._single().distribution

    @property
    def mean(self) -> Any:
        return self._unpack(self._shown(self._means))

    @property
    def probabilities(self) -> dict[Any, Any]:
        schema, support = self._schema, self._given.legal.support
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
        return self._given.log_evidence().reshape(self.batch_shape)[()]

    def __getitem__(self, key: Any) -> Self:
        names = [self._schema.names[i] for i in self._columns]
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
        wanted = self._columns if self._scalar else self._numbers
        for index in np.unique(members).tolist():
            own = members == index
            rows[own] = draw(ensemble.member(index), block.take(own), rng, wanted)
        rows = given.legal.rows(block, rows).reshape(*counts, *self.batch_shape, rows.shape[1])
        if self._scalar and self.categories:
            labels = np.array(self._schema.columns[self._columns[0]].levels, object)
            return labels[rows[..., self._columns[0]].astype(np.intp)]
        return self._unpack(rows[..., self._numbers])  # type: ignore[no-any-return]

    def logpdf(self, x: Any) -> Any:
        """The log density at each point, in which whole and ordered columns count as continuous."""
        if self._scalar:
            points = np.asarray(x, float)[..., None]
        else:
            points = labelled.points(x, self.names, np.zeros(1), "x")
        which, shape, (points,) = self._over_batch(points)
        rows = self._given.block.values[which]
        rows[:, self._numbers] = points
        return self._given.log_density(which, rows).reshape(shape)[()]

    def _prob(self, lower: np.ndarray, upper: np.ndarray, rtol: float) -> "Probability":
        from covary.distributions.box.probability import Probability

        which, shape, ends = self._over_batch(lower, upper)
        low, high = no_bounds((len(which), len(self._schema.names)))
        low[:, self._numbers], high[:, self._numbers] = ends
        log, error = self._given.log_mass(which, (low, high), rtol)
        return Probability(log.reshape(shape)[()], error.reshape(shape)[()])

    def _summarize(self) -> tuple[np.ndarray, np.ndarray]:
        return self._shown(self._means), self._shown(self._each(lambda cells: cells.sd(), 0))

    def _quantiles(self, level: float) -> np.ndarray:
        block, legal = self._given.block, self._given.legal
        rows = self._each(lambda cells: legal.support.nearest(cells.quantile(level), cells.column))
        if legal.relations is not None:
            rows = legal.relations.reachable(block, self._means, rows)
        return self._shown(rows)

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
        """The weights, means and covariances over ``names`` of the components of a row."""
        return self._given.gaussians(row, self._numbers)

    @cached_property
    def _numbers(self) -> list[int]:
        return [i for i in self._columns if not self._schema.columns[i].is_category]

    @cached_property
    def _margins(self) -> ShiftedLog:
        return self._given.ensemble.encoding.margins.take(np.array(self._numbers, np.intp))

    @cached_property
    def _means(self) -> np.ndarray:
        means, relations = self._each(lambda cells: cells.mean()), self._given.legal.relations
        return (
            means if relations is None else relations.unrounded.restored(self._given.block, means)
        )

    def _each(
        self, answer: Callable[[Cells], np.ndarray], known: float | None = None
    ) -> np.ndarray:
        """Rows with an answer for each number needed. A known cell gets ``known``, or its value."""
        if self._scalar and self.categories:
            raise CovaryError(f"{listing(self.categories)} is a category. Read its .probabilities.")
        rows, relations = self._given.block.values, self._given.legal.relations
        rows = np.array(rows) if known is None else np.full(rows.shape, float(known))
        needed = [*self._numbers, *(() if relations is None else relations.columns)]
        for row, cells in self._given.parts:
            if np.isin(cells.column, needed).any():
                rows[row, cells.column] = answer(cells)
        return rows

    def _shown(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, self._numbers].reshape(*self.batch_shape, len(self._numbers))

    def _over_batch(
        self, *rows: np.ndarray
    ) -> tuple[np.ndarray, tuple[int, ...], list[np.ndarray]]:
        """Arrays ``(..., d)`` broadcast with the batch: each row's facts, the shape, the rows."""
        own, size = np.broadcast_shapes(*(each.shape[:-1] for each in rows)), len(self._numbers)
        labelled.batch_shape({"the prediction": self.batch_shape, "the values": own})
        shape = np.broadcast_shapes(self.batch_shape, own)
        which = np.arange(len(self._given.block.values)).reshape(self.batch_shape)
        flat = [np.broadcast_to(each, (*shape, size)).reshape(-1, size) for each in rows]
        return np.broadcast_to(which, shape).ravel(), shape, flat

    def _single(self) -> Prediction:
        single = self._by_gaussian()
        return single[self.names[0] if self._scalar and self.names else list(self.names)]
