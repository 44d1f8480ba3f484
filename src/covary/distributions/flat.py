"""Flat variables: what stands for their parameters, and the tasks that they make impossible."""

from collections.abc import Hashable

import numpy as np

from covary.algebra import arrays
from covary.algebra.backend import Array, known_any, namespace
from covary.algebra.belief import Belief
from covary.errors import CovaryError
from covary.names import Names, listing


def proper(belief: Belief, names: Names, task: str) -> Belief:
    """The belief, which must have no flat variable for this task. Compiled code gets NaN."""
    if belief.flat is None:
        return belief
    if flat := flat_names(belief, names):
        raise CovaryError(
            f"There is no {task} while {listing(flat)} {'is' if len(flat) == 1 else 'are'} "
            "flat (undetermined). Observe more, or select the other variables."
        )
    return belief.replace(mean=where_flat(belief, np.nan, belief.mean), flat=None)


def flat_names(belief: Belief, names: Names) -> list[Hashable]:
    """The variables that are known to be flat somewhere in the batch."""
    if not known_any(unknown := belief.unknown()):
        return []
    return [names[i] for i in arrays.true_columns(unknown)]


def where_flat(belief: Belief, value: float, array: Array) -> Array:
    """An array over the variables, with ``value`` for those that are flat."""
    return array if belief.flat is None else namespace(array).where(belief.unknown(), value, array)


def where_either_flat(belief: Belief, own: float, matrix: Array) -> Array:
    """NaN in the rows and columns of flat variables, and ``own`` where those cross."""
    if belief.flat is None:
        return matrix
    xp, identity, flat = namespace(matrix), arrays.eye(belief.size, matrix), belief.unknown()
    undefined = xp.where(identity > 0, own, xp.full_like(identity, np.nan))
    return xp.where(flat[..., None] | flat[..., None, :], undefined, matrix)
