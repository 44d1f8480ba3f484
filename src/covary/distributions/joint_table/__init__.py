"""Discrete joint distributions. NumPy only."""

from covary.distributions.joint_table.table import JointTable

__all__ = ["JointTable"]
