"""What a Gaussian holds, and the parameters that can be read off it."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from statistics import NormalDist
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from covary import kernels
from covary.algebra import arrays, density, information
from covary.algebra.backend import Array, is_hidden, known_any, library, namespace, to_numpy
from covary.algebra.belief import Belief
from covary.algebra.triangle import Scales, Triangle
from covary.data import frames, labelled
from covary.distributions import notebook
from covary.distributions.gaussian.pytree import register
from covary.distributions.summary import Summary, check_level, rounded, text_table
from covary.errors import CovaryError
from covary.names import Names, listing

Value = TypeVar("Value")
Owner = TypeVar("Owner", bound="State")


def remembered(compute: Callable[[Owner], Value]) -> Callable[[Owner], Value]:
    """Keep a result for NumPy. With gradients it would outlive its graph or its trace."""

    @wraps(compute)
    def recall(self: Owner) -> Value:
        if compute.__name__ in self._known:
            return self._known[compute.__name__]  # type: ignore[no-any-return]
        value = compute(self)
        if type(self._belief.mean) is np.ndarray:
            self._known[compute.__name__] = value
        return value

    return recall


class State:
    """A belief with names. A scalar Gaussian has one variable, and hides that axis."""

    __slots__ = ("_belief", "_known", "_names", "_scalar")
    _belief: Belief
    _names: Names
    _scalar: bool
    _known: dict[str, Any]
    _EXTRAS: ClassVar[tuple[str, ...]] = ()  # a subclass's own state, for pickle and for JAX

    def _hold(self, belief: Belief, names: Names, scalar: bool) -> None:
        self._belief, self._names, self._scalar, self._known = belief, names, scalar, {}
        if library(belief.mean) == "jax":
            register(self.__class__)

    @classmethod
    def _from_belief(cls, belief: Belief, names: Names | None = None, scalar: bool = False) -> Self:
        """Wrap a belief that is already valid, without copying it."""
        self = object.__new__(cls)
        self._hold(belief, range(belief.size) if names is None else names, scalar)
        return self

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The labels of the variables: 0, 1, ... if they were given none."""
        return tuple(self._names)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes, which hold many Gaussians over the same variables."""
        return self._belief.batch_shape

    @property
    def batch(self: Owner) -> "Batch[Owner]":
        """Picks from a batch: ``g.batch[3]``, ``g.batch[::2]``, ``for each in g.batch``."""
        return Batch(self)

    @property
    @remembered
    def mean(self) -> Array:
        """The mean, of shape ``(..., d)``: NaN for a variable that is still flat."""
        return self._result(self._where_flat(np.nan, self._belief.mean), 1)

    @property
    @remembered
    def sd(self) -> Array:
        """The standard deviations, of shape ``(..., d)``: infinite for a flat variable."""
        return self._result(self._where_flat(np.inf, self._belief.sd()), 1)

    @property
    @remembered
    def cov(self) -> Array:
        """The covariance, of shape ``(..., d, d)``. Of a scalar Gaussian, the variance."""
        belief, cov = self._belief.dense(), self._known.get("stated_cov")
        cov = belief.factor @ belief.factor.mT if cov is None else (cov + cov.mT) / 2
        return self._result(self._where_either_flat(np.inf, cov), 2)

    @property
    @remembered
    def corr(self) -> Array:
        """The correlations, of shape ``(..., d, d)``. A constant is correlated with nothing."""
        belief = self._belief.dense()
        unit = belief.factor / arrays.nonzero(belief.sd())[..., None]
        xp, corr = namespace(unit), unit @ unit.mT
        corr = xp.where(arrays.eye(belief.size, corr) > 0, 1.0, xp.clip(corr, -1, 1))
        return self._result(self._where_either_flat(1.0, corr), 2)

    @property
    @remembered
    def precision(self) -> Array:
        """The inverse covariance, which is zero along flat directions."""
        root = self._precision_root("precision")
        return self._result(root.mT @ root, 2)

    @property
    @remembered
    def rank(self) -> Any:
        """The number of directions in which the Gaussian varies, flat ones included."""
        belief = self._belief
        if belief.flat is None:
            rank = self._triangle().rank()
        else:
            exact = information.precision_root(belief)[1]
            rank = arrays.total(arrays.cast(~exact, belief.mean))
        if not self.batch_shape and (isinstance(rank, int) or known_any(rank >= 0)):
            return int(to_numpy(rank))
        whole = arrays.cast(
            rank + arrays.zeros(self.batch_shape, belief.mean), arrays.arange(0, belief.mean)
        )
        return self._result(whole, 0)

    def summary(self, level: float = 0.95) -> Summary:
        """Each variable's estimate, sd and central interval.

        >>> from covary import Gaussian
        >>> Gaussian({"weight": 70, "height": 170}, sd=[12, 10]).summary()
        variable  estimate    sd  95% low  95% high
        weight        70.0  12.0     46.5      93.5
        height       170.0  10.0    150.4     189.6
        """
        shape = (*self.batch_shape, len(self._names))
        mean, sd = (to_numpy(part).reshape(shape) for part in (self.mean, self.sd))
        reach = self._sds_within(check_level(level)) * sd
        center = np.nan_to_num(mean)
        return Summary(self.names, mean, sd, center - reach, center + reach, level)

    def __repr__(self) -> str:
        title, rows = self._display()
        return f"{title}\n{text_table(rows)}" if rows else title

    def _repr_html_(self) -> str:
        title, rows = self._display()
        return notebook.table(rows, title)

    def _display(self) -> tuple[str, list[list[str]]]:
        """A title, and a table of the first variables if there is just one Gaussian to show."""
        size, batch = len(self._names), self.batch_shape
        title = f"{type(self).__name__} of {size} variable{'s' * (size != 1)}"
        title += f", in a batch of shape {batch}" if batch else ""
        if batch or is_hidden(self._belief.mean):
            return f"{title}: {listing(self._names)}", []
        if size <= 500 and self.rank < size:
            title += f", singular with rank {self.rank}"
        correlated = 1 < size <= 8 and not self._belief.diagonal
        rows = [["variable", "mean", "sd", *(["corr", *[""] * (size - 1)] if correlated else [])]]
        mean, sd = (to_numpy(part).reshape(size) for part in (self.mean, self.sd))
        for i, name in enumerate(self._names[:20]):
            corr = [f"{value:z.2f}" for value in to_numpy(self.corr)[i]] if correlated else []
            rows.append([str(name), *rounded([mean[i], sd[i]], sd[i]), *corr])
        return title, rows if size <= 20 else [*rows, ["..."] * 3]

    def __getstate__(self) -> dict[str, Any]:
        # What the constructor worked out is kept, so that a copy answers with the same bits.
        stated = {
            key: self._known[key] for key in ("_triangle", "stated_cov") if key in self._known
        }
        return {
            "held": (self._belief, self._names, self._scalar),
            "known": stated,
            "extras": [getattr(self, name) for name in self._EXTRAS],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._hold(*state["held"])
        self._known.update(state["known"])
        for name, value in zip(self._EXTRAS, state["extras"], strict=True):
            setattr(self, name, value)

    def _sds_within(self, level: float) -> Any:
        """Half the width of a central interval, in standard deviations."""
        return -NormalDist().inv_cdf((1 - level) / 2)

    @remembered
    def _triangle(self) -> Triangle | Scales:
        return density.triangle_of(self._belief)

    def _proper(self, task: str) -> Belief:
        """The belief, for a task that a flat variable makes impossible."""
        belief = self._belief
        if belief.flat is None:
            return belief
        if names := self._flat_names():
            raise CovaryError(
                f"There is no {task} while {listing(names)} {'is' if len(names) == 1 else 'are'} "
                "flat (undetermined). Observe more, or select the other variables."
            )
        return belief._replace(mean=self._where_flat(np.nan, belief.mean), flat=None)

    def _flat_names(self) -> list[Hashable]:
        """The variables that are known to be flat somewhere in the batch."""
        if not known_any(unknown := self._belief.unknown()):
            return []
        return list(self._labels(arrays.true_columns(unknown)))

    def _precision_root(self, task: str) -> Array:
        root, singular = information.precision_root(self._belief)
        if known_any(singular):
            raise CovaryError(
                f"A singular Gaussian has no {task}: some combination of its variables is known "
                "exactly. Select variables that do not determine each other."
            )
        return arrays.poison(singular[..., None], root)

    def _where_flat(self, value: float, array: Array) -> Array:
        if self._belief.flat is None:
            return array
        return namespace(array).where(self._belief.unknown(), value, array)

    def _where_either_flat(self, own: float, matrix: Array) -> Array:
        """NaN in the rows and columns of flat variables, and ``own`` where those cross."""
        if self._belief.flat is None:
            return matrix
        xp, identity = namespace(matrix), arrays.eye(self._belief.size, matrix)
        flat = xp.isnan(self._where_flat(np.nan, xp.zeros_like(self._belief.mean)))
        undefined = xp.where(identity > 0, own, xp.full_like(identity, np.nan))
        return xp.where(flat[..., None] | flat[..., None, :], undefined, matrix)

    def _result(self, array: Array, own_axes: int) -> Array:
        """A parameter as users see it: over the whole batch, and safe from changes."""
        shape = (*self.batch_shape, *array.shape[array.ndim - own_axes :])
        if type(array) is np.ndarray and array.shape == shape:  # as below, in a tenth of the time
            array = array.view()
            array.flags.writeable = False
        else:
            array = namespace(array).broadcast_to(array, shape)
        if self._scalar and own_axes:
            array = array[(..., *[0] * own_axes)]
        if library(array) == "torch":
            return array.clone()
        return arrays.plain(array)

    def _points(self, x: Any, what: str = "x") -> Array:
        """``x`` with shape ``(..., d)``, in a batch that broadcasts with this one."""
        like = self._belief.mean
        if self._scalar and not isinstance(x, dict) and not frames.is_frame(x):
            x = arrays.as_floats(x, what, like)[..., None]
        else:
            x = labelled.points(x, self._names, like, what)
        if x.ndim > 1:
            labelled.batch_shape({"the Gaussian": self.batch_shape, what: x.shape[:-1]})
        return x

    def _is_large(self, shape: tuple[int, ...]) -> bool:
        """Whether rows of this shape are work for a kernel."""
        if math.prod(shape) < kernels.LARGE or type(self._belief.mean) is not np.ndarray:
            return False
        return not self.batch_shape

    def _unpack(self, rows: Array) -> Array:
        if not self._scalar:
            return rows
        return arrays.plain(rows[..., 0])

    def _labels(self, index: Iterable[int]) -> Names:
        return tuple([self._names[i] for i in index])

    def _pick(self, index: Any) -> Self:
        whole = self._belief.broadcast()
        return self._from_belief(
            Belief._make(self._index(a, index) if library(a) else a for a in whole),
            self._names,
            self._scalar,
        )

    def _index(self, array: Array, index: Any) -> Array:
        own = [slice(None)] * (array.ndim - len(self.batch_shape))
        return array[(*(index if isinstance(index, tuple) else [index]), *own)]


class Batch(Generic[Owner]):
    """Indexes the batch axes of a Gaussian, as ``g[...]`` indexes its variables."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner

    def __len__(self) -> int:
        if not self._owner.batch_shape:
            raise CovaryError("This is one Gaussian, not a batch. For a variable, use g[name].")
        return self._owner.batch_shape[0]

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Owner:
        len(self)
        try:
            return self._owner._pick(index)
        except (IndexError, TypeError):
            shape = self._owner.batch_shape
            raise CovaryError(f"Index {index!r} does not fit a batch of shape {shape}.") from None


def belief_of(gaussian: State) -> Belief:
    """The arrays behind a Gaussian, for the rest of covary."""
    return gaussian._belief
