"""The Gaussian. It validates, handles names and delegates: the numerics are in ``algebra``."""

from covary.distributions.gaussian.gaussian import Gaussian, Posterior, belief_of

from_belief = Gaussian._from_belief

__all__ = ["Gaussian", "Posterior", "belief_of", "from_belief"]
