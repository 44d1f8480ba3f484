"""What "Your data" shows: models with their rows, and the files that a page uploads."""

import base64
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from covary.data.files.origin import Origin
from covary.errors import CovaryError
from covary.models.groups import Group

MOST_BYTES = 50_000_000  # of a file that is uploaded, or filled for download
TOO_LARGE = (
    f"The page opens files of up to {MOST_BYTES / 1e6:g} MB. "
    "For a larger one, run: covary explore TABLE"
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """One model, or with ``by`` a model for each label of that column."""

    title: str
    groups: Sequence[Group]
    setup: Callable[[Group], list[str]]  # the lines of Python that make a group's `model`
    by: str | None = None
    notes: Sequence[str] = ()
    fill: Callable[[], tuple[str, bytes]] | None = None  # the filled table's name and content
    with_table: "Callable[[Origin], Dataset] | None" = None  # for a saved model with no rows
    key: str = ""  # under which `Uploads` keeps it


class Upload(Origin):
    """A copy of a file that a page sent. Messages and code use the name that it had."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.name = path.name


class Uploads:
    """Opens uploaded files, and keeps the results, so that a reload need not fit again."""

    def __init__(self, folder: Path, read: Callable[[Origin, Origin | None], Dataset]) -> None:
        self._folder, self._read = folder, read  # `read` takes a file, and maybe a saved model
        self._opened: dict[str, Dataset] = {}

    def open(self, files: Any, onto: Dataset | None = None) -> Dataset:
        """From ``[name, base64]`` pairs: a table, a saved model, both, or a table for ``onto``."""
        key = hashlib.sha256(json.dumps([files, onto and onto.key]).encode()).hexdigest()
        if key not in self._opened:
            folder = self._folder / key
            try:
                dataset = self._dataset(_save(files, folder), onto)
            except CovaryError as error:
                raise CovaryError(str(error).replace(f"{folder}{os.sep}", "")) from None
            self._opened[key] = replace(dataset, key=key)
        return self._opened[key]

    def reopen(self, key: Any) -> Dataset:
        if str(key) not in self._opened:
            raise CovaryError(
                "The server was restarted, and no longer has your file. Open it again."
            )
        return self._opened[key]

    def _dataset(self, files: list[Upload], onto: Dataset | None) -> Dataset:
        kinds = [file.holds_json for file in files]
        if onto is not None:
            if kinds != [False] or onto.with_table is None:
                raise CovaryError("Choose one table, with the columns of the saved model.")
            return onto.with_table(files[0])
        if len(files) == 1:
            return self._read(files[0], None)
        if sorted(kinds) != [False, True]:
            raise CovaryError("Open one table, one saved model, or a saved model with its table.")
        return self._read(files[kinds.index(False)], files[kinds.index(True)])


def _save(files: Any, folder: Path) -> list[Upload]:
    try:
        contents = {folder / Path(name).name: base64.b64decode(text) for name, text in files}
        folder.mkdir(exist_ok=True)
        for path, content in contents.items():
            path.write_bytes(content)
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise CovaryError(f"The file did not arrive: {cause}.") from None
    return list(map(Upload, contents))
