"""What a model says about rows: predictions, filled holes, outlier scores and regions."""
