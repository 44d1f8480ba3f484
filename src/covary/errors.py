"""How covary refuses, how it warns, and how its messages name an option."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Spelling = Callable[[str, object], str]
_spellings: list[Spelling] = []


class CovaryError(ValueError):
    """A refusal. The message names the thing, the cause and the way out.

    >>> import covary as cv
    >>> cv.Gaussian({"height": 170}, sd=10).given(heigth=190)
    Traceback (most recent call last):
    covary.errors.CovaryError: No variable 'heigth'. Did you mean 'height'?
    """


class CovaryWarning(UserWarning):
    """The answer is what was asked for, but there is a reason to doubt the question.

    >>> import warnings, covary as cv
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     curved = cv.Gaussian({"x": 0}, sd=1).assign(y=lambda x: x**2)
    >>> caught[0].category.__name__
    'CovaryWarning'
    """


def option(name: str, value: object = None, *, python: str | None = None) -> str:
    """An option as the reader of a message would type it: in Python, or on the command line.

    ``python`` is what to say to a Python caller if only the command line has this option.
    Call this when the message is made, and not on import.

    >>> option("columns"), option("shrink", "auto"), option("by", python="groupby")
    ('columns=', "shrink='auto'", 'groupby')
    """
    if _spellings:
        return _spellings[-1](name, value)
    return python or f"{name}={'' if value is None else repr(value)}"


@contextmanager
def options_spelled(spelling: Spelling) -> Iterator[None]:
    """Meanwhile, in every thread, ``option(name, value)`` is ``spelling(name, value)``."""
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.pop()
