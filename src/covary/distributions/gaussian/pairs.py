"""Two Gaussians in one operation, which may differ in their types and the order of their names."""

from typing import Any

from covary.algebra import conversion
from covary.algebra.belief import Belief
from covary.algebra.step import Update
from covary.data import labelled
from covary.distributions import flat
from covary.distributions.gaussian import evidence
from covary.distributions.gaussian.base import GaussianBased
from covary.names import Names, is_unnamed, locate


class Pair:
    """``ours`` and ``theirs`` are the two beliefs, in one type. ``task`` is for messages."""

    def __init__(self, first: GaussianBased[Any], second: GaussianBased[Any], task: str) -> None:
        ours, theirs = first._belief, second._belief
        if not conversion.is_like(ours.mean, theirs.mean, theirs.mean.shape) or ours.batch_shape:
            conversion.check_together(ours.mean, theirs.mean, "the other Gaussian")
            shapes = {"this Gaussian": ours.batch_shape, "the other": theirs.batch_shape}
            labelled.batch_shape(shapes)
            ours, theirs = ours.promote(theirs.mean), theirs.promote(ours.mean)
        self.first, self.second, self.task = first, second, task
        self.ours, self.theirs = ours, theirs

    def aligned(self) -> tuple[Belief, Belief]:
        """The beliefs, with their variables lined up."""
        return self.ours, self.first._in_our_order(self.second, self.theirs)

    def proper(self) -> tuple[Belief, Belief]:
        """``aligned``, for a task that allows no flat variable."""
        ours = flat.proper(self.ours, self.first._names, self.task)
        theirs = flat.proper(self.theirs, self.second._names, self.task)
        return ours, self.first._in_our_order(self.second, theirs)

    def names(self) -> Names:
        """Those of a result, since one of the two may have none."""
        ours, theirs = self.first._names, self.second._names
        same = ours == theirs or not is_unnamed(ours) or set(ours) == set(theirs)
        return ours if same else theirs

    def product(self) -> tuple[Update, Names]:
        """The product of the densities, and its names. The second may have just some variables."""
        names, others = self.first._names, self.second._names
        if self.theirs.size != self.ours.size and not is_unnamed(others):
            return evidence.observe(self.ours, names, locate(names, others), self.theirs), names
        (ours, theirs), names = self.aligned(), self.names()
        return evidence.observe(ours, names, range(ours.size), theirs), names
