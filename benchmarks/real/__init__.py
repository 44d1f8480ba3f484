"""Accuracy on real tables."""
