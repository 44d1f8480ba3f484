"""Regression as conditioning: on weights, and on function values."""
