"""The loops of a linear model, compiled. Importing this lets any kernel call the Kalman steps."""

from covary.kernels.kalman import exact, flat, gradient, rows, series, steps, vector_rows
from covary.kernels.simd.compiler import kernel, share, share_all

share(rows.copy, vector_rows.copy, inline=True)
share(rows.clear, vector_rows.clear, inline=True)
share(rows.swap, vector_rows.swap, inline=True)
share(rows.length, vector_rows.length, inline=True)
share(rows.transpose, vector_rows.transpose)
share(rows.multiply, vector_rows.multiply)
share(rows.reflect, vector_rows.reflect)
share_all(flat, exact, gradient)
share_all(steps, inline={"padded", "weigh", "correct", "remember"})
share_all(series, inline={"_move", "_find_residuals", "_advance", "_standardize"})

forward = kernel(series.forward, allocates=False)
backward = kernel(series.backward, allocates=False)
covariances = kernel(series.covariances, allocates=False)
score = kernel(gradient.score, allocates=False)
