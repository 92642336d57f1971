"""Data files to frames or trajectories."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_planning.data.frames import check_table_size
from spmn_planning.data.text_files import explained, magic_of
from spmn_rollouts.trajectories import Trajectories, holds_trajectories, load_trajectories

PART_ROWS = 100_000
_PARQUET, _ZIP = b"PAR1", b"PK\x03\x04"


def read_data(
    path: PathLike,
    *,
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Trajectories | pd.DataFrame:
    """Read trajectories, a Minari folder, or a table: Parquet, xlsx, or text, gzipped or not.

    The rows of a sheet or a text file are named by their number in it, and cells stay text.

    Args:
        header: Whether the table's first row names its columns. By default, this is detected.
            Without a header they are called 0, 1, 2 and so on.
        sheet: The name of a workbook's sheet. By default, the first that is not empty.
        encoding: That of a text file, such as `cp1251`. By default, this is detected.
    """
    return next(_parts(path, header, sheet, encoding, None, None))


def read_parts(
    path: PathLike,
    *,
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    whole_tables: bool = False,
) -> Iterator[Trajectories | pd.DataFrame]:
    """As `read_data`, a part at a time. Text and Parquet may be of any size."""
    return _parts(path, header, sheet, encoding, None if whole_tables else PART_ROWS, PART_ROWS)


def _parts(
    path: PathLike,
    header: bool | None,
    sheet: str | None,
    encoding: str | None,
    rows: int | None,
    steps: int | None,
) -> Iterator[Trajectories | pd.DataFrame]:
    file = Path(path)
    if file.is_dir():
        from spmn_rollouts.minari_sets import from_minari

        yield from_minari(file)
        return
    magic = magic_of(path)
    if sheet is not None and magic != _ZIP:
        raise InputError(f"{path} is not a workbook, so it has no sheet '{sheet}'.")
    with explained(path, pa.ArrowException):
        if magic == _PARQUET and holds_trajectories(file):
            yield from load_trajectories(file, steps)
        elif magic == _PARQUET:
            yield from _read_parquet(file, rows)
        else:
            # Its libraries take longer to import than most Parquet files take to read.
            from spmn_planning.data import sheets

            if magic == _ZIP:
                yield from sheets.read_workbook(file, header, sheet)
            else:
                yield from sheets.read_delimited(file, header, encoding, rows)


def _read_parquet(path: Path, rows: int | None) -> Iterator[pd.DataFrame]:
    with (
        pq.ParquetFile(path, page_checksum_verification=True) as file,
        explained(path, KeyError, TypeError),
    ):
        check_table_size(path, rows or file.metadata.num_rows, file.metadata.num_columns)
        for part in file.iter_batches(rows) if rows else [file.read()]:
            part.validate(full=True)
            yield part.to_pandas()
