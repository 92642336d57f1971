"""Whatever users pass as a table, and which of its columns are a schema's variables."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from spmn_common.errors import InputError, TooLargeError, unknown_name
from spmn_planning.data.schema import Schema
from spmn_planning.data.table import Table
from spmn_planning.data.unrolled import wide_frame
from spmn_planning.data.words import fold, match_name
from spmn_rollouts.trajectories import ENDED, Trajectories

Data: TypeAlias = Trajectories | pd.DataFrame | np.ndarray | Table
"""Or any other library's data frame."""

SOURCE_NOTE = "spmn note"
"""The entry of a frame's `attrs` that says where else a missing column might be."""
MAX_COLUMNS, MAX_CELLS = 100_000, 2_000_000_000


def check_table_size(path: object, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise TooLargeError(
            f"{path} has {rows:,} rows of {columns:,} columns. The limits are {MAX_COLUMNS:,} "
            f"columns and {MAX_CELLS:,} cells."
        )


def as_frame(data: Any) -> pd.DataFrame:
    """The one way in for a table. Any library's frame keeps its names, and all of its digits."""
    if isinstance(data, str | os.PathLike):
        raise InputError(f"Data is needed here, not a file name. Use read_data({str(data)!r}).")
    if isinstance(data, Trajectories):
        frame = wide_frame(data)
    elif (arrow := _as_arrow(data)) is not None:
        frame = from_arrow(arrow)
    else:
        frame = pd.DataFrame(data, copy=False)
        frame.attrs = data.attrs if isinstance(data, pd.DataFrame) else {}
    if frame.empty:
        raise InputError("The table has no rows.")
    return frame.infer_objects() if isinstance(data, np.ndarray) and data.dtype == object else frame


def from_arrow(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Whole numbers stay whole beside empty cells. A stored index that has a name is a column."""
    frame = table.to_pandas(integer_object_nulls=True)
    return frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame


def _as_arrow(data: Any) -> pa.Table | None:
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list | Mapping):
        return None
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        return frame.lazy().collect().to_arrow()
    return pa.table(data) if hasattr(data, "__arrow_c_stream__") else None


def is_bare(data: Any) -> bool:
    """Whether it can only be an array of some kind, whose columns have no names."""
    if isinstance(data, list | tuple):
        return not (data and (isinstance(data[0], Mapping) or hasattr(data[0], "_fields")))
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    is_named = isinstance(data, Trajectories | Table | Mapping | str | os.PathLike)
    is_frame = any(hasattr(type(data), name) for name in ("columns", "schema"))
    return hasattr(data, "toarray") or not (is_named or is_frame)


def with_index(frame: pd.DataFrame, wanted: Sequence[str] | None = None) -> pd.DataFrame:
    """With the named levels of its index as its last columns: all, or those that are wanted."""
    for level, name in enumerate(frame.index.names):
        key = fold(str(name))
        is_wanted = name is not None and (wanted is None or key in map(fold, wanted))
        if is_wanted and key not in map(fold, column_names(frame)):
            frame = frame.copy(deep=False)
            frame[name] = frame.index.get_level_values(level)
    return frame


@contextmanager
def naming_source(frame: pd.DataFrame) -> Iterator[None]:
    """Add what the reader knows, such as a workbook's other sheets, to an unknown name's error."""
    try:
        yield
    except InputError as error:
        if SOURCE_NOTE not in frame.attrs:
            raise
        raise InputError(f"{error} {frame.attrs[SOURCE_NOTE]}") from None


def column_position(frame: pd.DataFrame, name: str) -> int:
    with naming_source(frame):
        return match_name("column", name, column_names(frame))


def column_names(frame: pd.DataFrame) -> list[str]:
    return [str(name).strip() for name in frame.columns]


def positions_of(frame: pd.DataFrame, schema: Schema, partial: bool) -> list[int | None]:
    """Each variable's column, by name, or by position if either side has no names."""
    names, plain = column_names(frame), [str(index) for index in range(len(schema.names))]
    if len(names) == len(plain) and set(names) != set(schema.names):
        if plain in (names, schema.names):
            return list(range(len(names)))
    elif names == [str(index) for index in range(len(names))] and not (
        set(names) >= set(schema.names) or (partial and set(names) <= set(schema.names))
    ):
        raise InputError(f"The model has {len(plain)} columns, and the table has {len(names)}.")
    exact = {name: index for index, name in enumerate(names)}
    exact = exact if len(exact) == len(names) else {}
    folded = set(map(fold, names))
    if partial and not folded.intersection(map(fold, schema.names)):
        raise unknown_name("variable", names[0], schema.names)

    def position(name: str) -> int | None:
        if fold(name) not in folded and (partial or name.startswith(ENDED)):
            return None
        return exact[name] if name in exact else match_name("column", name, names)

    with naming_source(frame):
        return [position(name) for name in schema.names]


def columns_of(frame: pd.DataFrame) -> list[pd.Series]:
    """A matrix of bytes that lies row by row is far quicker to turn in blocks than by columns."""
    series = [each for _, each in frame.items()]
    kind = series[0].dtype
    if kind in (np.int8, np.uint8, np.bool_) and not series[0].to_numpy().flags.contiguous:
        alike = np.flatnonzero(frame.dtypes == kind)
        values = frame.select_dtypes(kind).to_numpy()
        turned = np.empty(values.shape, kind, order="F")
        for start in range(0, len(values), 2048):
            turned[start : start + 2048] = values[start : start + 2048]
        for position, column in zip(alike, turned.T, strict=True):
            series[position] = pd.Series(column, frame.index, copy=False)
    return series
