"""An average of mixtures of latent values: the model of a table that is not Gaussian."""
