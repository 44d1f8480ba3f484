"""The loops of a linear model, compiled. Importing this lets any kernel call the Kalman steps."""

from covary.kernels.kalman import exact, flat, gradient, rows, series, steps, vector_rows
from covary.kernels.simd.compiler import kernel, share, share_all

for _name in ("copy", "clear", "swap", "scale", "length", "length_along"):
    share(getattr(rows, _name), getattr(vector_rows, _name), inline=True)
for _name in ("transpose", "multiply", "reflect"):
    share(getattr(rows, _name), getattr(vector_rows, _name))
share_all(flat, exact, gradient)
share_all(steps, inline={"padded", "weigh", "correct", "remember"})
share_all(series, inline={"_move", "_find_residuals", "_advance", "_standardize"})

forward = kernel(series.forward, allocates=False)
backward = kernel(series.backward, allocates=False)
covariances = kernel(series.covariances, allocates=False)
score = kernel(gradient.score, allocates=False)
