"""``given`` and ``observe`` by name: their arguments, and the refusal of impossible evidence."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from covary.algebra import arrays, backend, condition, conversion
from covary.algebra.backend import Array, known_any, namespace
from covary.algebra.belief import Belief
from covary.algebra.factorize import check_finite
from covary.algebra.step import Contradiction, Update
from covary.data import frames, labelled
from covary.distributions.distribution import Constraint
from covary.distributions.gaussian.parameters import read_spread
from covary.errors import CovaryError
from covary.names import Names, align, as_list, is_unnamed, listing, locate

_NUMBERS = {float, int, np.float64}
_NEED_NAMES = "Facts need names: given(height=190), or given({'height': 190})."


def merge_facts(facts: Any, keywords: dict[str, Any]) -> Any:
    """The facts that ``given`` was told, in its first argument and by keyword."""
    if facts is None or not keywords:
        return keywords if facts is None else facts
    if not hasattr(facts, "keys"):
        raise CovaryError(_NEED_NAMES)
    if twice := [key for key in keywords if key in facts]:
        raise CovaryError(f"{listing(twice)} is given twice. State each fact once.")
    return {**facts, **keywords}


def first_constraint(facts: Any) -> Constraint | None:
    """The first fact that is a constraint, such as a range."""
    if isinstance(facts, (dict, Mapping)) and not _NUMBERS.issuperset(map(type, facts.values())):
        return next((value for value in facts.values() if isinstance(value, Constraint)), None)
    return None


def read_facts(
    names: Names, facts: Any, keywords: dict[str, Any], like: Array
) -> tuple[list[int], Array]:
    """The positions and values of the variables that ``given`` was told."""
    labels, values = labelled.read(merge_facts(facts, keywords), "The facts", like)
    if labels is None:
        raise CovaryError(_NEED_NAMES)
    return labelled.locate_once(names, labels), values


def given(belief: Belief, names: Names, facts: Any) -> tuple[Update, Sequence[int]]:
    """The belief about the variables that these facts leave open, and their positions."""
    index, values = read_facts(names, facts, {}, belief.mean)
    belief = belief.promote(values)
    if values.ndim > 1:
        labelled.batch_shape({"the Gaussian": belief.batch_shape, "the facts": values.shape[:-1]})
    if backend.known_finite(values):
        rest = arrays.others(set(index), belief.size)
    else:
        refuse_infinite(values, [names[i] for i in index])
        rest = left_open(index, values, belief.size)
    try:
        return condition.condition(belief, index, arrays.cast(values, belief.mean), rest), rest
    except Contradiction as clash:
        raise explain(clash, [names[i] for i in index], values) from None


def left_open(index: Sequence[int], values: Array, size: int) -> Sequence[int]:
    """The positions of the variables that have no fact, or NaN somewhere in the batch."""
    unseen = arrays.true_columns(values != values) if known_any(values != values) else []
    return arrays.others(set(index) - {index[i] for i in unseen}, size)


def observe(
    belief: Belief, names: Names, through: Array | Sequence[int], reading: Belief
) -> Update:
    """The belief after a reading of ``through``: a matrix, or the positions of variables."""
    belief = belief.promote(reading.mean)
    shapes = {"the Gaussian": belief.batch_shape, "the reading": reading.batch_shape}
    if not isinstance(through, list | range):
        belief = belief.promote(through)
        through, shapes["through"] = arrays.cast(through, belief.mean), through.shape[:-2]
    labelled.batch_shape(shapes)
    try:
        return condition.observe(belief, through, reading.promote(belief.mean))
    except Contradiction as clash:
        if isinstance(through, list | range):
            raise explain(clash, [names[i] for i in through], reading.mean) from None
        used = abs(clash.weights) @ abs(arrays.member(through, clash.where, 2))
        about = [names[i] for i in arrays.true_columns(used != 0)]
        labels = [f"y[{i}]" for i in range(reading.size)]
        raise explain(clash, labels, reading.mean, about) from None


def read_reading(
    names: Names, scalar: bool, like: Array, y: Any, through: Any, cov: Any, sd: Any, corr: Any
) -> tuple[Array | Sequence[int], Belief]:
    """What ``observe`` was told: a matrix or the positions of variables, and the noisy reading."""
    if cov is None and sd is None:
        raise CovaryError("A reading needs its noise: pass sd= or cov=, or sd=0 if it is exact.")
    y, through, labels = _read_values(names, scalar, y, through, like)
    return through, read_spread(y, labels, cov, sd, corr)


def _read_values(
    names: Names, scalar: bool, y: Any, through: Any, like: Array
) -> tuple[Array, Array | Sequence[int], Names]:
    """``y`` and ``through`` with their rows lined up, and the labels of those rows."""
    rows: Names | None
    if len(names) == 1 and isinstance(through, (int, float)) and through not in names:
        through = [through]  # a weight, since it cannot be a label
    elementwise = isinstance(through, str | int) or (scalar and through is None)
    if elementwise and not isinstance(y, Mapping):
        labels, y = None, conversion.as_floats(y, "y", like)[..., None]
    else:
        labels, y = labelled.read(y, "y", like)
    if through is None:
        positional = labels is None or (
            is_unnamed(labels) and len(labels) == len(names) and not is_unnamed(names)
        )
        through = range(len(names)) if positional else locate(names, labels)
        rows = names if positional else [names[i] for i in through]
        labels = None
    elif isinstance(through, int) or _are_names(through):
        through = locate(names, through)
        rows = [names[i] for i in through]
    else:
        rows = labelled.row_labels(through) if frames.is_frame(through) else None
        if isinstance(through, Mapping) and any(
            isinstance(row, Mapping) for row in through.values()
        ):
            rows, through = tuple(through), list(through.values())
        through = read_coefficients(names, through, "through", like)
        through = through[None, :] if through.ndim == 1 else through
        rows = rows or labels or range(through.shape[-2])
        labelled.check_shape(through, (len(rows), len(names)), "through")
    y = y[None] if y.ndim == 0 and len(rows) == 1 else y
    if labels is not None and (order := align(tuple(rows), labels, "y")) is not None:
        y = arrays.take(y, order, -1)
    labelled.check_shape(y, (len(rows),), "y")
    refuse_infinite(y, rows)
    return y, through, rows if isinstance(rows, range) else tuple(rows)


def _are_names(through: Any) -> bool:
    if isinstance(through, Mapping) or labelled.is_series(through) or frames.is_frame(through):
        return False
    if backend.library(through):
        return getattr(through.dtype, "kind", None) == "U"
    return any(isinstance(item, str) for item in as_list(through))


def read_coefficients(names: Names, value: Any, what: str, like: Array) -> Array:
    """Weights with a last axis over the variables. Named ones may leave variables out."""
    if isinstance(value, list | tuple) and value and all(isinstance(row, Mapping) for row in value):
        return namespace(like).stack([read_coefficients(names, row, what, like) for row in value])
    labels, weights = labelled.read(value, what, like)
    check_finite(weights, what)
    if labels is not None and (
        isinstance(value, Mapping) or not (is_unnamed(labels) or is_unnamed(names))
    ):
        return arrays.scatter(weights, labelled.locate_once(names, labels), len(names), 0.0)
    labelled.check_shape(weights, (len(names),), what)
    return weights


def refuse_infinite(values: Array, labels: Sequence[Hashable]) -> None:
    if known_any(infinite := namespace(values).isinf(values)):
        *row, column = arrays.first_true(infinite)
        raise CovaryError(
            f"The value of {labels[column]!r} is infinite{f' in row {row[0]}' if row else ''}. "
            "Use NaN for what was not observed."
        )


def explain(
    clash: Contradiction, labels: Sequence[Hashable], values: Array, about: Sequence[Hashable] = ()
) -> CovaryError:
    """Say which facts clash. ``labels`` name the values, and ``about`` what they are of."""
    value = arrays.member(values, clash.where, 1)
    *others, last = np.flatnonzero((clash.weights != 0) & ~np.isnan(value)).tolist()
    implied = value[last] - clash.gap / clash.weights[last]
    implied = 0.0 if abs(implied) < 1e-12 * abs(value[last]) else implied
    digits = 12 if f"{implied:.12g}" != f"{value[last]:.12g}" else 17
    premise = ", ".join(f"{labels[i]}={value[i]:.12g}" for i in others) or "what is already known"
    row = f" in row {', '.join(map(str, clash.where))}" if clash.where else ""
    topic = f" about {listing(about)}" if about else ""
    return CovaryError(
        f"The facts{topic} contradict each other{row}: given {premise}, {labels[last]} must be "
        f"{implied:.{digits}g}, not {value[last]:.{digits}g}. "
        "If they are measurements, use observe(..., sd=...)."
    )
