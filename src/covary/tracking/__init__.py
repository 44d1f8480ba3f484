"""Conditioning repeated over time: filters, smoothers and sensor fusion."""
