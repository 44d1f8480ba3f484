"""Anderson's acceleration of a slow fixed-point iteration."""

from collections import deque

import numpy as np

from covary.algebra import arrays, linalg, tolerances


class Anderson:
    """Proposes the mix of recent steps whose own step would be shortest, were the map linear.

    ``progress`` is a first guess at the least share of the remaining distance that a step covers.
    """

    def __init__(self, progress: float) -> None:
        self._progress, self._trust = progress, 1.0
        self._history: deque[tuple[np.ndarray, np.ndarray]] = deque()

    def propose(self, point: np.ndarray, image: np.ndarray) -> tuple[np.ndarray | None, float]:
        """A better point than ``image``, if there is a history yet, and the error of ``point``."""
        step = image - point
        self._history.append((image, step))
        if len(self._history) > max(min(2**22 // max(len(point), 1), 24), 3):
            self._history.popleft()
        if len(self._history) == 1:
            return None, float(abs(step).max(initial=0) / self._progress)
        images, steps = map(np.array, zip(*self._history, strict=True))
        moves, turns = images[1:] - images[:-1], steps[1:] - steps[:-1]
        lengths = arrays.norms(turns) + np.finfo(float).tiny
        turns /= lengths[:, None]
        # The turns may be dependent, so their least squares has a ridge the size of round-off.
        ridge = tolerances.cancellation(arrays.DOUBLE) * np.eye(len(turns))
        mix = linalg.lapack("posv")(turns @ turns.T + ridge, turns @ step)[1] / lengths
        jump = -mix @ moves
        travelled = np.linalg.norm(moves[-1] - turns[-1] * lengths[-1])
        progress = min(self._progress, lengths[-1] / travelled) if travelled else self._progress
        self._progress = max(progress, self._progress / 2, 1e-7)
        error = max(abs(step).max(initial=0) / self._progress, abs(step + jump).max())
        if (step + jump) @ step < 0:  # that fixed point is a saddle, which the steps lead away from
            jump = -jump
        trust, self._trust = self._trust, min(2 * self._trust, 1)
        return image + trust * jump, float(error)

    def back_off(self) -> None:
        """The last proposal was worse than the plain step."""
        self._trust /= 4
        while len(self._history) > 2:
            self._history.popleft()
