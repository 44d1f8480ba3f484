"""The ``covary`` command: arguments and printing only."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from covary import CovaryError, __version__
from covary.cli import progress
from covary.cli.options import spread
from covary.cli.printing import note, say

COMMANDS = ("given", "impute", "outliers", "check", "prob", "fit", "plot", "explore", "track")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 1 after a refusal, and 2 after a mistake of usage."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Searching the objects that imports make for garbage would be a tenth of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed, as by a job's scheduler
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("covary").handlers = [_Notes()]
    logging.getLogger("covary").setLevel(logging.INFO)
    progress.enable()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts go
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        warnings.simplefilter("default", UserWarning)
        try:
            try:
                _application(arguments)(arguments, prog_name="covary")
            finally:
                progress.hide()
                sys.stdout.flush()
        except BrokenPipeError:
            _leave()
        except CovaryError as error:
            _leave(str(error))
        except OSError as error:
            place = "" if error.filename is None else f"{error.filename}: "
            _leave(f"{place}{error.strerror or error}.")
        except MemoryError:
            _leave("There is not enough memory. Choose fewer columns with --columns.")


def _leave(refusal: str = "") -> None:
    """Exit with status 1, dropping what standard output can no longer take."""
    for line in f"Error: {refusal}".split("\n") if refusal else ():
        say(line, stream=sys.stderr)
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(1)


def _application(arguments: Sequence[str]) -> typer.Typer:
    application = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    application.callback()(_covary)
    # A command waits for no other command's imports.
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        application.command(name)(spread(getattr(import_module(f"covary.cli.{name}"), name)))
    return application


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"covary {__version__}")
        raise typer.Exit


def _covary(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Say what you know about quantities that vary together, and get the rest.

    \b
    Examples:
      covary given examples/penguins.csv flipper_length_mm=210
      covary impute examples/penguins.csv -o filled.csv
      covary outliers examples/penguins.csv --by species --ignore year
    """


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())
