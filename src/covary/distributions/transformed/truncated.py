"""A ``Transformed`` given ranges. Its maps are monotone, so those are ranges before them too."""

from typing import Any, NoReturn

import numpy as np

from covary.algebra.backend import Array
from covary.distributions.transformed import marginals
from covary.distributions.transformed.distribution import Transformed
from covary.errors import CovaryError


class TransformedTruncated(Transformed):
    """A truncated Gaussian, pushed through elementwise maps. Like that, it works on NumPy."""

    _gaussian: Any  # a Truncated

    def impute(self, y: Any) -> NoReturn:
        raise CovaryError(
            "After a range, a Transformed cannot fill rows. Pass a row's cells to given instead."
        )

    def _moments(self) -> tuple[Array, Array]:
        # Each node is a search for a quantile, which for several ranges is slow and rough.
        step, reach = (0.4, 16) if len(self._gaussian._bounded) < 2 else (1, 12)
        return marginals.moments(self._chain, self._before("mean or sd"), step, reach)

    def _before(self, task: str) -> marginals.AtScores:
        from scipy.special import ndtr

        whole = self._whole()._as_vector()

        def at(z: np.ndarray) -> np.ndarray:
            found = np.empty((*z.shape, *whole.batch_shape, len(self._names)))
            for sign, side in (1, z <= 0), (-1, z > 0):  # a level near one would lose its digits
                if side.any():
                    found[side] = sign * (whole * sign).quantile(ndtr(sign * z[side]))
            return found

        return at

    def _with_evidence(self, posterior: Any, log_evidence: Array) -> Any:
        return posterior._with(log_evidence=log_evidence)
