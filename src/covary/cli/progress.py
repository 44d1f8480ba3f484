"""A progress bar on a terminal, for work that turns out to be long."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from covary.cli.escaping import harmless
from covary.data.files.progress import LOGGER

PATIENCE = 1.0  # seconds


class _Bar(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.started = time.monotonic()
        self.display: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() - self.started < PATIENCE:
            return
        if self.display is None:
            self.display = _start()
        done = getattr(record, "done", None)
        task = self.display.tasks[0]
        task.description, task.completed = harmless(record.getMessage()), done or 0
        task.total = None if done is None else 1


_BAR = _Bar()


def enable() -> None:
    if sys.stderr.isatty():
        LOGGER.handlers, LOGGER.propagate = [_BAR], False
        LOGGER.setLevel(logging.DEBUG)


def hide() -> None:
    """Erase the bar, so that something can be printed. The next report brings it back."""
    if _BAR.display is not None:
        _BAR.display.stop()
        _BAR.display = None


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
