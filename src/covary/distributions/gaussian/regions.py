"""A Gaussian's verbs for geometry and probability."""

from covary.distributions.gaussian.state import State


class Regions(State):
    __slots__ = ()
