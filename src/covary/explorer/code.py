"""Values as Python source, for the lines that reproduce a view."""

import json
import keyword
from collections.abc import Mapping
from typing import Any

import numpy as np

IMPORT = "import covary as cv"


def literal(value: Any) -> str:
    """Source that evaluates to ``value``, whatever a string in it holds.

    >>> print(literal({"a": [70.0, 0.5], 'say "b"': None}))
    {"a": [70, 0.5], "say \\"b\\"": None}
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return _dict({key: literal(item) for key, item in value.items()})
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, str) and value.isprintable():
        return json.dumps(value, ensure_ascii=False)
    return repr(value).removesuffix(".0") if isinstance(value, float) else repr(value)


def keywords(values: Mapping[Any, Any]) -> str:
    """Arguments by name, or as a mapping if some name cannot be a keyword.

    >>> print(keywords({"height": 190}), keywords({"Solar.R": 190}))
    height=190 {"Solar.R": 190}
    """
    return keyword_sources({name: literal(value) for name, value in values.items()})


def keyword_sources(sources: Mapping[Any, str]) -> str:
    """``keywords``, for values that are source already."""
    if all(_is_identifier(name) for name in sources):
        return ", ".join(f"{name}={source}" for name, source in sources.items())
    return _dict(sources)


def call(function: str, first: str, **options: Any) -> str:
    """A call whose ``first`` argument is source already, and whose options are values."""
    return f"{function}({', '.join(filter(None, [first, keywords(options)]))})"


def printed(label: str, source: str) -> str:
    """A statement that prints a label, and the value of some source."""
    return f"print({literal(label)}, {source})"


def _dict(sources: Mapping[Any, str]) -> str:
    return f"{{{', '.join(f'{literal(key)}: {source}' for key, source in sources.items())}}}"


def _is_identifier(name: Any) -> bool:
    # Python normalises other letters in a keyword, which would make it another name.
    usable = isinstance(name, str) and name.isascii() and name.isidentifier()
    return usable and not keyword.iskeyword(name) and name != "__debug__"
