"""Text from a table, made safe to print."""

import re

# Control characters, and the marks that reverse the direction of what follows them.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Text that a terminal shows and does not obey."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
