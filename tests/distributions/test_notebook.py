from xml.etree import ElementTree

import pytest

import covary as cv

NAMES = ["<b>x</b>", "$a_1$ & corr"]
TABLE = dict(zip(NAMES, [[1, 2, 3, 4, 5], [2, 5, 6, 8, 11]], strict=True))


def cells(shown):
    root = ElementTree.fromstring(shown._repr_html_())
    assert "mathjax_ignore" in root.get("class")
    return [[cell.text or "" for cell in row] for row in root.iter("tr")]


def test_a_gaussian_shows_its_correlations_under_their_names():
    assert cells(cv.Gaussian([70, 170], sd=[12, 10], corr=-0.6, names=NAMES)) == [
        ["variable", "mean", "sd", *NAMES],
        [NAMES[0], "70.0", "12.0", "1.00", "-0.60"],
        [NAMES[1], "170.0", "10.0", "-0.60", "1.00"],
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda: cv.fit(TABLE),
        lambda: cv.fit(TABLE).given(),
        lambda: cv.Gaussian.flat(NAMES).summary(),
        lambda: cv.Gaussian.flat(NAMES).observe({NAMES[0]: 1}, sd=1),
    ],
)
def test_names_stay_text(make):
    assert [row[0] for row in cells(make())[1:]] == NAMES
