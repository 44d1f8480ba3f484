"""The commands, as Typer sees them."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from covary import __version__
from covary.cli.options import spread
from covary.cli.printing import say

COMMANDS = (
    "given",
    "impute",
    "forecast",
    "outliers",
    "check",
    "prob",
    "fit",
    "regress",
    "plot",
    "explore",
    "track",
)


def run(arguments: Sequence[str]) -> None:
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
    application(arguments, prog_name="covary")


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
