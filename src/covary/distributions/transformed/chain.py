"""A chain of maps, each bound to the variables that it acts on."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from covary.algebra import arrays, backend, conversion, tolerances
from covary.algebra.backend import Array, library, namespace
from covary.data import labelled
from covary.distributions.gaussian import Gaussian, belief_of
from covary.distributions.transformed import maps
from covary.distributions.transformed.maps import Map
from covary.errors import CovaryError, CovaryWarning
from covary.names import Names, locate, unknown

MOST_CHECKED = 100  # variables: the check builds the whole Jacobian
_NAMED = {"exp": maps.exp, "sigmoid": maps.sigmoid}


class Step(NamedTuple):
    """A map, and the positions of its variables."""

    map: Map
    places: tuple[int, ...]

    def move(self, function: Callable[..., Array], points: Array) -> Array:
        """The points, with this step's variables sent through its ``forward`` or ``inverse``."""
        moved = self._call(function, points)
        labelled.check_shape(moved, (len(self.places),), f"The result of the map {self.map!r}")
        return self._place(moved, points)

    def log_stretch(self, x: Array) -> Array:
        """Each variable's log stretch, ``(..., d)``. Those of a joint map share theirs equally."""
        stretch, count = self._call(self.map.log_stretch, x), len(self.places)
        if not self.map.elementwise:
            if stretch.ndim >= x.ndim:
                raise CovaryError(
                    f"log_stretch of the map {self.map!r} has shape {tuple(stretch.shape)}, but "
                    f"points of shape {tuple(x.shape)} need one number each. Sum over the last "
                    "axis, or pass elementwise=True if the map acts on each variable alone."
                )
            stretch = stretch[..., None] / count
        return self._place(stretch + arrays.zeros((count,), x), arrays.zeros(x.shape[-1:], x))

    def batched(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        """The parameters, with these batch axes on those that follow the variables."""
        if not (shape and self.map.elementwise):
            return self.map.parameters
        return tuple(p + arrays.zeros((*shape, len(self.places)), p) for p in self.map.parameters)

    def pick(self, index: Any, center: Array) -> "Step":
        """The step for some members of a batch, in which ``center`` has a point for each."""
        shape, count, parameters = tuple(center.shape[:-1]), len(self.places), self.map.parameters
        if self.map.elementwise:
            cores: list[tuple[int, ...]] = [(count,)] * len(parameters)
        elif maps.mixes_linearly(self.map):
            cores = [(count, count), (count,)]
        elif self.move(self.map.forward, center[(0,) * len(shape)]).ndim == 1:
            return self
        else:
            raise CovaryError(
                f"The parameters of the map {self.map!r} hold a batch, along axes that only it "
                "knows. Pick from them and from .gaussian.batch, and make a new Transformed."
            )
        picked = (
            arrays.pick(each + arrays.zeros(core, each), len(core), shape, index)
            for each, core in zip(parameters, cores, strict=True)
        )
        return Step(self.map._with(picked), self.places)

    def on_host(self) -> "Step":
        """The step with its parameters in NumPy."""
        return Step(self.map._with(map(backend.on_host, self.map.parameters)), self.places)

    def _call(self, function: Callable[..., Array], points: Array) -> Array:
        own = points if self._is_whole(points) else arrays.take(points, self.places, -1)
        with np.errstate(all="ignore"):  # NaN is how an inverse says that a point is out of reach
            result = function(own, *self.map.parameters)
        return conversion.as_floats(result, f"The result of the map {self.map!r}", points)

    def _place(self, own: Array, others: Array) -> Array:
        if self._is_whole(others):
            return own
        source = np.arange(size := others.shape[-1])
        source[list(self.places)] = range(size, size + len(self.places))
        return arrays.take(arrays.join([others, own], -1, core=1), source, -1)

    def _is_whole(self, points: Array) -> bool:
        return self.places == tuple(range(points.shape[-1]))


Chain = tuple[Step, ...]


def bind(stated: Any, gaussian: Gaussian, index: Sequence[int]) -> Iterator[Step]:
    """The steps that a map, its name, a list of maps or a mapping from variables stands for."""
    names = gaussian.names
    if isinstance(stated, list | tuple):
        for each in stated:
            yield from bind(each, gaussian, index)
    elif isinstance(stated, Mapping):
        for key, each in stated.items():
            own = labelled.locate_once(names, [key] if key in names else key)
            yield from bind(each, gaussian, own)
    elif stated is np.exp:
        yield Step(maps.exp, tuple(index))
    elif isinstance(stated, str):
        if stated not in _NAMED:
            raise unknown(stated, tuple(_NAMED), "map")
        yield Step(_NAMED[stated], tuple(index))
    elif isinstance(stated, Map):
        yield Step(
            _align_parameters(stated, tuple(names[i] for i in index), gaussian), tuple(index)
        )
    else:
        raise CovaryError(
            f"{stated!r} is not a map. Use 'exp', 'sigmoid', maps.affine(...), or "
            "maps.Map(forward, inverse, log_stretch) for a function of your own."
        )


def _align_parameters(stated: Map, names: Names, gaussian: Gaussian) -> Map:
    """The map with a copy of its parameters, lined up with the variables if they follow them."""
    what, parameters = f"A parameter of the map {stated!r}", stated.parameters
    like = belief_of(gaussian).mean
    if stated.elementwise and gaussian._scalar:
        parameters = tuple(gaussian._points(each, what) for each in parameters)
    elif stated.elementwise:
        parameters = tuple(labelled.vector(each, names, what, like) for each in parameters)
    elif maps.mixes_linearly(stated):
        matrix, shift = parameters
        parameters = (
            labelled.matrix(matrix, names, "matrix", like),
            labelled.vector(shift, names, "shift", like),
        )
    return stated._with(backend.copy(each) if library(each) else each for each in parameters)


def select(chain: Chain, kept: Sequence[int]) -> Chain:
    """An elementwise chain, for just the variables at these positions."""
    steps = []
    for each, index in chain:
        if own := [place for place, i in enumerate(index) if i in kept]:
            parameters = (arrays.take(p, own, -1) if p.ndim else p for p in each.parameters)
            steps.append(Step(each._with(parameters), tuple(locate(kept, [index[i] for i in own]))))
    return tuple(steps)


def forward(chain: Chain, x: Array) -> Array:
    for step in chain:
        x = step.move(step.map.forward, x)
    return x


def inverse(chain: Chain, y: Array) -> Array:
    for step in reversed(chain):
        y = step.move(step.map.inverse, y)
    return y


def pull_back(chain: Chain, y: Array) -> tuple[Array, Array]:
    """The ``x`` of each ``y``, and each variable's log stretch on the way from it."""
    stretch = namespace(y).zeros_like(y)
    for step in reversed(chain):
        y = step.move(step.map.inverse, y)
        with np.errstate(invalid="ignore"):
            stretch = stretch + step.log_stretch(y)
    return y, stretch


def check_maps(chain: Chain, mean: np.ndarray, sd: np.ndarray) -> None:
    """Warn if the inverse or the log stretch disagrees with ``forward``, at one typical point."""
    own = not all(maps.is_built_in(step.map) for step in chain)
    if not (own and len(mean) <= MOST_CHECKED and (sd > 0).all()):
        return
    x = mean + sd * np.linspace(0.3, 0.4, len(mean))  # off centre, where maps often have a kink
    steps = np.diag(sd / 1000)
    y, ahead, behind = (forward(chain, x + offset) for offset in (0, steps, -steps))
    resolved = tolerances.support(arrays.epsilon(y)) * abs(y)
    if not (np.isfinite(ahead + behind).all() and (abs(ahead - behind).max(0) > resolved).all()):
        return  # the map is too steep or too flat here for differences to say anything
    back, stretch = pull_back(chain, y)
    measured = np.linalg.slogdet((ahead - behind) / (2 * steps.diagonal()[:, None]))[1]
    if not (abs(back - x) < sd / 100).all():
        fault = f"inverse(forward(x)) is {back} at x = {x}"
    elif not abs(stretch.sum() - measured) < 0.02:
        fault = (
            f"log_stretch(x) is {stretch.sum():.4g} at x = {x}, where it measures {measured:.4g}"
        )
    else:
        return
    warnings.warn(
        f"A Map disagrees with itself, so the density is wrong: {fault}. inverse must undo "
        "forward, and log_stretch(x) is log |det| of forward's derivative.",
        CovaryWarning,
        stacklevel=3,
    )
