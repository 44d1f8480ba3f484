"""What settles the reading of a file that could be read in more than one way."""

from collections.abc import Sequence
from dataclasses import dataclass

from covary.errors import CovaryError


@dataclass(frozen=True)
class Reading:
    """Each field is the command-line option of that name. None leaves it to the file."""

    missing: Sequence[str] = ()  # more spellings of a missing cell
    decimal: str | None = None  # "." or ","; the other one may then group thousands
    separator: str | None = None
    header_line: int | None = None  # counted from 1; 0 if there is no header
    skip_line: Sequence[int] = ()
    encoding: str | None = None
    comment: str | None = None  # what starts a line to leave out; empty if nothing does
    sheet: str | None = None
    date_format: str | None = None  # as for strptime, without the time of day

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise CovaryError(f"The decimal mark is {self.decimal!r}, but must be '.' or ','.")
        if self.separator in (r"\t", "tab"):  # a shell makes the character itself hard to type
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise CovaryError(f"The separator is {mark!r}, but must be one character, such as ':'.")
        if isinstance(self.missing, str):
            raise CovaryError(f"missing is a list of spellings, such as [{self.missing!r}].")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise CovaryError(
                f"The encoding {self.encoding!r} is unknown. Usual ones are cp1252 and utf-16."
            ) from None
