"""``covary explore``."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from covary.cli.inputs import Study, open_study
from covary.cli.options import Fitting, ReadingOptions
from covary.cli.printing import note, say
from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.explorer.views.data import DataView


def explore(
    fitting: Fitting,
    reading: ReadingOptions,
    source: Annotated[
        str | None,
        Argument(metavar="[TABLE|MODEL]", help="A table or a saved model, for the last view."),
    ] = None,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="Listen here; 0 takes any free port.")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Open the interactive explorer in a browser.

    Its views are the shape of a Gaussian, sensor fusion, a joint table and your data. It works
    offline, and only this computer can reach it. Ctrl-C stops it.

    \b
    Examples:
      covary explore
      covary explore examples/penguins.csv --ignore year
    """
    import webbrowser
    from threading import Thread

    from covary.explorer import server
    from covary.explorer.state import start

    def ready(address: str) -> None:
        say(address)
        note("The explorer is at that address. Ctrl-C stops it.")
        if not no_browser:  # some browsers do not return until they are closed
            Thread(target=webbrowser.open, args=[address], daemon=True).start()

    with server.bind(port) as listener:
        state = start() if source is None else start(data=_view(source, fitting, reading))
        state.scene()  # what the first scene imports is loaded before the page asks
        with suppress(KeyboardInterrupt):
            server.serve(state, listener, ready)


def _view(source: str, fitting: Fitting, reading: ReadingOptions) -> "DataView":
    from covary.explorer.views.data import DataView

    with open_study(source, fitting, reading) as study:
        if study.by is not None:
            raise CovaryError(f"{source} has a model for each {study.by}. Fit again without --by.")
        return DataView.of(
            study.groups[0].model, study.rows, _setup(source, fitting, reading, study)
        )


def _setup(source: str, fitting: Fitting, reading: ReadingOptions, study: Study) -> list[str]:
    """The Python that makes the same model."""
    from covary.explorer.code import keywords, literal

    if study.rows is None:
        return [f"model = cv.load({literal(source)})"]
    usual = vars(ReadingOptions())
    if source == "-" or any(v not in (usual[name], []) for name, v in vars(reading).items()):
        return [
            "# First run covary fit, with the same table and options, and -o model.json",
            'model = cv.load("model.json")',
        ]
    model = study.groups[0].model
    options: dict[str, Any] = {
        "columns": list(model.names) if fitting.columns or fitting.ignore else None,
        "log": list(model.log) or None,
        "weights": fitting.weights,
        "shrink": None if fitting.shrink.lower() == "auto" else float(fitting.shrink),
        "robust": fitting.robust or None,
    }
    stated = [keywords({name: value}) for name, value in options.items() if value is not None]
    return [f"model = cv.fit({', '.join([literal(source), *stated])})"]
