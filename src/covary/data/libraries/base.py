"""What covary needs of a frame and of its columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Literal, Self

import numpy as np

from covary.names import Names, as_names

# Python objects of any kind count as text.
Storage = Literal["float", "integer", "decimal", "boolean", "category", "text", "time", "nested"]
PLAIN = ("float", "integer")
NUMERIC = (*PLAIN, "decimal")
SHORT = 2000  # rows, which are coded whole sooner than a library picks some of them
Reader = Callable[[int, int], np.ndarray]  # gives the numbers in a run of rows


class OpenColumn(ABC):
    """One column. ``native`` is the library's own."""

    def __init__(self, native: Any, dtype: Any) -> None:
        self.native, self.dtype, self.storage = native, dtype, self.storage_of(dtype)
        self._length = len(native)
        self._coded: tuple[np.ndarray, list[Any]] | None = None

    def __len__(self) -> int:
        return self._length

    def part(self, start: int, stop: int) -> Self:
        """A run of rows. The whole column is itself, so that it is ``coded`` only once."""
        return self if start == 0 and stop >= len(self) else self._pick(slice(start, stop))

    def take(self, rows: np.ndarray) -> Self:
        """These rows, which are in order, with none twice."""
        return self if len(rows) == len(self) else self._pick(rows)

    def first(self, count: int) -> list[Any]:
        """The first that are not null. Only a column that starts mostly empty is searched far."""
        found = self._present(count)
        is_enough = 2 * len(found) >= count or len(self) <= count
        return found if is_enough else self._present(100_000)[:count]

    @property
    def coded(self) -> tuple[np.ndarray, list[Any]]:
        """The index of each cell among the distinct values, or -1 for null; and those values.

        Those of a categorical may include some that no cell has.
        """
        # Before Python 3.12, a cached_property would let only one thread at a time do this.
        self._coded = self._coded or self._factorize()
        return self._coded

    def numbers(self, start: int, stop: int) -> np.ndarray:
        """A run of a column of plain numbers, where it lies if that can be."""
        return self.part(start, stop).floats()

    def plain_numbers(
        self, prefix: str, suffix: str, decimal: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The numbers that the library can read from text at full speed, and the rows left."""
        return np.full(len(self), np.nan), np.arange(len(self))

    @staticmethod
    @abstractmethod
    def storage_of(dtype: Any) -> Storage: ...

    @classmethod
    @abstractmethod
    def new(cls, values: list[Any]) -> Self:
        """A column of the type that these values need."""

    @abstractmethod
    def floats(self) -> np.ndarray:
        """Numbers or booleans as float64, with NaN for what is missing."""

    @abstractmethod
    def nulls(self) -> np.ndarray: ...

    @abstractmethod
    def order(self) -> list[Any] | None:
        """The levels of an ordered categorical."""

    @abstractmethod
    def put(self, rows: np.ndarray, values: Any, codes: np.ndarray | None = None) -> Any:
        """A native copy with ``values``, or else ``values[codes]``, in these rows, in order.

        A categorical type gains the values that it lacks.
        """

    @abstractmethod
    def _pick(self, rows: slice | np.ndarray) -> Self: ...

    @abstractmethod
    def _present(self, count: int) -> list[Any]:
        """Those of the first ``count`` cells that are not null."""

    @abstractmethod
    def _factorize(self) -> tuple[np.ndarray, list[Any]]: ...


class OpenFrame(ABC):
    """A table, with its labels, types and columns, which are slow enough to find only once."""

    column_class: ClassVar[Any]
    index: Sequence[str] = ()  # the columns that only keep the index of a pandas frame

    def __init__(self, native: Any, labels: Any, dtypes: Sequence[Any]) -> None:
        self.native, self._labels = native, as_names(labels, "the table's columns")
        self.dtypes = dict(zip(self._labels, dtypes, strict=True))
        self._cells: dict[Hashable, OpenColumn] = {}

    @property
    def columns(self) -> Names:
        return self._labels

    def __len__(self) -> int:
        return len(self.native)

    def __getitem__(self, name: Hashable) -> OpenColumn:
        if name not in self._cells:
            self._cells[name] = self.column_class(self.native[name])
        return self._cells[name]

    def storage(self, name: Hashable) -> Storage:
        return self.column_class.storage_of(self.dtypes[name])  # type: ignore[no-any-return]

    def is_single(self, name: Hashable) -> bool:
        """Whether a column has floats of single precision, or less."""
        return self.storage(name) == "float" and not _is_double(self.dtypes[name])

    def matrix_reader(self, names: Names) -> Reader | None:
        """Reads these plain columns in one call, if that is quicker than a call for each."""
        return None

    def as_column(self, name: Hashable, values: np.ndarray) -> Any:
        """Floats, as they go in place of a column of floats."""
        return values

    @abstractmethod
    def added(self, values: np.ndarray, levels: Sequence[Hashable] | None) -> Any:
        """A new column: a categorical if there are ``levels``, and otherwise with NaN as null."""

    @abstractmethod
    def joined(self, parts: Sequence[Any]) -> Any:
        """One column of the runs that ``OpenColumn.put`` gave."""

    @abstractmethod
    def with_columns(self, columns: Mapping[Any, Any]) -> Any:
        """A native table with these arrays or columns in place of its own, or added."""


@cache
def _is_double(dtype: Any) -> bool:
    return any(word in str(dtype) for word in ("64", "128", "double"))
