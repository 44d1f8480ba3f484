"""A Gaussian process whose hyperparameters are learned by gradient. It needs JAX and statsmodels.

The data are monthly means of CO2 at Mauna Loa (Keeling and Whorf, Scripps), from statsmodels.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from statsmodels.datasets import co2

import covary as cv

START = {"trend": 50, "years": 50, "season": 2, "shape": 1, "wiggle": 1, "brief": 1, "noise": 1}


def process(log_parameters: jax.Array) -> cv.GaussianProcess:
    trend, years, season, shape, wiggle, brief, noise = jnp.exp(log_parameters)

    def kernel(a: jax.Array, b: jax.Array) -> jax.Array:
        gap = a - b.T
        return (
            trend**2 * jnp.exp(-((gap / years) ** 2) / 2)
            + season**2 * jnp.exp(-2 * (jnp.sin(jnp.pi * gap) / shape) ** 2)
            + wiggle**2 * jnp.exp(-jnp.abs(gap) / brief)
        )

    return cv.GaussianProcess(kernel, noise_sd=noise, mean=340)


def learn(first: int = 1958, last: int = 1997) -> tuple[float, float, float]:
    """The log evidence before and after learning, and the error of a four-year forecast."""
    monthly = co2.load_pandas().data["co2"].resample("MS").mean()  # five months are NaN
    t, ppm = (monthly.index.year + (monthly.index.month - 0.5) / 12).to_numpy(), monthly.to_numpy()
    past, future = (t > first) & (t < last + 1), t > last + 1

    with jax.enable_x64(True):
        x, y = jnp.asarray(t[past]), jnp.asarray(ppm[past])
        loss = jax.jit(jax.value_and_grad(lambda p: -process(p).given(x, y).log_evidence))
        start = np.log(list(START.values()))
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40})
        forecast = process(jnp.asarray(best.x)).given(x, y).predict(jnp.asarray(t[future]))
        error = np.sqrt(np.mean((forecast.mean - ppm[future]) ** 2))
        return float(-loss(start)[0]), -best.fun, float(error)


if __name__ == "__main__":
    print("Log evidence rose from {:.0f} to {:.0f}. Forecast error: {:.2f} ppm.".format(*learn()))
