"""covary's defaults beside its peers on a set of real tables."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.neighbors import LocalOutlierFactor

import covary as cv
from benchmarks.harness import Row, duration, seconds
from benchmarks.real import imputers, scoring


def geometric(values):
    return np.exp(np.nanmean(np.log(values)))


def coverage(full, holes, bounds):
    """The share of hidden cells inside their intervals, over the columns of many values."""
    held = []
    for name in scoring.split(full)[0]:
        if full[name].nunique() > 20 and holes[name].hasnans:
            slack = 1e-5 * full[name].std()  # an exact relation gives an interval of no width
            inside = full[name].between(
                bounds[f"{name}_low"] - slack, bounds[f"{name}_high"] + slack
            )
            held.append(inside[holes[name].isna()].mean())
    return np.mean(held or np.nan)


def detection(full):
    """How well wrong cells are found, by covary and by the local outlier factor."""
    spoiled, wrong = scoring.spoil(full)
    scored, matrix = cv.outliers(spoiled), pd.get_dummies(spoiled, dtype=float)
    peer = LocalOutlierFactor().fit((matrix - matrix.mean()) / matrix.std())
    return {
        "precision": average_precision_score(wrong, -scored.p_value.astype(float)),
        "lof": average_precision_score(wrong, -peer.negative_outlier_factor_),
        "false_flags": scored.outlier[~wrong].mean(),
        "found": scored.outlier[wrong].mean(),
    }


def measure(full, holes):
    model = cv.fit(holes)
    filled, draws = model.impute(holes), model.impute(holes, draws=10, rng=0)
    return {
        **scoring.errors(full, holes, filled),
        "crps": scoring.crps(full, holes, draws),
        "illegal": scoring.illegal(full, holes, filled) + scoring.illegal(full, holes, draws[0]),
        "coverage": coverage(full, holes, model.impute(holes, level=0.95)),
        **detection(full),
        "seconds": seconds(lambda: cv.fit(holes).impute(holes), 0),
        "draw_seconds": seconds(lambda: cv.fit(holes).impute(holes, draws=5, rng=0), 0),
    }


def against(ours, tables, results):
    """Ratios for each table: covary's error and share of wrong levels over the peer's."""
    pairs = zip(tables, results, strict=True)
    theirs = pd.DataFrame(scoring.errors(*table, filled[0]) for table, (filled, _) in pairs)
    return ours.error / theirs.error, (ours.miss + 0.01) / (theirs.miss + 0.01)


def speed(label, mine, results, target):
    theirs = np.array([took for _, took in results])
    ratio = geometric(theirs / mine)
    figure = f"{ratio:.1f}x ({duration(geometric(mine))}; {duration(geometric(theirs))})"
    return Row(label, figure, f"{target}x" if target else "", ratio >= target)


def compare(name, error, times, with_mice=True):
    """Rows for one set of tables, given the targets for the error and for the speed."""
    warnings.simplefilter("ignore")  # IterativeImputer seldom converges in its ten rounds
    tables = [scoring.load(spec) for spec in scoring.TABLES[name]]
    ours, label = pd.DataFrame(measure(*table) for table in tables), f"{len(tables)} {name} tables"
    mean, worst = ours.mean(), ours.coverage.min()
    yield Row(f"{label}: illegal values", f"{ours.illegal.sum()}", "0", not ours.illegal.any())
    held = 0.935 <= mean.coverage <= 0.97 and worst >= 0.88
    figure = f"{mean.coverage:.1%}; the worst table {worst:.1%}"
    yield Row(f"{label}: 95% intervals hold", figure, "93.5% to 97%; 88%", held)
    figure = f"{mean.precision:.3f}; LOF {mean.lof:.3f}"
    yield Row(f"{label}: average precision of outliers", figure, "0.65", mean.precision >= 0.65)
    figure, met = f"{mean.false_flags:.2%}; {mean.found:.1%}", mean.false_flags <= 0.01
    yield Row(
        f"{label}: good and wrong rows flagged", figure, "1%; 45%", met and mean.found >= 0.45
    )

    peers = {"missForest": imputers.in_r, "IterativeImputer": imputers.in_scikit_learn}
    for peer, run in {**peers, "KNNImputer": imputers.in_scikit_learn}.items():
        if (results := run(peer, tables)) is None:
            yield Row(f"{label}: {peer}", f"not measured: needs Rscript and {peer}", "", False)
            continue
        errors, misses = against(ours, tables, results)
        figure = f"{geometric(errors):.3f}; worst {errors.max():.2f}; lower on {sum(errors < 1)}; "
        target = error if peer == "missForest" else 1
        figure, met = f"{figure}levels {geometric(misses):.3f}", geometric(errors) <= target
        yield Row(f"{label}: error over {peer}'s", figure, f"{target}", met)
        yield speed(f"{label}: speed over {peer}", ours.seconds, results, times * (target < 1))
    if with_mice and (results := imputers.in_r("mice", tables)) is not None:
        pairs = zip(tables, results, strict=True)
        ratio = geometric(ours.crps / [scoring.crps(*table, draws) for table, (draws, _) in pairs])
        yield Row(f"{label}: CRPS of draws over mice's", f"{ratio:.3f}", "0.93", ratio <= 0.93)
        yield speed(f"{label}: five draws, speed over mice", ours.draw_seconds, results, 20)
