"""The Gaussian. It validates, handles names and delegates: the numerics are in ``algebra``.

Its verbs are grouped by subject, a class to a file, and meet in ``Gaussian``.
"""

from covary.distributions.gaussian.inference import Gaussian, Posterior
from covary.distributions.gaussian.state import belief_of

from_belief = Gaussian._from_belief

__all__ = ["Gaussian", "Posterior", "belief_of", "from_belief"]
