"""Dask collections and clusters. Rows stay where they are, and only sums travel."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce
from importlib.metadata import version
from typing import Any

import numpy as np

from covary.data import frames
from covary.data.columns import choose
from covary.data.files.progress import report
from covary.data.files.table import Part, Table
from covary.data.source import Block, InMemory, Total, join_blocks, sample_rows
from covary.data.streaming import read_stream, reduce_block
from covary.errors import CovaryError
from covary.names import is_label

try:
    import dask
    import dask.array
    import distributed
    from distributed.comm import CommClosedError
except ImportError:
    raise CovaryError("Dask is not installed. Run: pip install 'covary[dask]'") from None

FAN_IN = 8  # sums that one task adds
CONNECT_SECONDS = 10


class Partitions:
    """A source whose blocks are Dask tasks."""

    def __init__(self, blocks: list[Any], names: Sequence[Hashable], notes: Sequence[str]) -> None:
        self.names, self.notes = tuple(names), tuple(notes)
        # A cluster keeps the numbers between passes, on disk if need be, and makes anew those of
        # a worker that dies. Dask's other schedulers could keep them only in memory.
        with suppress(ValueError):
            distributed.get_client()
            blocks = list(dask.persist(*blocks))
        self._blocks = blocks
        self._heights = dask.compute(*map(dask.delayed(_height), blocks))
        self.size = sum(self._heights) * len(self.names)

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        report("Passing over the partitions", None)
        shared = dask.delayed(_Opaque(work), traverse=False)  # sent once to each worker
        sums = [dask.delayed(_reduce)(block, shared) for block in self._blocks]
        while len(sums) > 1:
            runs = range(0, len(sums), FAN_IN)
            sums = [dask.delayed(_add)(*sums[start : start + FAN_IN]) for start in runs]
        return sums[0].compute()  # type: ignore[no-any-return]

    def sample(self, count: int) -> Block:
        starts = np.cumsum([0, *self._heights])
        chosen = sample_rows(starts[-1], count)
        runs = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
        takes = map(dask.delayed(Block.take), self._blocks, map(operator.sub, runs, starts))
        return join_blocks(dask.compute(*takes))


def from_dask(table: Any, columns: Any, weights: Any) -> Partitions:
    """A dataframe, whose columns are chosen on its first rows, or a matrix."""
    if frames.is_frame(table):
        if not (weights is None or is_label(weights)):
            raise CovaryError("For a Dask dataframe, weights must name a column.")
        head = _first_rows(table) if columns is None else table._meta
        names, notes = choose(head, columns, [] if weights is None else [weights])
        parts = table[list(dict.fromkeys([*names, *([] if weights is None else [weights])]))]
        blocks = [
            dask.delayed(partial(_block, names))(part, weights) for part in parts.to_delayed()
        ]
        return Partitions(blocks, names, notes)
    table = _whole_rows(table)
    names, notes = choose(np.empty((0, table.shape[1])), columns)
    parts = table.to_delayed().ravel()
    shares = [weights] * len(parts)
    if not (weights is None or is_label(weights)):
        if np.shape(weights) != table.shape[:1]:
            raise CovaryError(f"weights has shape {np.shape(weights)}, not {table.shape[:1]}.")
        shares = dask.array.asarray(weights).rechunk(table.chunks[:1]).to_delayed()
    blocks = list(map(dask.delayed(partial(_block, names)), parts, shares))
    return Partitions(blocks, names, notes)


def map_partitions(table: Any, work: Callable[[Any], Any]) -> Any:
    """``work`` on each partition, lazily. For a matrix it may give a tuple of arrays."""
    if frames.is_frame(table):
        empty = table._meta
        meta = work(empty)
        # A row of holes shows which nullable integers become floats, in every partition alike.
        holed = work(empty.reindex([0])).dtypes
        nullable = [name for name, kind in empty.dtypes.items() if not isinstance(kind, np.dtype)]
        kinds = {name: holed[name] for name in nullable if holed[name] != meta[name].dtype}
        return table.map_partitions(partial(_apply, work, kinds), meta=meta.astype(kinds))
    table = _whole_rows(table)
    example = work(np.empty((0, table.shape[1]), table.dtype))
    results = [dask.delayed(work)(part) for part in table.to_delayed().ravel()]

    def assemble(parts: list[Any], like: np.ndarray) -> Any:
        shapes = [(rows, *like.shape[1:]) for rows in table.chunks[0]]
        arrays = list(map(partial(dask.array.from_delayed, meta=np.asarray(like)), parts, shapes))
        return dask.array.concatenate(arrays, allow_unknown_chunksizes=True)

    if isinstance(example, tuple):
        return tuple(assemble([r[i] for r in results], like) for i, like in enumerate(example))
    return assemble(results, example)


def from_files(
    table: Table, columns: Sequence[str] | None, weights: str | None, ignore: Sequence[str]
) -> Partitions:
    """Each file is read by a worker, at the path that it has here. The first shows the columns."""
    parts = table.parts()
    first = read_stream(parts[0].open(), columns, weights, ignore)
    reads = [partial(_read_part, part, first.names, first.weights) for part in parts]
    return Partitions([dask.delayed(read)() for read in reads], first.names, first.notes)


def run_all(jobs: Sequence[Callable[[], Total]]) -> list[Total]:
    return list(dask.compute(*(dask.delayed(job)() for job in jobs)))


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Run Dask's work on this cluster meanwhile."""
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise CovaryError(
            f"No Dask scheduler answers at {address} ({error}). Start one with 'dask scheduler', "
            "and give --scheduler the address that it prints."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise CovaryError(f"The cluster has no worker. Run 'dask worker {address}'.") from None
        for worker, found in client.run(version, "covary", on_error="return").items():
            if found != version("covary"):
                raise CovaryError(
                    f"The worker {worker} needs covary {version('covary')} installed."
                )
        try:
            yield
        except (distributed.KilledWorker, distributed.CancelledError, CommClosedError) as error:
            raise CovaryError(f"The cluster at {address} failed: {error}") from None


class _Opaque:
    """Keeps Dask from taking the work apart in search of tasks."""

    def __init__(self, work: Callable[[Block], Any]) -> None:
        self.work = work


def _first_rows(table: Any) -> Any:
    """The top of the first partition that has any. Dask's own ``head`` warns if it is short."""
    top = dask.delayed(operator.methodcaller("head", 100_000))
    heads = (top(part).compute() for part in table.to_delayed())
    return next(filter(len, heads), table._meta)


def _whole_rows(matrix: Any) -> Any:
    if matrix.ndim != 2:
        raise CovaryError(f"The table has shape {matrix.shape}, but (rows, columns) is needed.")
    return matrix if matrix.numblocks[1] == 1 else matrix.rechunk({1: -1})


def _block(names: Sequence[Hashable], rows: Any, weights: Any) -> Block:
    return InMemory(rows, names, weights).sample(len(rows))


def _read_part(part: Part, names: tuple[str, ...], weights: str | None) -> Block:
    rows = read_stream(part.open(), names, weights).numbers.matrix()
    return Block(rows[:, : len(names)], None if weights is None else rows[:, -1])


def _height(block: Block) -> int:
    return len(block.values)


def _reduce(block: Block, shared: _Opaque) -> Any:
    return reduce_block(block, shared.work)


def _add(*sums: Any) -> Any:
    return reduce(operator.add, sums)


def _apply(work: Callable[[Any], Any], kinds: dict[Any, Any], rows: Any) -> Any:
    return work(rows).astype(kinds)
