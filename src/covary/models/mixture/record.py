"""A ``MixtureFit`` as a JSON object, as docs/model-file.md describes it."""

from typing import Any

import numpy as np

from covary.data.schema import Schema
from covary.models.margins import Margins
from covary.models.mixture.combinations import Combinations, Nesting
from covary.models.mixture.ensemble import Ensemble
from covary.models.mixture.fitted import MixtureFit
from covary.models.mixture.margins import Encoding, ShiftedLog
from covary.models.mixture.piles import TwoParts
from covary.models.records import read_list, read_numbers, require
from covary.models.support import Support

_MOST = 1e100
_MARGINS = ShiftedLog._fields[1:]  # which columns are logged is in the model's own record


def to_record(fit: MixtureFit) -> dict[str, Any]:
    ensemble, encoding = fit.ensemble, fit.ensemble.encoding
    return {
        "n": fit.n,
        "counts": fit.counts.tolist(),
        "related": fit.related.tolist(),
        "pairs": ensemble.combinations.unlikely.ravel().tolist(),
        "nestings": [[i, j, *parents.tolist()] for i, j, parents in ensemble.combinations.nestings],
        "fences": fit.fences.ravel().tolist(),
        **{field: getattr(encoding.margins, field).tolist() for field in _MARGINS},
        "piled": encoding.piled.ravel().tolist(),
        "gaps": encoding.gaps.ravel().tolist(),
        "scores": [encoding.scores[i].ravel().tolist() for i in sorted(encoding.scores)],
        "weights": ensemble.weights.tolist(),
        "sizes": np.diff(ensemble.starts).tolist(),
        "log_weights": ensemble.log_weights.tolist(),
        "means": ensemble.means.ravel().tolist(),
        "factors": ensemble.factors[:, *np.tril_indices(len(encoding.source))].ravel().tolist(),
        "level_shares": [
            ensemble.level_shares[i].ravel().tolist() for i in encoding.support.levels
        ],
        "piles": [np.ravel(parts).tolist() for parts in ensemble.piles.values()],
    }


def from_record(record: Any, schema: Schema, support: Support, margins: Margins) -> MixtureFit:
    require(isinstance(record, dict), "'mixture' must be null or an object")
    encoding, size = _encoding(record, schema, support, margins), len(schema.names)
    members = len(read_list(record, "weights"))
    weights = read_numbers(record, "weights", (members,), 1 / _MOST, 1)
    paired = 0 < members <= 128 and not members % 2 and abs(weights.sum() - 1) < 1e-9
    require(paired, "'weights' must come in pairs and add up to 1")
    starts = np.r_[0, np.cumsum(read_numbers(record, "sizes", (members,), 1, 1e6).astype(int))]
    count, variables = int(starts[-1]), len(encoding.source)
    triangles = _matrix(record, "factors", count, variables * (variables + 1) // 2)
    factors = np.zeros((count, variables, variables))
    factors[:, *np.tril_indices(variables)] = triangles
    require(bool((factors.diagonal(0, 1, 2) > 1 / _MOST).all()), "'factors' must be regular")
    level_shares = {
        i: _matrix({"level_shares": shares}, "level_shares", count, len(levels), 1 / _MOST)
        for (i, levels), shares in _paired(support.levels.items(), record, "level_shares")
    }
    piled = np.flatnonzero(encoding.piled.any(axis=0)).tolist()
    piles = {
        i: _parts({"piles": values}, 1 + int(encoding.piled[:, i].sum()), count)
        for i, values in _paired(piled, record, "piles")
    }
    log_weights = read_numbers(record, "log_weights", (count,), -_MOST, 0)
    means = _matrix(record, "means", count, variables)
    combinations = _combinations(record, support)
    n = read_numbers(record, "n", (), 0)
    components = starts, log_weights, means, factors
    return MixtureFit(
        Ensemble(encoding, weights, *components, level_shares, piles, combinations),
        margins,
        int(n) if n.is_integer() else n,
        read_numbers(record, "counts", (size,), 0),
        read_numbers(record, "fences", (2 * size,)).reshape(2, size),
        read_numbers(record, "related", (size,), 0, 1) > 0,
    )


def _encoding(record: Any, schema: Schema, support: Support, margins: Margins) -> Encoding:
    size = len(schema.names)
    fields = (read_numbers(record, field, (size,)) for field in _MARGINS)
    own = ShiftedLog(np.isin(range(size), list(margins.of)), *fields)
    positive = (
        own.scale,
        own.sd,
        own.outer,
        abs(own.bend),
        1 + own.bend * own.first,
        1 + own.bend * own.last,
    )
    require(bool((np.array(positive) > 0).all()), "a margin is not increasing")
    categories = [i for i, column in enumerate(schema.columns) if column.is_category]
    scores = {}
    for i, values in _paired(categories, record, "scores"):
        levels = len(support.levels[i])
        scores[i] = _matrix({"scores": values}, "scores", levels, max(len(values) // levels, 1))
    piled = _matrix(record, "piled", 2, size, 0) > 0
    has_limit = np.isfinite([support.low, support.high])
    has_limit[:, list(support.levels)] = False
    require(bool(has_limit[piled].all()), "'piled' must mark limits of numbers")
    return Encoding(support, own, scores, piled, _matrix(record, "gaps", 2, size, 0))


def _parts(record: Any, parts: int, components: int) -> TwoParts:
    result = TwoParts(*np.split(_matrix(record, "piles", 3 * parts, components), 3))
    is_regular = (result.variance >= 0).all() and (result.variance[0] > 0).all()
    require(bool(is_regular), "'piles' must have positive variances")
    return result


def _combinations(record: Any, support: Support) -> Combinations:
    levels = support.levels
    pairs = _matrix(record, "pairs", len(read_list(record, "pairs")) // 5, 5)
    require(bool(np.isin(pairs[:, [0, 2]], list(levels)).all()), "'pairs' names no column")
    nestings = []
    for entry in read_list({"nestings": []} | record, "nestings"):
        size = len(read_list(own := {"nestings": entry}, "nestings"))
        columns, parents = np.split(
            read_numbers(own, "nestings", (size,), -1, 1e6).astype(int), [2]
        )
        sizes = [len(levels.get(i, ())) for i in columns]
        fits = size > 2 and len(parents) == sizes[0] and 0 <= parents.max() < sizes[1]
        require(fits, "'nestings' does not match the levels")
        nestings.append(Nesting(int(columns[0]), int(columns[1]), parents))
    return Combinations(levels, tuple(nestings), pairs)


def _paired(keys: Any, record: Any, key: str) -> Any:
    require(len(read_list(record, key)) == len(keys), f"{key!r} must have {len(keys)} entries")
    return zip(keys, record[key], strict=True)


def _matrix(record: Any, key: str, rows: int, columns: int, low: float = -_MOST) -> np.ndarray:
    return read_numbers(record, key, (rows * columns,), low, _MOST).reshape(rows, columns)  # type: ignore[no-any-return]
