import json

import pytest

import covary as cv


def test_the_widget_answers_every_event():
    pytest.importorskip("anywidget")
    widget, scenes = cv.explore(), []
    widget.observe(lambda change: scenes.append(json.loads(change["new"])), "scene")
    for _ in range(2):
        widget._handle_custom_msg('{"id": "slice", "value": true}', [])
    assert [scene["numbers"][1]["title"] for scene in scenes] == ["weight given height = 180"] * 2


@pytest.mark.parametrize(
    ("subject", "message"),
    [({"a": [1, 2, 4]}, "from 2 to 200 columns"), (cv.Gaussian([0, 0, 0], sd=1), "2 variables")],
)
def test_what_cannot_be_explored_is_refused(subject, message):
    pytest.importorskip("anywidget")
    with pytest.raises(cv.CovaryError, match=message):
        cv.explore(subject)
