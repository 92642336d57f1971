"""Frames to files that a spreadsheet can open safely."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from spmn_common.errors import InputError
from spmn_common.files import PathLike, atomic_write, check_destination
from spmn_planning.data.cells import read_cells
from spmn_planning.data.words import FORMULA_STARTS

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_table_destination(path: PathLike) -> None:
    check_destination(path)
    if Path(path).suffix.lower() not in (*_SEPARATORS, ".parquet"):
        raise InputError(f"A table's name must end in .csv, .tsv or .parquet, unlike {path}.")


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV or Parquet, by the name's ending."""
    check_table_destination(path)
    separator = _SEPARATORS.get(Path(path).suffix.lower())
    frame = frame.rename(columns=_inert if separator else str)
    for position, kind in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(kind) and (
            separator or not _is_typed(frame.iloc[:, position])
        ):
            codes, texts = pd.factorize(frame.iloc[:, position].astype(str))
            texts = texts.map(_inert).astype(str) if separator else texts
            frame.isetitem(position, texts.array.take(codes, allow_fill=True))
    with atomic_write(path) as stream:
        if separator:
            frame.to_csv(stream, sep=separator, index=False)
        else:
            frame.to_parquet(stream, index=False)


def _is_typed(cells: pd.Series) -> bool:
    """Whether Parquet has one type for them all, such as dates, or whole numbers with gaps."""
    try:
        return not pa.types.is_dictionary(pa.array(cells).type)
    except (pa.ArrowException, OverflowError):
        return False


def _inert(cell: Any) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = str(cell)
    starts_so = text.startswith(("\t", "\r")) or text.lstrip().startswith(FORMULA_STARTS)
    is_formula = starts_so and len(text) > 1
    return "'" * (is_formula and read_cells([text.strip()]).meanings == [None]) + text
