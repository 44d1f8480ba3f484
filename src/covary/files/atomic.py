"""Files that are written whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from covary.errors import CovaryError


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose bytes replace ``path`` only if the block ends without an error.

    Until then the old file stays as it was, so it may be read meanwhile.
    """
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device is not replaced
            with open(path, "wb") as stream:
                yield stream
        else:
            with _draft_of(Path(os.path.realpath(path))) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else None
        raise CovaryError(
            f"Cannot write {path}: {cause or error.strerror or error}. Nothing was changed."
        ) from None


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".covary-{os.urandom(6).hex()}.part")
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
