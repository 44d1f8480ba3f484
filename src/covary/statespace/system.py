"""A linear state-space model and its data, from the ways of stating them to checked arrays."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from covary.algebra import arrays, backend, conversion
from covary.algebra.backend import Array
from covary.algebra.belief import Belief
from covary.algebra.factorize import check_finite, factorize
from covary.data import frames, labelled
from covary.distributions.gaussian import Gaussian, belief_of, evidence
from covary.errors import CovaryError
from covary.names import Names, align, as_list, as_names, is_unnamed, locate
from covary.statespace.dates import check_dates

MOST_VARIABLES = 2000  # states, and readings; a step takes the cube of this


class System(NamedTuple):
    """The model. Each matrix is a stack over the steps, or of one matrix that serves them all."""

    prior: Belief
    transition: Array
    process_factor: Array  # a factor of the process covariance
    control: Array
    observation: Array
    noise: Array  # a factor of the noise covariance
    exact: bool  # whether that is ever singular
    states: Names
    readings: Names
    controls: Names
    lengths: dict[str, int]  # of the matrices that vary, by their keywords


class Observations(NamedTuple):
    """Series of readings, and the controls that go with them."""

    ys: Array  # (..., steps, readings)
    controls: Array  # (..., steps - 1, controls)
    batch: tuple[int, ...]


def read_system(
    prior: Any, transition: Any, process_cov: Any, observation: Any, noise_cov: Any, control: Any
) -> System:
    if not isinstance(prior, Gaussian):
        raise CovaryError(
            f"prior must be a Gaussian, not {type(prior).__name__}. "
            "If nothing is known about the first state, use Gaussian.flat."
        )
    belief, states = belief_of(prior), _adopt(prior.names, transition, process_cov)
    _check_count(states, "states")
    readings, observation = _read_observation(observation, states)
    readings = _adopt(readings, noise_cov)
    _check_count(readings, "readings")
    controls, control = _read_control(control, states)
    stated = {
        "transition": _read_square(transition, states, "transition"),
        "process_cov": _read_square(process_cov, states, "process_cov"),
        "control": control,
        "observation": observation,
        "noise_cov": _read_square(noise_cov, readings, "noise_cov"),
    }
    for what, array in {"prior": belief.mean, **stated}.items():
        _check_numpy(array, what)
    lengths = {what: len(matrix) for what, matrix in stated.items() if matrix.ndim == 3}
    _check_agreement(lengths)
    eps = max(belief.eps, *map(arrays.epsilon, stated.values()))
    stated["process_cov"], _ = _factors(stated["process_cov"], "process_cov", states)
    stated["noise_cov"], exact = _factors(stated["noise_cov"], "noise_cov", readings)
    stacks = [_stack(matrix, what) for what, matrix in stated.items()]
    names = states, readings, controls
    return System._make([belief.replace(eps=eps), *stacks, exact, *names, lengths])


def during(stack: Array, steps: int | slice) -> Array:
    """The matrices of these steps, or the one that serves them all."""
    return stack[steps] if len(stack) > 1 else stack[0]


def read_data(system: System, ys: Any, controls: Any, ahead: int = 0) -> Observations:
    """The readings and controls for these steps, and for ``ahead`` more that have no readings."""
    table, ys = ys, _read_series(ys, system.readings, "ys")
    check_dates(table, steps_vary=bool({"transition", "process_cov"} & set(system.lengths)))
    if not ys.shape[-2] + ahead:
        raise CovaryError("ys has no rows. At least one step is needed, even if it is all NaN.")
    controls = read_controls(system, controls, ys.shape[-2] + ahead, ahead)
    shapes = {"the prior": system.prior.batch_shape, "ys": ys.shape[:-2]}
    return Observations(
        ys, controls, labelled.batch_shape({**shapes, "controls": controls.shape[:-2]})
    )


def read_controls(system: System, controls: Any, steps: int, ahead: int = 0) -> Array:
    """The controls that are used. They and every matrix that varies must cover ``steps``."""
    lengths = dict(system.lengths)
    if controls is None and system.controls:
        raise CovaryError(
            "This model has a control matrix, so pass controls=, a row for each step."
        )
    if controls is not None and not system.controls:
        raise CovaryError("To use controls, give the model a control= matrix that applies them.")
    if controls is None:
        controls = np.zeros((steps - 1, 0))
    else:
        controls = _read_series(controls, system.controls, "controls")
        lengths["controls"], controls = controls.shape[-2], controls[..., : steps - 1, :]
        # The sum looks for trouble without taking memory.
        if not np.isfinite(controls.sum()) and (bad := ~np.isfinite(controls)).any():
            where = arrays.first_true(bad)
            raise CovaryError(
                f"The control {system.controls[where[-1]]!r} is {float(controls[where])} in row "
                f"{where[-2]}. Controls must be known; make an unknown one a state."
            )
    for what, length in lengths.items():
        if steps not in _covered(what, length):
            fewer = "" if len(_covered(what, length)) == 1 else ", or one fewer"
            counting = f", counting {ahead} of forecast" if ahead else ""
            raise CovaryError(
                f"{what} has {length} steps, but there are {steps}{counting}. "
                f"It needs one for each{fewer}."
            )
    return controls


def _covered(what: str, length: int) -> set[int]:
    """The numbers of steps that this many entries can serve. Nothing follows the last step."""
    return {length} if what in ("observation", "noise_cov") else {length, length + 1}


def _check_agreement(lengths: dict[str, int]) -> None:
    if lengths and not set.intersection(*(_covered(*item) for item in lengths.items())):
        found = ", ".join(f"{length} in {what}" for what, length in lengths.items())
        raise CovaryError(f"The matrices that vary disagree on the number of steps: {found}.")


def _adopt(names: Names, *squares: Any) -> Names:
    """Variables that have no names take those of a labelled matrix, so that the rest align."""
    for square in squares if is_unnamed(names) else ():
        labels = frames.column_names(square) if frames.is_frame(square) else None
        labels = (
            tuple(square) if isinstance(square, Mapping) else labelled.row_labels(square) or labels
        )
        if labels and len(labels) == len(names) and not is_unnamed(labels):
            return labels
    return names


def _check_count(names: Names, what: str) -> None:
    if not 0 < len(names) <= MOST_VARIABLES:
        raise CovaryError(
            f"The model has {len(names)} {what}, but from 1 to {MOST_VARIABLES} are supported."
        )


def _check_numpy(array: Any, what: str) -> None:
    if not isinstance(array, np.ndarray):
        raise CovaryError(
            f"{what} holds {backend.library(array)} arrays, but StateSpace works on NumPy alone, "
            "with no gradients. Convert them with numpy.asarray."
        )


def _read_series(value: Any, names: Names, what: str) -> Array:
    if labelled.is_series(value):  # its index is time
        value = value.to_frame()
        if len(names) == 1:
            value.columns = names
    if isinstance(value, Mapping) or frames.is_frame(value):
        series = labelled.points(value, names, None, what)
    else:
        series = conversion.as_floats(value, what)
        series = series[:, None] if series.ndim == 1 and len(names) == 1 else series
    _check_numpy(series, what)
    if series.ndim < 2 or series.shape[-1] != len(names):
        raise CovaryError(
            f"{what} has shape {tuple(series.shape)}, but (steps, {len(names)}) is needed, or "
            f"(..., steps, {len(names)}) for many series."
        )
    return series


def _read_square(value: Any, names: Names, what: str) -> Array:
    """A number times the identity, a matrix, a diagonal by name, or rows of weights by name."""
    if isinstance(value, Real) or getattr(value, "ndim", None) == 0:
        number = conversion.as_floats(value, what)
        check_finite(number, what)
        return number * arrays.eye(len(names), number)
    if _is_nested(value):
        rows = _weights(value, names, what)
        order = align(names, tuple(value), what)
        return rows if order is None else rows[order]
    if isinstance(value, Mapping) or labelled.is_series(value):
        return np.diag(labelled.vector(value, names, what, None))
    return labelled.matrix(value, names, what, None)


def _read_observation(value: Any, states: Names) -> tuple[Names, Array]:
    """The names of the readings, and their weights on the states."""
    if isinstance(value, Real):
        return states, _read_square(value, states, "observation")
    if isinstance(value, str | list | tuple) and {type(name) for name in as_list(value)} == {str}:
        return as_names(value, "observation"), np.eye(len(states))[locate(states, value)]
    if _is_nested(value):
        return tuple(value), _weights(value, states, "observation")
    weights = evidence.read_coefficients(states, value, "observation", None)
    weights = weights[None] if weights.ndim == 1 else weights
    rows = labelled.row_labels(value) if frames.is_frame(value) else None
    return rows or range(weights.shape[-2]), weights


def _read_control(value: Any, states: Names) -> tuple[Names, Array]:
    """The names of the controls, and their weights in each state."""
    if value is None:
        return (), np.zeros((len(states), 0))
    if isinstance(value, Real):
        return states, _read_square(value, states, "control")
    if _is_nested(value):
        names = tuple({name: None for row in value.values() for name in row})
        weights = np.zeros((len(states), len(names)))
        weights[locate(states, tuple(value))] = _weights(value, names, "control")
        return names, weights
    weights = labelled.matrix(value, states, "control", None, square=False)
    labels = frames.column_names(value) if frames.is_frame(value) else range(weights.shape[-1])
    return labels, weights


def _is_nested(value: Any) -> bool:
    rows = value.values() if isinstance(value, Mapping) else ()
    return bool(rows) and all(isinstance(row, Mapping) for row in rows)


def _weights(rows: Mapping[Any, Any], names: Names, what: str) -> Array:
    return evidence.read_coefficients(names, list(rows.values()), what, np.zeros(0))


def _stack(matrix: Array, what: str) -> Array:
    """A copy with an axis for steps, in float64, whose transpose is contiguous."""
    if matrix.ndim > 3 or (matrix.ndim == 3 and not len(matrix)):
        raise CovaryError(
            f"{what} has shape {tuple(matrix.shape)}, but one matrix is needed, "
            "or one for each step."
        )
    check_finite(matrix, what)
    return np.array(matrix.mT, dtype=float, order="C", ndmin=3).mT


def _factors(cov: Array, what: str, names: Names) -> tuple[Array, bool]:
    """The factor of each covariance, and whether any is singular."""
    triangle = factorize(cov.astype(float, copy=False), what, names, arrays.epsilon(cov))
    return triangle.factor(), triangle.live is not None and not triangle.live.all()
