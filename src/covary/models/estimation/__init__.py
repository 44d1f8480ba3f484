"""From rows to a mean and covariance, and how well those are known."""
