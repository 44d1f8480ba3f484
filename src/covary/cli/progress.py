"""A progress bar on a terminal, for work that turns out to be long."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import Timer
from typing import Any

from covary.cli.escaping import harmless
from covary.data.files.progress import LOGGER

PATIENCE = 1.0  # seconds


class _Bar(logging.Handler):
    """It appears by a timer, since one step of a fit may report nothing for seconds."""

    def __init__(self) -> None:
        super().__init__()
        self._started = time.monotonic()
        self._latest: Any = None  # report, unless the bar is hidden
        self._timer: Timer | None = None
        self._display: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        self._latest = record
        if (wait := self._started + PATIENCE - time.monotonic()) <= 0:
            self._draw()
        elif self._timer is None:
            self._timer = Timer(wait, self._draw)
            self._timer.daemon = True
            self._timer.start()

    def hide(self) -> None:
        with self.lock or nullcontext():
            if self._display is not None:
                self._display.stop()
            self._latest = self._display = None

    def _draw(self) -> None:
        with self.lock or nullcontext():
            if (record := self._latest) is None:
                return
            self._display = _start() if self._display is None else self._display
            task = self._display.tasks[0]
            task.description, task.completed = harmless(record.getMessage()), record.done or 0
            task.total = None if record.done is None else 1


_BAR = _Bar()


def enable() -> None:
    if sys.stderr.isatty():
        LOGGER.handlers, LOGGER.propagate = [_BAR], False
        LOGGER.setLevel(logging.DEBUG)


def hide() -> None:
    """Erase the bar, so that something can be printed. The next report brings it back."""
    _BAR.hide()


@contextmanager
def unless_on_screen(printing: bool) -> Iterator[None]:
    """No bar meanwhile, if rows are being printed to the terminal."""
    if printing and sys.stdout.isatty():
        hide()
        LOGGER.disabled = True
    try:
        yield
    finally:
        LOGGER.disabled = False


def _start() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    display = Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    display.add_task("")
    display.start()
    return display
