"""Runs of nines, such as -999, that stand for a missing cell and would be fitted as numbers."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from covary.data.refusals import Places, passing
from covary.errors import CovaryError, option

_NINES = re.compile(r"-?99+(\.9+)?|-9(\.9+)?")
_FAR = 2  # times the range of the other values


@dataclass
class Codes:
    """Is shown the batches of one column. Nines at either end are counted apart from the rest."""

    lowest: float = np.inf
    highest: float = -np.inf
    found: dict[float, list[int]] = field(default_factory=dict)  # the lines of the first two

    def watch(self, values: np.ndarray, lines: np.ndarray) -> None:
        while True:
            ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
            if (code := next((e for e in ends if _NINES.fullmatch(_spelled(e))), None)) is None:
                break
            self.found.setdefault(code, []).extend(lines[values == code][:2].tolist())
            values = np.where(values == code, np.nan, values)
        self.lowest, self.highest = min(self.lowest, ends[0]), max(self.highest, ends[1])

    def refuse(self, name: Hashable, place: Places) -> None:
        """Far is also below zero by 99 or more, in a column that is otherwise never negative."""
        for code, lines in self.found.items():
            gap, span = max(self.lowest - code, code - self.highest), self.highest - self.lowest
            if (
                len(lines) > 1
                and span > 0
                and (gap > _FAR * span or code <= -99 < 0 <= self.lowest)
            ):
                raise CovaryError(
                    f"{place(lines[0])}: column {name!r} has {_spelled(code)} more than once, and "
                    f"otherwise runs from {self.lowest:g} to {self.highest:g}. If that marks a "
                    f"hole, {passing('missing', _spelled(code), 'make it missing')}; if it is a "
                    f"measurement, pass {option('kinds', {name: 'number'})}."
                )


def _spelled(value: float) -> str:
    """To seven digits, so that a code is known in single precision too."""
    return f"{value:.0f}" if value.is_integer() else f"{value:.7g}"
