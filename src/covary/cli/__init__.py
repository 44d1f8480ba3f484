"""The ``covary`` command: arguments and printing only."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from covary import kernels
from covary.cli import progress
from covary.cli.printing import flag, note, say
from covary.errors import CovaryError, options_spelled


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 1 after a refusal, and 2 after a mistake of usage."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Searching the objects that imports make for garbage would be a tenth of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        kernels.expect_one_job()
        # Idle BLAS threads spin for 2²⁸ cycles by default, on the cores that parsing needs.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    _take_over_the_process()
    with warnings.catch_warnings(), options_spelled(flag):
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        warnings.simplefilter("default", UserWarning)
        warnings.simplefilter("ignore", DeprecationWarning)  # some of a library's are both
        try:
            _run(arguments)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except BrokenPipeError:
            _leave()
        except CovaryError as error:
            _leave(str(error))
        except OSError as error:
            if error.errno == errno.EINVAL and error.filename is None:  # a closed pipe on Windows
                _leave()
            place = "" if error.filename is None else f"{error.filename}: "
            _leave(f"{place}{error.strerror or error}.")
        except MemoryError:
            _leave("There is not enough memory. Choose fewer columns with --columns.")


def _take_over_the_process() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed, as by a job's scheduler
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("covary").handlers = [_Notes()]
    logging.getLogger("covary").setLevel(logging.INFO)
    progress.enable()
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that drafts go


def _run(arguments: Sequence[str]) -> None:
    from covary.cli.application import run  # late, so that Ctrl-C is quiet during the imports too

    try:
        run(arguments)
    finally:
        progress.hide()
        sys.stdout.flush()


def _leave(refusal: str = "") -> None:
    """Exit with status 1, dropping what standard output can no longer take."""
    for line in f"Error: {refusal}".split("\n") if refusal else ():
        say(line, stream=sys.stderr)
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(1)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())
