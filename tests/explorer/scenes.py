"""Plays events, and reads the scenes that they give."""

import ast
import json
import re

import numpy as np

from covary.explorer.events import Event
from covary.explorer.state import as_json, start, step

AWKWARD = ["<b>x</b>", "$a_1$", 'it\'s "a\\b"\n', "class", "µ", "facts"]
ALL_ON = [("slice", True), ("probe", True), ("axes", True)]


def play(*events, state=None):
    state = state or start()
    for event in [("show",), *events]:
        state, scene = step(state, Event(*event))
    return json.loads(as_json(scene))


def numbers(scene, title):
    (table,) = (each for each in scene["numbers"] if each["title"].startswith(title))
    return {name: cells[0] if len(cells) == 1 else cells for name, *cells in table["rows"]}


def values(scene):
    return {f["id"]: f["value"] for group in scene["controls"] for f in group["fields"]}


def handle(scene, id):
    return next(each["at"] for each in scene["chart"]["handles"] if each["id"] == id)


def floats_in(result):
    if isinstance(result, tuple):
        return [number for each in result for number in floats_in(each)]
    if hasattr(result, "estimate"):
        return floats_in((result.estimate, result.sd, result.low, result.high))
    return np.ravel(getattr(result, "probabilities", result)).astype(float).tolist()


def assert_reproduced(scene, **names):
    computed = []
    for node in ast.parse("\n".join(scene["code"])).body:
        if isinstance(node, ast.Expr):
            computed += floats_in(eval(ast.unparse(node), names))
        else:
            exec(ast.unparse(node), names)
    cells = (cell for table in scene["numbers"] for row in table["rows"] for cell in row[1:])
    shown = [found for cell in cells if (found := re.fullmatch(r"(-?\d+\.?(\d*))(%?)", cell))]
    assert shown
    for found in shown:
        errors = np.multiply(computed, 100 if found[3] else 1) - float(found[1])
        assert abs(errors).min() <= 0.5001 * 10.0 ** -len(found[2]), found[0]
