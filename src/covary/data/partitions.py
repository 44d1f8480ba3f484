"""Dask collections and clusters. Rows stay where they are, and only sums travel."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cached_property, partial, reduce
from importlib.metadata import version
from typing import Any

import numpy as np

from covary.data import frames, memory, streaming
from covary.data.choosing import Choice, choose
from covary.data.codes import refuse_codes
from covary.data.files.progress import report
from covary.data.files.table import Part, Table
from covary.data.libraries import cells_of, frame_of
from covary.data.memory import InMemory
from covary.data.profile import Profile
from covary.data.refusals import Places
from covary.data.request import Request
from covary.data.rows import Block, Rows, Total, Work, join_blocks, sample_rows
from covary.data.runs import Held
from covary.data.streaming import Streamed
from covary.errors import CovaryError, option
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


class Partitions(Rows):
    """Rows whose blocks are Dask tasks, each made from one of the ``parts`` of a ``table``."""

    def __init__(
        self,
        table: Any,
        parts: Sequence[Any],
        heights: Sequence[int],
        choice: Choice,
        weights: Sequence[Any],
    ) -> None:
        self.table, self._parts, self._weights = table, parts, weights
        self._starts = np.cumsum([0, *heights]).tolist()
        self.choice, self.schema, self.count = choice, choice.schema, self._starts[-1]
        if not isinstance(table, Table):
            self.eps = self._empty().eps

    def reduce(self, work: Callable[[Block], Total]) -> Total:
        report("Passing over the partitions", None)
        shared = _share(partial(_reduce, work))
        sums = [dask.delayed(_call)(shared, block) for block in self._blocks]
        while len(sums) > 1:
            runs = range(0, len(sums), FAN_IN)
            sums = [dask.delayed(_add)(*sums[start : start + FAN_IN]) for start in runs]
        return sums[0].compute()  # type: ignore[no-any-return]

    def sample(self, count: int) -> Block:
        chosen = sample_rows(self.count, count)
        runs = np.split(chosen, np.searchsorted(chosen, self._starts[1:-1]))
        takes = map(dask.delayed(Block.take), self._blocks, map(operator.sub, runs, self._starts))
        return join_blocks(dask.compute(*takes))

    def map(self, work: Work) -> Any:
        example = self._empty().patched(work).table()
        apply = partial(dask.delayed(_call), _share(partial(_patch, self.choice, work)))
        results = list(map(apply, self._parts, self._starts))
        if frames.is_frame(example):
            from dask.dataframe import from_delayed

            divisions = self.table.divisions
            return from_delayed(results, example, divisions, verify_meta=False)

        def assemble(parts: list[Any], like: np.ndarray) -> Any:
            shapes = [(rows, *like.shape[1:]) for rows in np.diff(self._starts).tolist()]
            array = partial(dask.array.from_delayed, meta=np.asarray(like))
            return dask.array.concatenate(list(map(array, parts, shapes)))

        if isinstance(example, tuple):
            return tuple(assemble([r[i] for r in results], like) for i, like in enumerate(example))
        return assemble(results, example)

    def _empty(self) -> InMemory:
        table = self.table
        empty = (
            table._meta if frames.is_frame(table) else np.empty((0, table.shape[1]), table.dtype)
        )
        return InMemory(empty, None, self.choice)

    @cached_property
    def _blocks(self) -> Sequence[Any]:
        read = partial(dask.delayed(_call), _share(partial(_read, self.choice)))
        blocks = list(map(read, self._parts, self._weights))
        # A cluster keeps the numbers between passes, on disk if need be, and makes anew those of
        # a worker that dies. Dask's other schedulers could keep them only in memory.
        with suppress(ValueError):
            distributed.get_client()
            return dask.persist(*blocks)  # type: ignore[no-any-return]
        return blocks


def open_frame(table: Any, request: Request) -> Partitions:
    """One pass judges the columns. A fit of some columns leaves the others unread."""
    labels = frames.column_names(table)
    if request.columns is not None and request.known is None:
        table = table[request.candidates(labels)]
    parts = (table := table.optimize()).to_delayed()
    top = dask.delayed(operator.methodcaller("head", 100_000))  # Dask's own warns if it is short
    head = next(filter(len, (top(part).compute() for part in parts)), table._meta)
    profiles = memory.start_profiles(frame_of(head), request, is_whole=False)
    heights = _fill_profiles(profiles, parts)
    choice = choose(labels, profiles, request, Places())
    return Partitions(table, parts, heights, choice, [request.weights] * len(parts))


def open_array(table: Any, weights: Any, choice: Choice) -> Partitions:
    parts, heights = table.to_delayed().ravel(), table.chunks[0]
    if np.isnan(heights).any():
        heights = dask.compute(*map(dask.delayed(len), parts))
    shares = [weights] * len(parts)
    if not is_label(weights):
        if np.shape(weights) != (sum(heights),):
            raise CovaryError(f"weights has shape {np.shape(weights)}, not ({sum(heights)},).")
        shares = dask.array.asarray(weights).rechunk((heights,)).to_delayed()
    return Partitions(table, parts, heights, choice, shares)


def open_files(table: Table, request: Request) -> Partitions:
    """Each file is read by a worker, at the path that it has here."""
    parts = [_share(part) for part in table.parts()]
    if len(parts) == 1:
        stream = streaming.open_stream(table, request, keep=False)
        heights, choice = [stream.count], stream.choice
    request, _ = streaming.for_table(table, request)
    if len(parts) > 1:
        profiles = streaming.start_profiles(table, request)
        heights = _fill_profiles(profiles, parts)
        choice = choose(table.columns, profiles, request, table.place)
    rows = Partitions(table, parts, heights, choice, [request.weights] * len(parts))
    refuse_codes(rows, request.kinds, table.where)
    return rows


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
            f"and give {option('scheduler')} the address that it prints."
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


class _Shared:
    """Keeps Dask from taking its content apart in search of tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _share(content: Any) -> Any:
    """A task whose result is sent once to each worker."""
    return dask.delayed(_Shared(content), traverse=False)


def _call(work: _Shared, *arguments: Any) -> Any:
    return work.content(*(a.content if isinstance(a, _Shared) else a for a in arguments))


def _reduce(work: Callable[[Block], Total], block: Block) -> Total:
    return Held(block).reduce(work)


def _add(*sums: Any) -> Any:
    return reduce(operator.add, sums)


def _fill_profiles(profiles: dict[Hashable, Profile], parts: Sequence[Any]) -> list[int]:
    """Count every part in, and give the number of rows in each."""
    count = partial(dask.delayed(_call), _share(partial(_profile, deepcopy(profiles))))
    results = dask.compute(*map(count, parts))
    for _, later in results:
        for name, profile in profiles.items():
            profile.merge(later[name])
    return [height for height, _ in results]


def _profile(empty: dict[Hashable, Profile], part: Any) -> tuple[int, dict[Hashable, Profile]]:
    profiles, height = deepcopy(empty), 0
    if not isinstance(part, Part):
        for name, profile in profiles.items():
            profile.add(cells_of(part[name]))
        return len(part), profiles
    for batch in (table := part.open()).batches():
        streaming.add_to_profiles(profiles, table, batch)
        height += batch.cells.height
    return height, profiles


def _read(choice: Choice, part: Any, weights: Any) -> Block:
    if isinstance(part, Part):
        return Streamed(part.open(), choice, 0, weights).read()
    return InMemory(part, weights, choice).sample(len(part))


def _patch(choice: Choice, work: Work, part: Any, first_row: int) -> Any:
    output = InMemory(part, None, choice).patched(work, first_row)
    output.warn()
    return output.table()
