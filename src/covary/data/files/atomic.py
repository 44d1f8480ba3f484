"""Files that are written whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from covary.errors import CovaryError, option


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose bytes replace ``path`` only if the block ends without an error.

    Until then the old file stays as it was, so it may be read meanwhile.
    """
    with _refusing(path):
        descriptor = _descriptor(path)
        if descriptor is not None or (Path(path).exists() and not Path(path).is_file()):
            # A pipe or a device is not replaced, and nor is a log that the shell has opened.
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                yield stream
        else:
            with _draft_of(Path(os.path.realpath(path))) as stream:
                yield stream


@contextmanager
def whole_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A new folder that takes the name ``path`` only if the block ends without an error."""
    target = Path(os.path.realpath(path))
    draft = _draft_name(target)
    with _refusing(path):
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise CovaryError(
                f"{path} exists and is not an empty folder. Give {option('output')} a new name."
            )
        try:
            draft.mkdir()
            yield draft
            if target.exists():
                target.rmdir()  # Windows would not replace it
            draft.replace(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def _refusing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else None
        raise CovaryError(
            f"Cannot write {path}: {cause or error.strerror or error}. Nothing was changed."
        ) from None


def _descriptor(path: str | os.PathLike[str]) -> int | None:
    """The open file that a name such as /dev/stdout stands for."""
    name = os.readlink(path) if os.path.islink(path) else os.path.abspath(path)
    found = re.fullmatch(r"(?:/dev/|/proc/self/)?fd/(\d+)", name)
    return int(found[1]) if found else {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def _draft_name(target: Path) -> Path:
    return target.parent / f".covary-{os.urandom(6).hex()}.part"


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    draft = _draft_name(target)
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                target.open("ab").close()  # a read-only file is refused, as any writer refuses it
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
