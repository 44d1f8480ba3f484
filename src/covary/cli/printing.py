"""Results on standard output, and notes on standard error."""

import json
import math
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from covary.cli import progress
from covary.cli.escaping import harmless

BOLD, DIM = 1, 2
_records: list[list[str]] = []


def say(text: str = "", style: int | None = None, stream: TextIO | None = None) -> None:
    """Print one line, in a style if it goes to a terminal."""
    stream = stream or sys.stdout
    progress.hide()
    styled = style and stream.isatty() and not os.environ.get("NO_COLOR")
    print(f"\x1b[{style}m{harmless(text)}\x1b[0m" if styled else harmless(text), file=stream)


def note(text: str) -> None:
    """Tell the user something that is not the result."""
    for record in _records:
        record.append(text)
    sys.stdout.flush()  # so that the two streams keep their order in one file
    say(text, DIM, sys.stderr)


@contextmanager
def recorded_notes() -> Iterator[list[str]]:
    """A list that gathers the notes meanwhile."""
    _records.append([])
    try:
        yield _records[-1]
    finally:
        _records.pop()


def flag(name: str, value: object = None) -> str:
    """A library option as it is typed here: ``log=["a", "b"]`` is ``--log a,b``."""
    name = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{name}" if value is False else f"--{name}"
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"--{name} {shlex.quote(text)}"


def count(number: float, noun: str) -> str:
    return f"{round(number, 1):,.15g} {noun}{'s' * (number != 1)}"


def show(rows: Sequence[Sequence[str]], title: str | None = None) -> None:
    """Print a table, whose first row is its header."""
    from covary.distributions.summary import text_table

    header, *lines = text_table([[harmless(cell) for cell in row] for row in rows]).split("\n")
    if title:
        say(title)
    say(header, BOLD)
    for line in lines:
        say(line)


def show_json(records: Iterable[Mapping[str, Any]]) -> None:
    """Print a list of records, one to a line. What is not a finite number is null."""
    opening = "["
    for record in records:
        if opening == "[":
            progress.hide()
        sys.stdout.write(f"{opening}\n  {json.dumps(_plain(record))}")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)
