"""The robust fit: the minimum covariance determinant (MCD), and then reweighting."""
