"""Distributions over named variables."""
