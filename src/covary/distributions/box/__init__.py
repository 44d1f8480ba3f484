"""The probability of a box, in logs throughout. NumPy only."""
