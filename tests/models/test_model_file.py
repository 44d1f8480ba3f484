"""The model file reloads bit for bit, stays readable, and is refused with its cause if damaged."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.models import model_file
from covary.models.model import to_record

# Written by the first release. It is never regenerated: every later one must open it.
VERSION_1 = Path(__file__).parent / "fixtures" / "model-version-1.json"
RELEASED = VERSION_1.parent / "released"  # fitted to the penguins, with what `covary given` printed


@pytest.mark.parametrize(
    "kind", ["log", "singular", "shrunk", "weighted", "robust", "unnamed", "labels"]
)
def test_a_loaded_model_gives_the_same_bits(kind, penguins_csv, tmp_path):
    table = pd.read_csv(penguins_csv).iloc[:, 4:]
    table = {
        "singular": table.assign(twin=table.body_mass_g / 1000, one=1.0),
        "shrunk": table[:9],
        "unnamed": table.to_numpy(),
        "labels": pd.read_csv(penguins_csv)
        .iloc[:, [4, 0, 1, 2, 3, 7]]
        .assign(big=table.body_mass_g > 4000),
    }.get(kind, table)
    options = {
        "log": {"log": "body_mass_g"},
        "weighted": {"weights": np.linspace(0.1, 1, 344)},
        "robust": {"robust": True},
    }.get(kind, {})
    model = cv.fit(table, **options)
    model.save(tmp_path / "model.json")
    loaded = cv.load(tmp_path / "model.json")
    assert repr(loaded) == repr(model)
    assert (loaded.names, loaded.n, loaded.loglik) == (model.names, model.n, model.loglik)
    assert to_record(loaded) == to_record(model)
    for answer in (
        lambda m: m.gaussian.cov,
        lambda m: m.gaussian.sample(3, rng=0),
        lambda m: m.given({0: 40}).summary().high,
        lambda m: m.impute(table, 0.5),
        lambda m: m.impute(table, draws=1, rng=0)[0],
        lambda m: m.outliers(table)["p_value"],
    ):
        assert_array_equal(answer(loaded), answer(model))


def test_the_first_version_still_opens_and_answers():
    """It holds doses 1 to 5 and effects whose logs are 0.2, 0.5, 0.6, 0.8 and 1.1."""
    model = cv.load(VERSION_1)
    assert (model.names, model.log, model.n) == (("dose", "effect"), ("effect",), 5)
    summary = model.given(dose=6).summary()
    reach = 3.182446305284263 * np.sqrt(0.011 / 3 * (1 + 1 / 5 + 9 / 10))  # least squares, by hand
    assert_allclose(np.log([summary.low[0], summary.high[0]]), [1.27 - reach, 1.27 + reach])


def test_the_second_version_still_opens_and_answers():
    """Mixtures of every ninth penguin, with the answers that they gave when they were saved."""
    model = cv.load(VERSION_1.with_name("mixture-version-2.json"))
    assert list(model.kinds.values()) == ["category", "ordered", "whole", "whole"]
    prediction = model.given(flipper_length_mm=205)
    mass = prediction["body_mass_g"].summary()
    assert_allclose(np.ravel([mass.estimate, mass.low, mass.high]), [4313.06937, 3446, 5288])
    assert prediction["species"].probabilities["Gentoo"] == pytest.approx(0.35926322)
    assert prediction["year"].probabilities[2009] == pytest.approx(0.44897717)


@pytest.mark.parametrize("kind", ["plain", "log", "shrunk", "robust", "weighted", "groups"])
def test_released_models_give_their_answers(kind):
    expected = pd.DataFrame(json.loads((RELEASED / "answers.json").read_text())[kind])
    for group, rows in expected.groupby("group") if kind == "groups" else [(None, expected)]:
        model = cv.load(RELEASED / f"{kind}.json", group)
        found = pd.DataFrame(list(model.given(flipper_length_mm=205, bill_depth_mm=16).summary()))
        assert found.variable.tolist() == rows.variable.tolist()
        assert_allclose(found.iloc[:, 1:], rows[found.columns[1:]], rtol=1e-9)


def test_every_damaged_field_is_refused(tmp_path):
    record, path = json.loads(VERSION_1.read_text()), tmp_path / "model.json"
    for part in record, record["uncertainty"]:
        for key, sound in list(part.items()):
            for damage in "x", [[{}]], float("nan"), {"a": "b"}, ...:
                part[key] = damage
                if damage is ...:
                    del part[key]
                path.write_text(json.dumps(record))
                with pytest.raises(cv.CovaryError, match=r"damaged|not a covary model"):
                    cv.load(path)
            part[key] = sound


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:100], "not whole JSON"),
        (lambda text: "[" * 100_000, "not whole JSON"),
        (lambda text: "[1]", "not a covary model"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "newer.*Upgrade"),
        (lambda text: text.replace('"dose", ', ""), "'mean' has shape"),
        (lambda text: text + " " * 2**21, "limit"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(change, words, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "MOST_BYTES", 2**20)
    (tmp_path / "model.json").write_text(change(VERSION_1.read_text()))
    with pytest.raises(cv.CovaryError, match=words):
        cv.load(tmp_path / "model.json")


def test_tables_with_the_same_statistics_give_the_same_file():
    """So nothing in it is about any one row."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 3))
    x[20:, 2] = np.nan
    other = x.copy()
    other[:20] = 2 * x[:20].mean(axis=0) - x[:20]

    def numbers(table):
        record = to_record(cv.fit(table))
        return re.findall(r"-?\d[\d.e+-]*", json.dumps(record))

    np.testing.assert_allclose(*(np.array(numbers(t), float) for t in (x, other)), atol=1e-7)


def test_a_robust_constant_must_be_one_number(tmp_path):
    record = to_record(cv.fit(np.random.default_rng(0).random((30, 2)), robust=True))
    record["gaussian"]["robust"]["trim"] = [1, 2]
    model_file.write(record, tmp_path / "model.json")
    with pytest.raises(cv.CovaryError, match="damaged model file: 'trim'"):
        cv.load(tmp_path / "model.json")


def numbers_in(record):
    if isinstance(record, dict | list):
        values = record.values() if isinstance(record, dict) else record
        return [number for value in values for number in numbers_in(value)]
    return [record] if isinstance(record, float) else []


def test_a_mixtures_file_holds_no_cell_and_no_component_that_is_one_row():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(300, 3))
    x[0] = 400, 0.001, 900
    table = pd.DataFrame(x).assign(name=[f"person {i}" for i in range(300)])
    model = cv.fit(table)
    record = to_record(model)
    assert "person" not in json.dumps(record)
    assert not np.isclose(np.array(numbers_in(record))[:, None], x.ravel(), 1e-9, 0).any()
    ensemble = model.mixture.ensemble
    gaps = abs(ensemble.means[:, None] - ensemble.encoding.to_latent(x)).max(axis=2)
    assert gaps[:, 0].min() > 0.5
    assert gaps.min() > 1e-3


def test_a_damaged_mixture_is_refused(penguins_csv, tmp_path):
    table = pd.read_csv(penguins_csv).iloc[::6, :6]
    record, path = to_record(cv.fit(table)), tmp_path / "model.json"
    places = [(record["mixture"], key) for key in record["mixture"]]
    places += [(record, "columns"), (record, "mixture"), (record["columns"][0], "labels")]
    for owner, key in places:
        kept = owner[key]
        for scrap in None, "x", [1, 2, 3, 4, 5, 6, 7], [[]]:
            owner[key] = scrap
            model_file.write(record, path)
            with pytest.raises(cv.CovaryError, match="damaged model file"):
                cv.load(path)
        owner[key] = kept
