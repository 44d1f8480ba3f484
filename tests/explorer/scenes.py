"""Plays events, and reads the scenes that they give."""

import json
import re
from code import InteractiveConsole
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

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


def assert_printed(shown, output):
    """Each of these texts that is a number is in the output, to the digits that it has."""
    printed = np.array(re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", output), float)
    matches = [found for text in shown if (found := re.fullmatch(r"(-?\d+\.?(\d*))%?", text))]
    assert matches
    for found in matches:
        assert abs(printed - float(found[1])).min() <= 0.5001 * 10.0 ** -len(found[2]), found[0]


def run(code):
    """What the code prints when it is pasted at Python's prompt."""
    console = InteractiveConsole({})
    with redirect_stdout(StringIO()) as output, redirect_stderr(StringIO()) as errors:
        for line in code:
            console.push(line)
    assert "Error" not in errors.getvalue(), errors.getvalue()
    return output.getvalue()


def assert_reproduced(scene):
    cells = [cell for table in scene["numbers"] for row in table["rows"] for cell in row[1:]]
    assert_printed(cells, run(scene["code"]))
