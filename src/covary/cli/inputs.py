"""Checks of what was typed that need no table."""

import os
from collections.abc import Hashable, Sequence

from covary.data.files.spelling import find_name
from covary.errors import CovaryError


def protect(output: str | os.PathLike[str] | None, *inputs: str | os.PathLike[str] | None) -> None:
    """Refuse an output that would replace one of these inputs."""
    if output is not None and os.path.exists(output):
        for path in filter(None, inputs):
            if os.path.exists(path) and os.path.samefile(path, output):
                raise CovaryError(
                    f"-o names the input {path}, which would be lost. Choose another."
                )


def listed(typed: Sequence[str] | None, names: Sequence[Hashable]) -> list[str]:
    """Names given one by one or between commas. One with a comma in it stays whole."""
    parts = ([item] if find_name(item, names) else item.split(",") for item in typed or ())
    return [name.strip() for part in parts for name in part if name.strip()]
