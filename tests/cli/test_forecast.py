"""The commands on tables in time order."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary as cv

CO2 = "examples/co2.csv"


def printed(run):
    assert run.status == 0, run.err
    return pd.read_csv(io.StringIO(run.out))


def test_commands_agree_with_python(covary, tmp_path):
    model = cv.fit(table := pd.read_csv(CO2))
    assert_allclose(printed(covary("impute", CO2)).co2, model.impute(table).co2)
    ahead = printed(covary("forecast", CO2, "--steps", 2, "--level", 0.8))
    assert ahead.date.tolist() == ["1968-01-06", "1968-01-13"]
    assert_allclose(ahead.iloc[:, 1:], model.forecast(table, 2, 0.8).iloc[:, 1:])
    covary("fit", CO2, "-o", saved := tmp_path / "model.json")
    again = covary("forecast", CO2, "--steps", 2, "--level", 0.8, "--model", saved, "--json").json
    assert again[1] == pytest.approx(ahead.iloc[1].to_dict())


@pytest.mark.parametrize("off", [("--time", "none"), ("--ignore", "date")])
def test_time_can_be_turned_off(covary, off):
    holes = pd.read_csv(CO2).co2.isna()
    assert printed(covary("impute", CO2, *off)).co2[holes].nunique() == 1
    assert "--time" in covary("forecast", CO2, "--steps", 1, *off).err


def test_a_panel_is_forecast_and_drawn(covary, tmp_path):
    walks = np.random.default_rng(0).normal(size=(4, 30)).cumsum(axis=1)
    table = {"Shop": np.repeat(["n", "s", "e", "=w"], 30), "Week": [*range(30)] * 4}
    pd.DataFrame({**table, "sold": walks.ravel()}).to_csv(path := tmp_path / "t.csv", index=False)
    options = path, "--time", "week", "--steps", 2
    ahead = printed(covary("forecast", *options, "--series", "shop", "--plot", tmp_path / "f.png"))
    assert ahead.Week.tolist() == [30, 31] * 4
    assert ahead.Shop.tolist()[::2] == ["n", "s", "e", "=w"]
    assert (tmp_path / "f.png").stat().st_size
    assert "--series" in covary("forecast", *options).err
    assert "--series Shop" in covary("impute", path, "--time", "week", "--by", "shop").err
    assert "would be lost" in covary("forecast", *options, "-o", path).err
