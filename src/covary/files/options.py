"""What settles the reading of a file that could be read in more than one way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """Each field is the command-line option of that name. None leaves it to the file."""

    missing: Sequence[str] = ()  # more spellings of a missing cell
    decimal: str | None = None  # "." or ","; the other one may then group thousands
    separator: str | None = None
    header_line: int | None = None  # counted from 1; 0 if there is no header
    skip_line: Sequence[int] = ()
    encoding: str = "utf-8"
    sheet: str | None = None
    date_format: str | None = None  # as for strptime
