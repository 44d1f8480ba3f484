"""How long EM runs on mixtures, and how it is sped up where holes make it slow."""

from covary.data.rows import Block
from covary.distributions.components import Components, Expected
from covary.models.estimation.em import LastPass

LEAST_PASSES, MOST_PASSES = 5, 20
_FORGOTTEN = 0.002  # the share of its start that a column may keep
_MOMENTUM = 0.7  # Covariances get none, since it would blur a sparse column.


class Steering:
    """EM stops early, which keeps the mixtures diverse, unless a column still rests on its start.

    At each pass, a component keeps of its start the share of its cells that are missing. That is
    slow where holes gather, as when a tail is missing, so the means then get Nesterov's momentum.
    """

    def __init__(self, latent: Block) -> None:
        self._holes = latent.unbounded  # a bound tells much of its cell
        self._previous: Components | None = None

    def __call__(self, last: LastPass[Components, Expected]) -> Components | None:
        previous, new = self._previous, last.updated
        self._previous = new
        if previous is None or last.passes < LEAST_PASSES:
            return new
        shares = last.statistics.responsibilities
        missing, rows = shares.T @ self._holes, shares.sum(axis=0)[:, None]
        kept = (missing * (missing / (rows + 1)) ** last.passes).sum(axis=0) / rows.sum()
        if kept.max() < _FORGOTTEN:
            return None
        means = new.means + _MOMENTUM * (new.means - previous.means)
        return Components(new.log_weights, means, new.covs, new.starts, new.compiled)
