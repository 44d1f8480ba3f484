"""``covary explore``."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Argument, Option

from covary.cli.impute import impute
from covary.cli.options import By, Fitting, ReadingOptions, Saved
from covary.cli.printing import note, recorded_notes, say
from covary.cli.study import open_study
from covary.data.files.origin import Origin
from covary.errors import CovaryError
from covary.explorer.code import call, literal
from covary.explorer.dataset import MOST_BYTES, Dataset, Upload, Uploads
from covary.models.groups import Group

_KEPT_SUFFIXES = (".tsv", ".parquet", ".arrow", ".feather", ".jsonl", ".xlsx")  # in a download


def explore(
    fitting: Fitting,
    reading: ReadingOptions,
    source: Annotated[
        str | None,
        Argument(metavar="[TABLE|MODEL]", help="A table or a saved model, for the last view."),
    ] = None,
    saved: Saved = None,
    by: By = None,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="Listen here; 0 takes any free port.")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Open the interactive explorer in a browser.

    Its views are the shape of a Gaussian, sensor fusion, a joint table and your data. It works
    offline, on this computer only, and needs the token in its address. Ctrl-C stops it.

    \b
    Examples:
      covary explore
      covary explore examples/penguins.csv --ignore year
      covary explore examples/penguins.csv --model model.json
    """
    from covary.explorer import server
    from covary.explorer.state import start
    from covary.explorer.views.data import DataView

    def ready(address: str) -> None:
        say(address)
        note("The explorer is at that address. Ctrl-C stops it.")
        if not no_browser:
            _open_browser(address, Path(folder))

    opener, views = _Opener(fitting, reading, by), {}
    with server.bind(port) as listener, TemporaryDirectory(prefix="covary-") as folder:
        if files := [Origin(path) for path in (source, saved) if path is not None]:
            views["data"] = DataView.of(opener.open(*files))
            opener = _Opener(Fitting(), ReadingOptions())  # the options were about that file
        state = start(Uploads(Path(folder), opener.open), **views)
        state.scene()  # what the first scene imports is loaded before the page asks
        with suppress(KeyboardInterrupt):
            server.serve(state, listener, ready)


def _open_browser(address: str, private: Path) -> None:
    """Open the address through a file, since other accounts can read a browser's arguments."""
    import webbrowser
    from threading import Thread

    page = private / "explorer.html"
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">')
    # Some browsers do not return until they are closed.
    Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()


@dataclass(frozen=True)
class _Opener:
    """Opens and fills files as the other commands do, with these options."""

    fitting: Fitting
    reading: ReadingOptions
    by: str | None = None

    def open(self, source: Origin, model: Origin | None = None) -> Dataset:
        saved = None if model is None else os.fspath(model.path)
        with (
            recorded_notes() as notes,
            open_study(source, self.fitting, self.reading, self.by, saved) as study,
        ):
            title = " with ".join(Path(each.name).name for each in (source, model) if each)
            setup = partial(self._setup, model or source)
            dataset = Dataset(title, study.labelled, setup, study.by, notes)
            if study.stream is None:
                return replace(dataset, with_table=partial(self.open, model=source))
            return replace(dataset, fill=partial(self._fill, source, saved))

    def _fill(self, table: Origin, saved: str | None) -> tuple[str, bytes]:
        if not table.path.is_file() or table.path.stat().st_size > MOST_BYTES:
            raise CovaryError(
                f"The page fills one file of up to {MOST_BYTES / 1e6:g} MB. For this table, run "
                "covary impute."
            )
        name = Path(table.name)
        suffix = name.suffix if name.suffix.lower() in _KEPT_SUFFIXES else ".csv"
        with TemporaryDirectory(prefix="covary-") as folder:
            output = Path(folder, f"{name.stem}-filled{suffix}")
            impute(str(table.path), self.fitting, self.reading, output, saved=saved, by=self.by)
            return output.name, output.read_bytes()

    def _setup(self, source: Origin, group: Group) -> list[str]:
        """The Python that makes this group's model."""
        uploaded = isinstance(source, Upload)
        path = source.name if uploaded else os.path.abspath(source.path)
        lines = ["# Run this in the folder that holds the file."] * uploaded
        label = {} if group.label is None else {"group": group.label}
        if source.holds_json:
            return [*lines, f"model = {call('cv.load', literal(path), **label)}"]
        stated = self._stated()
        if stated.keys() <= {"columns", "ignore", "log", "weights", "shrink", "robust", "family"}:
            options = _fit_keywords(stated, group)
            return [*lines, f"model = {call('cv.fit', literal(path), **options)}"]
        return [
            "import subprocess, sys, tempfile",
            *lines,
            "# Only the command has these options.",
            f"command = {literal(['covary', 'fit', os.path.join('.', path), *_arguments(stated)])}",
            "folder = tempfile.TemporaryDirectory()",
            'saved = folder.name + "/model.json"',
            'subprocess.check_output([sys.executable, "-m", *command, "-o", saved])',
            f"model = {call('cv.load', 'saved', **label)}",
            "folder.cleanup()",
        ]

    def _stated(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        usual = vars(Fitting()) | vars(ReadingOptions()) | {"by": None}
        options = vars(self.fitting) | vars(self.reading) | {"by": self.by}
        return {name: value for name, value in options.items() if value not in (usual[name], [])}


def _fit_keywords(stated: dict[str, Any], group: Group) -> dict[str, Any]:
    """Options of the command as those of ``fit``, spelled as the model has them."""
    options = {name: value for name, value in stated.items() if name != "ignore"}
    if stated.keys() & {"columns", "ignore"}:
        options["columns"] = list(group.model.names)
    for name in stated.keys() & {"log", "shrink", "family"}:
        options[name] = getattr(group.model, name)
    return options


def _arguments(stated: dict[str, Any]) -> list[str]:
    arguments = []
    for name, value in stated.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            arguments += [f"--{flag}={v}" for v in (value if isinstance(value, list) else [value])]
    return arguments
