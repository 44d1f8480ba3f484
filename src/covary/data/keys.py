"""Columns that say which row is which, read whole from any table or ``Rows``: times and units."""

from collections.abc import Hashable, Mapping
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from covary.data import frames
from covary.data.levels import is_hole
from covary.data.libraries import cells_of
from covary.data.memory import as_table
from covary.data.notation import Notation
from covary.data.opening import is_dask, is_file, opened
from covary.data.refusals import Places
from covary.data.rows import Labels, Rows
from covary.data.times import is_date, parse_times
from covary.names import locate

_LOOK = 20  # cells that show whether text is dates
_OFFSET = r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d:?\d\d)$"  # after a time of day
_PLAIN = Notation()
_INDEX = "time"  # the name of an index that has none


class TimeColumn(NamedTuple):
    """A time for each row."""

    values: np.ndarray  # datetime64[us] in UTC with NaT, or else float64 with NaN
    zone: str | None = None  # that the table has them in


def date_columns(table: Any) -> list[Hashable]:
    """The columns that hold dates, typed or as text, and a pandas index of them."""
    if not frames.is_frame(top := _top(table)):
        return []
    index = getattr(top.native, "index", None)
    found = [_level_name(index.name)] if index is not None and _is_dated(index.dtype) else []
    for name, dtype in top.dtypes.items():
        if (storage := top.storage(name)) in ("text", "category"):
            texts = dict.fromkeys(map(str, top[name].first(_LOOK)))
            dates = (is_date(text, True) for text in texts if not is_hole(text, _PLAIN))
            found += [name] * (next(dates, False) and all(dates))
        elif storage == "time" and _is_dated(dtype):
            found.append(name)
    return found


def has_column(table: Any, name: Hashable) -> bool:
    """Whether a column, or a level of a pandas index, has this name."""
    top = _top(table)
    return name in frames.column_names(top) or _level(top, name) is not None


def place_of(table: Any, row: int) -> str:
    """How a message points to a row: by its position, or by its line in a file."""
    return str(source.where(row)) if is_file(source := _source(table)) else Places()(row)


def read_times(table: Any, name: Hashable, local: bool = False) -> TimeColumn:
    """A column of dates or numbers, or the index of that name. ``local`` gives the wall clock."""
    if is_file(table := _source(table)):
        cells, (seconds, dated) = table.first.cells[table.column(name)], table.times(name)
    else:
        seconds, dated = parse_times(cells := _column(table, name), Places())
    if not dated:
        return TimeColumn(_dates_if_packed(seconds))
    kind = getattr(cells, "type", None) or cells.dtype
    zone = getattr(kind, "tz", None) or getattr(kind, "time_zone", None)
    values = np.rint(seconds * 1e6).astype("datetime64[us]")
    if zone and local:
        zoned = (
            _series(_top(table), values).dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
        )
        values = zoned.dt.replace_time_zone(None).to_numpy().astype(values.dtype)
    return TimeColumn(values, zone and str(zone))


def read_labels(table: Any, name: Hashable) -> Labels:
    """A column of any number of labels, in the order in which they first come."""
    if isinstance(cells := _column(_source(table), name), np.ndarray):
        cells = frames.from_cells({"cells": cells})["cells"]
    codes, distinct = cells_of(cells).coded
    levels, merged = dict[Hashable, int](), np.full(len(distinct) + 1, -1)
    for code in dict.fromkeys(codes[np.diff(codes, prepend=-1) != 0].tolist()):
        if code >= 0 and not is_hole(cell := distinct[code], _PLAIN):
            label = cell.strip() if isinstance(cell, str) else cell
            merged[code] = levels.setdefault(label, len(levels))
    return Labels(merged[codes], list(levels))


def new_table(like: Any, columns: Mapping[Any, Any], time: Hashable, local: bool = False) -> Any:
    """A frame of these columns: in the library of ``like``, or else in Polars.

    The column ``time`` is as ``read_times`` gives it, and gets the type that it has in ``like``.
    So does a column of labels before it. What is an index there becomes one here.
    """
    import narwhals as nw

    frame, times = _top(like), columns[time]
    top = getattr(frame, "native", frame)
    levels = [name for name in columns if _level(frame, name) is not None]
    old = _level(frame, time).to_frame(index=False, name=time) if time in levels else top
    kind = frames.wrap(old).schema.get(time) if frames.is_frame(old) else None
    if kind == nw.Duration:
        times = np.rint(times * 1e6).astype("timedelta64[us]")
    new = _series(frame, times)
    offsets = kind == nw.String and frames.wrap(old)[time].str.contains(_OFFSET).any()
    if zone := "UTC" if offsets else getattr(kind, "time_zone", None):
        new = new.dt.replace_time_zone(zone if local else "UTC").dt.convert_time_zone(zone)
    if times.dtype.kind == "f":
        whole = not (kind and kind.is_float()) and (times == np.rint(times)).all()
        new = new.cast(nw.Int64) if whole else new
    elif kind in (nw.Datetime, nw.Duration):
        new = new.cast(kind)
    elif not (zone or hasattr(top, "index")) and (times == times.astype("datetime64[D]")).all():
        new = new.cast(nw.Date)
    named = {**columns, time: new.to_native()}
    if not frames.is_frame(top):
        named = {str(name): cells for name, cells in named.items()}
    table = nw.from_dict(named, backend=new.implementation).to_native()
    if hasattr(top, "index") and frames.is_frame(top):
        if str(old[time].dtype).startswith("period"):
            table[time] = table[time].dt.to_period(old[time].dt.freq)
        if (series := next(iter(columns))) != time and series in top:
            table[series] = table[series].astype(top[series].dtype)
        if levels:
            return table.set_index(levels).rename_axis([_level(frame, n).name for n in levels])
    return table


def _dates_if_packed(numbers: np.ndarray) -> np.ndarray:
    """Numbers such as 20240131 as dates, if every one of them is a date."""
    known = numbers[seen := ~np.isnan(numbers)]
    if not (len(known) and known.min() > 15e6 and known.max() < 25e6):
        return numbers
    year, month, day = known // 10_000, known // 100 % 100, known % 100
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    dates = np.full(len(numbers), "NaT", "datetime64[us]")
    dates[seen] = months + (day - 1).astype("timedelta64[D]")
    valid = (
        (month >= 1) & (month <= 12) & (day % 1 == 0) & (dates[seen].astype(months.dtype) == months)
    )
    return dates if valid.all() else numbers


def _series(top: Any, values: np.ndarray) -> Any:
    import narwhals as nw

    library: Any = frames.wrap(top).implementation if frames.is_frame(top) else "polars"
    return nw.new_series("cells", values, backend=library)


def _level_name(name: Hashable) -> Hashable:
    return _INDEX if name is None else name


def _level(frame: Any, name: Hashable) -> Any:
    """The level of a pandas index that has this name, unless a column has it."""
    index = getattr(getattr(frame, "native", None), "index", None)
    names = [*map(_level_name, getattr(index, "names", ()))]
    if index is None or name not in names or name in frame.columns:
        return None
    return index.get_level_values(names.index(name))


def _is_dated(dtype: Any) -> bool:
    """Whether this type, of any library, has dates, and not durations or times of day."""
    return str(dtype).lower().startswith(("date", "timestamp", "period"))


def _source(table: Any) -> Any:
    """The opened table. The rows of one group have none, and so no columns."""
    source = table.table if isinstance(table, Rows) else table
    return np.empty((0, 0)) if source is None else opened(source)


def _top(table: Any) -> Any:
    """Some first rows, as an ``OpenFrame`` or a matrix."""
    if is_file(table := _source(table)):
        table = table.first.cells
    elif is_dask(table) and frames.is_frame(table):
        table = table.partitions[0].map_partitions(methodcaller("head", 1000)).compute()
    return as_table(table[:0].compute() if is_dask(table) else table)


def _column(table: Any, name: Hashable) -> Any:
    """The library's own column, of an opened table."""
    if is_file(table):
        return table.whole_column(name)
    table = table if is_dask(table) else as_table(table)
    native, labels = getattr(table, "native", table), frames.column_names(table)
    if (level := _level(_top(table), name)) is not None:
        whole = native.index.compute() if is_dask(table) else native.index
        cells = whole.get_level_values(whole.names.index(level.name)).to_series()
    else:
        label = labels[locate(labels, [name], "column")[0]]
        cells = native[label] if frames.is_frame(table) else table[:, label]
        cells = cells.compute() if is_dask(table) else cells
    is_period = str(getattr(cells, "dtype", "")).startswith("period")
    return cells.dt.to_timestamp() if is_period else cells
