"""Distributions that are made of Gaussians: one within ranges, a mixture, or both at once.

Each holds one batch of beliefs, so evidence goes through the Gaussian's own conditioning. ``base``
has that and the affine maps, and ``truncated`` and ``mixture`` turn the batch into answers.
"""
