"""The linear Gaussian state-space model: the Kalman filter and smoother."""

from covary.statespace.estimates import Estimates, States
from covary.statespace.model import StateSpace

__all__ = ["Estimates", "StateSpace", "States"]
