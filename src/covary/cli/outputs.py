"""Where the rows of ``impute`` and ``outliers`` go."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from covary.cli import progress
from covary.cli.inputs import Study, protect
from covary.cli.printing import show_json
from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.models.rowwise import Done, Job


def check_output(output: Path | None, table: str, saved: str | None) -> None:
    """Refuse, before any long work, an output that cannot be written."""
    from covary.data.files.writer import format_of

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
    assert study.table is not None
    source = study.table.origin
    return bool(
        output and source and source.path.is_dir() and (output.is_dir() or not output.suffix)
    )


def deliver(
    study: Study,
    job: "Job",
    output: Path | None,
    as_json: bool,
    watch: "Callable[[Iterable[Done]], Iterator[Done]]" = iter,
) -> None:
    """Write the rows to ``output``, or else print them."""
    from covary.data.files.rewrite import refuse_loss, write_like
    from covary.data.files.writer import format_of
    from covary.models.rowwise import write_folder

    table = study.table
    assert table is not None
    if output is not None and is_folder(study, output):
        return write_folder(job, table, output, on_cluster=not hasattr(study.rows, "numbers"))
    refuse_loss(table, output)
    as_json = as_json and output is None
    batches = watch(job.run(table, study.numbers(), typed=as_json or format_of(output) != "text"))
    with progress.unless_on_screen(output is None):
        if as_json:
            return show_json(row for done in batches for row in done.joined.iter_rows(named=True))
        return write_like(table, (done.joined for done in batches), output)
