"""One Gaussian for a table: its fit, the posterior of that fit, and its answers about rows."""
