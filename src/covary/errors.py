"""How covary refuses, and how it warns."""


class CovaryError(ValueError):
    """A refusal. The message names the thing, the cause and the way out."""


class CovaryWarning(UserWarning):
    """The answer is what was asked for, but there is a reason to doubt the question."""
