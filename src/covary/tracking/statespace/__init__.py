"""The linear Gaussian state-space model: the Kalman filter and smoother."""

from covary.tracking.statespace.estimates import Estimates, States
from covary.tracking.statespace.model import StateSpace

__all__ = ["Estimates", "StateSpace", "States"]
