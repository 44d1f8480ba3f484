"""The arguments and options that commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin

from typer import Argument, Option

from covary.data.files.options import Reading
from covary.errors import CovaryError


def option(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, show_default=False)


def share(flag: str, metavar: str, text: str, usual: float) -> Any:
    """An option between 0 and 1, which is refused before any work."""

    def check(value: float | None) -> float | None:
        if value is not None and not 0 < value < 1:
            raise CovaryError(f"{flag} is {value:g}, but must be between 0 and 1, such as {usual}.")
        return value

    return Option(flag, metavar=metavar, help=text, callback=check)


def _file_or_nothing(path: Path | None) -> Path | None:
    return None if path == Path("-") else path


Table = Annotated[
    str,
    Argument(
        metavar="TABLE",
        help="Text, Parquet (or a folder of it), Arrow, JSON Lines, .xlsx; - for standard input.",
    ),
]
Source = Annotated[
    str,
    Argument(
        metavar="TABLE|MODEL",
        help="A table to fit (- for standard input), or a model saved by 'covary fit'.",
    ),
]
Output = Annotated[
    Path | None,
    Option(
        "-o",
        "--output",
        metavar="FILE",
        help="Write a .csv, .tsv, .gz, .parquet, .arrow, .jsonl or .xlsx.",
        callback=_file_or_nothing,
    ),
]
Saved = Annotated[str | None, option("MODEL", "Use this saved model, and do not fit.", "--model")]
By = Annotated[str | None, option("COLUMN", "Fit each group of this column apart.")]
Json = Annotated[bool, Option("--json", help="Print a list of JSON records.")]
Level = Annotated[float, share("--level", "P", "The probability that an interval holds.", 0.95)]


@dataclass(frozen=True)
class Fitting:
    """How a table is fitted."""

    columns: Annotated[
        list[str] | None, option("A,B", "Use these columns, and not all that can be fitted.")
    ] = None
    ignore: Annotated[list[str] | None, option("A,B", "Leave these columns out.")] = None
    family: Annotated[
        str,
        option("auto|gaussian", "Mixtures as far as they help, or one Gaussian of the numbers."),
    ] = "auto"
    kinds: Annotated[
        list[str] | None, option("A=KIND", "Make a column a number, whole, ordered or category.")
    ] = None
    time: Annotated[
        str, option("COLUMN|auto|none", "Put rows in this order; auto uses a lone column of dates.")
    ] = "auto"
    series: Annotated[str | None, option("COLUMN", "The column that tells series apart.")] = None
    log: Annotated[
        list[str] | None, option("A,B", "Fit the logarithm of these positive, skewed columns.")
    ] = None
    weights: Annotated[str | None, option("COLUMN", "Weigh each row by this column.")] = None
    shrink: Annotated[
        str, option("auto|0..1", "Shrink correlations; auto does so only if rows are few.")
    ] = "auto"
    robust: Annotated[
        bool | None, Option("--robust/--no-robust", help="Keep outliers from bending the fit.")
    ] = None
    scheduler: Annotated[
        str | None, option("ADDRESS", "Run on this Dask cluster, a file to a task.")
    ] = None


@dataclass(frozen=True)
class ReadingOptions(Reading):
    """``Reading``, with the help for each option."""

    missing: Annotated[
        list[str], option("TEXT", "Read this cell as missing, like NA. May be repeated.")
    ] = ()  # type: ignore[assignment]
    decimal: Annotated[
        str | None, option(".|,", "The decimal mark; the other one may group thousands.")
    ] = None
    separator: Annotated[
        str | None, option("CHAR", "What separates cells, if not a comma, ; | or tab.")
    ] = None
    header_line: Annotated[
        int | None, option("N", "The line that names the columns; 0 if none does.")
    ] = None
    skip_line: Annotated[
        list[int], option("N", "Leave out this line, such as units or a total. May be repeated.")
    ] = ()  # type: ignore[assignment]
    encoding: Annotated[
        str | None, option("NAME", "The encoding, if not UTF-8, UTF-16 or Windows-1252.")
    ] = None
    comment: Annotated[
        str | None, option("TEXT", "Leave out lines that start with this; '' if none are comments.")
    ] = None
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook.")] = None
    date_format: Annotated[
        str | None, option("FORMAT", "How dates are written, such as %d/%m/%Y.")
    ] = None


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it: each dataclass parameter is replaced by its fields."""
    parameters = inspect.signature(command, eval_str=True).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }
    fields = {name: _options_of(group) for name, group in groups.items()}

    @wraps(command)
    def gather(**values: Any) -> None:
        for name, group in groups.items():
            given = {field: values.pop(field) for field in fields[name]}
            values[name] = group(**{key: item for key, item in given.items() if item is not None})
        command(**values)

    flat = [p for p in parameters if p.name not in groups]
    flat += [field for group in fields.values() for field in group.values()]
    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    gather.__signature__ = signature  # type: ignore[attr-defined]
    gather.__annotations__ = {p.name: p.annotation for p in flat}
    return gather


def _options_of(group: type) -> dict[str, inspect.Parameter]:
    """The fields that have help, and so are options."""
    fields = inspect.signature(group).parameters
    return {name: p for name, p in fields.items() if get_origin(p.annotation) is Annotated}
