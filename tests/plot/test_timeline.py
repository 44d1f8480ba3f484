"""The figure of a filled series draws the model's own answers."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import covary as cv


def test_lines_are_the_fills_and_the_forecast():
    model = cv.fit(table := pd.read_csv("examples/co2.csv"))
    ax = cv.plot.filled(model, table[::-1], steps=5, ax=[Figure().subplots()]).item()
    read, filled, ahead = (np.asarray(line.get_ydata()) for line in ax.lines)
    holes = table.co2.isna()
    assert_allclose(read, table.co2)
    assert_allclose(filled[holes], model.impute(table).co2[holes])
    assert_allclose(ahead[1:], model.forecast(table, 5).co2)
