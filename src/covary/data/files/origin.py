"""A file, a folder or standard input, as something that can be read more than once."""

import codecs
import os
import shutil
import sys
import tempfile
import weakref
from contextlib import nullcontext
from pathlib import Path

from covary.errors import CovaryError


class Origin:
    """``path`` holds the bytes, ``start`` is the first of them, and ``name`` is for messages."""

    def __init__(self, given: str | os.PathLike[str]) -> None:
        self.name = "standard input" if given == "-" else os.fspath(given)
        self.path, self.start = Path(given), b""
        try:
            if given == "-" or not (self.path.is_file() or self.path.is_dir()):
                self._keep_a_copy(given)
            if self.path.is_file():
                with self.path.open("rb") as stream:
                    self.start = stream.read(64)
        except FileNotFoundError:
            raise CovaryError(f"There is no file {self.name!r}. Check the path.") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise CovaryError(f"Cannot read {self.name}: {cause}.") from None

    @property
    def holds_json(self) -> bool:
        text = self.start.removeprefix(codecs.BOM_UTF8).lstrip()
        return text.startswith((b"{", b"[{", b"[\n")) or self.path.suffix.lower() == ".json"

    def _keep_a_copy(self, given: str | os.PathLike[str]) -> None:
        with nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb") as pipe:
            descriptor, name = tempfile.mkstemp(prefix="covary-")
            self.path = Path(name)
            weakref.finalize(self, self.path.unlink, missing_ok=True)
            with open(descriptor, "wb") as copy:
                shutil.copyfileobj(pipe, copy)
