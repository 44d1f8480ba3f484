"""Where the rows of ``impute`` and ``outliers`` go."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from covary.cli import progress
from covary.cli.inputs import protect
from covary.cli.printing import show_json
from covary.cli.study import Study
from covary.data.exporting import Done, patched, refuse_loss, write_folder, write_like
from covary.data.files.writer import format_of
from covary.data.rows import Work
from covary.errors import CovaryError


def check_output(output: Path | None, table: str, saved: str | None) -> None:
    """Refuse, before any long work, an output that cannot be written."""
    if not (output and Path(table).is_dir() and output.is_dir()):
        format_of(output)
    protect(output, saved)
    if output is None:
        return
    if not output.absolute().parent.is_dir():
        raise CovaryError(f"Cannot write {output}: its folder does not exist.")
    if Path(table).is_dir() and output.resolve().is_relative_to(Path(table).resolve()):
        raise CovaryError(f"-o is inside {table}, and would become part of it. Write elsewhere.")


def is_folder(study: Study, output: Path | None) -> bool:
    """Whether a folder of Parquet files is to give another."""
    source = study.rows.table.origin
    return bool(
        output and source and source.path.is_dir() and (output.is_dir() or not output.suffix)
    )


def deliver(
    study: Study,
    works: Iterable[Work],
    output: Path | None,
    as_json: bool,
    watch: Callable[[Iterable[Done]], Iterator[Done]] = iter,
    copies: int = 1,
) -> None:
    """Write or print ``copies`` of the table, one for each of the ``works``."""
    rows = study.rows
    if output is not None and is_folder(study, output):
        return write_folder(rows, list(works), output, study.on_cluster)
    as_json = as_json and output is None
    refuse_loss(table := rows.table, output, kind := "jsonl" if as_json else format_of(output))
    batches = watch(done for work in works for done in patched(rows, work, kind))
    with progress.unless_on_screen(output is None):
        if as_json:
            return show_json(row for done in batches for row in done.frame.iter_rows(named=True))
        return write_like(table, (done.frame for done in batches), output, copies)
