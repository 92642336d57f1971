"""Whatever users pass as a table, and which of its columns are a schema's variables."""

import os
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from spmn_common.errors import InputError, TooLargeError, unknown_name
from spmn_planning.data.schema import Schema, fold, match_name
from spmn_planning.data.table import Table
from spmn_planning.data.unrolled import wide_frame
from spmn_rollouts.trajectories import ENDED, Trajectories

Data: TypeAlias = Trajectories | pd.DataFrame | np.ndarray | Table

MAX_COLUMNS, MAX_CELLS = 100_000, 2_000_000_000


def check_table_size(path: object, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise TooLargeError(
            f"{path} has {rows:,} rows of {columns:,} columns. The limits are {MAX_COLUMNS:,} "
            f"columns and {MAX_CELLS:,} cells."
        )


def as_frame(data: Data) -> pd.DataFrame:
    if isinstance(data, str | os.PathLike):
        raise InputError(f"Data is needed here, not a file name. Use read_data({str(data)!r}).")
    frame = wide_frame(data) if isinstance(data, Trajectories) else pd.DataFrame(data, copy=False)
    if frame.empty:
        raise InputError("The table has no rows.")
    return frame.infer_objects() if isinstance(data, np.ndarray) and data.dtype == object else frame


def is_bare(data: object) -> bool:
    """Whether it can only be an array of some kind, whose columns have no names."""
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        return False
    named = Trajectories | Table | pd.DataFrame | Mapping | str | os.PathLike
    return hasattr(data, "toarray") or not isinstance(data, named)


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
