"""The page's HTML, JavaScript and CSS. The server sends no other file."""

import re
from functools import cache
from importlib.resources import files

TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_IMPORT = re.compile(r'^import .* from "\./(.+)";\n', re.MULTILINE)
_STYLES = re.compile(r'^@import "(.+)";\n', re.MULTILINE)


@cache
def static() -> dict[str, str]:
    """The text of each file, by name."""
    every = files("covary.explorer").joinpath("static").iterdir()
    return {f.name: f.read_text("utf-8") for f in every if f.name.rpartition(".")[2] in TYPES}


def joined(name: str) -> str:
    """A script or a style sheet with its imports inlined, as a widget needs."""
    pattern = _IMPORT if name.endswith(".js") else _STYLES

    def needs(name: str) -> list[str]:
        return [*(each for own in pattern.findall(static()[name]) for each in needs(own)), name]

    return "\n".join(pattern.sub("", static()[each]) for each in dict.fromkeys(needs(name)))
