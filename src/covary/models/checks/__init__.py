"""Whether a Gaussian suits a table."""
