"""Reports of long work, which the command line draws as a bar."""

import logging

LOGGER = logging.getLogger("covary.progress")


def report(work: str, done: float | None) -> None:
    """Say what is going on, and what share of it is done if that is known."""
    LOGGER.debug("%s", work, extra={"done": done})
