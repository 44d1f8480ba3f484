"""A file, a folder or standard input, as something that can be read more than once."""

import codecs
import os
import re
import shutil
import sys
import tempfile
import weakref
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

from covary.errors import CovaryError

_OTHER_KINDS = {
    rb"\xd0\xcf\x11\xe0": "an old or locked workbook",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00": "a Stata file",
    rb"\$FL[23]": "an SPSS file",
    rb"\0{12}\xc2\xea\x81|HEADER RECORD\*{7}": "a SAS file",
    rb"BZh\d1AY": "compressed with bzip2 (.bz2)",
    rb"\xfd7zXZ": "compressed with xz",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"\x89HDF": "an HDF5 file",
    rb"SQLite format": "an SQLite database",
    rb"\x93NUMPY": "a NumPy array",
    rb"%PDF-": "a PDF document",
}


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
                    self.start = stream.read(256)
        except FileNotFoundError:
            raise CovaryError(f"There is no file {self.name!r}. Check the path.") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise CovaryError(f"Cannot read {self.name}: {cause}.") from None

    @cached_property
    def holds_json(self) -> bool:
        """One document, as a model is."""
        return self._starts_as_json() and not self.holds_json_lines

    @cached_property
    def holds_json_lines(self) -> bool:
        if self.path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
            return True
        if not self._starts_as_json() or not self.path.is_file():
            return False
        with self.path.open("rb") as stream:
            first, second = (stream.readline(1 << 24).strip() for _ in range(2))
        return first.endswith(b"}") and second.startswith(b"{")

    @property
    def other_kind(self) -> str | None:
        """What the file is, if it is known not to be a table that can be read."""
        kinds = (kind for mark, kind in _OTHER_KINDS.items() if re.match(mark, self.start, re.S))
        return "JSON" if self.holds_json else next(kinds, None)

    def _starts_as_json(self) -> bool:
        text = self.start.removeprefix(codecs.BOM_UTF8).lstrip()
        return text.startswith((b"{", b"[{", b"[\n")) or self.path.suffix.lower() == ".json"

    def _keep_a_copy(self, given: str | os.PathLike[str]) -> None:
        with nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb") as pipe:
            descriptor, name = tempfile.mkstemp(prefix="covary-")
            self.path = Path(name)
            weakref.finalize(self, self.path.unlink, missing_ok=True)
            with open(descriptor, "wb") as copy:
                shutil.copyfileobj(pipe, copy)
