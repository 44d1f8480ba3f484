"""A model's columns, as a table of text."""

from collections.abc import Hashable, Mapping

import numpy as np

from covary.distributions.summary import rounded
from covary.models.answers.prediction import Prediction

_MOST_LEVELS = 3


def cells(prior: Prediction, kinds: Mapping[Hashable, str], counts: np.ndarray) -> list[list[str]]:
    """A header, and each column's kind, count, and mean and sd or commonest levels."""
    moments = dict(zip(prior.names, zip(prior.mean, prior.sd, strict=True), strict=True))
    rows = [["column", "kind", "seen", "mean", "sd", "commonest levels"]]
    for (name, kind), count in zip(kinds.items(), counts.tolist(), strict=True):
        if name in moments:
            described = [*rounded(moments[name], moments[name][1]), ""]
        else:
            ranked = sorted(prior[name].probabilities.items(), key=lambda pair: -pair[1])
            shown = [f"{level} {share:.0%}" for level, share in ranked[:_MOST_LEVELS]]
            described = ["", "", ", ".join(shown + ["..."] * (len(ranked) > _MOST_LEVELS))]
        rows.append([str(name), kind, f"{count:,.10g}", *described])
    return rows if prior.categories else [row[:-1] for row in rows]
