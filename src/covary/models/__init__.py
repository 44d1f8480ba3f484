"""Gaussians learned from tables."""
