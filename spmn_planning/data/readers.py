"""Data files to frames or trajectories."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from spmn_common.errors import InputError
from spmn_common.files import PathLike
from spmn_planning.data import parquet
from spmn_planning.data.text_files import explained, magic_of
from spmn_rollouts.joining import concatenate
from spmn_rollouts.trajectories import Trajectories, load_trajectories
from spmn_rollouts.trajectory_files import holds_trajectories

PART_ROWS = 100_000
_ZIP = b"PK\x03\x04"
_MINARI_HEADERS = ("data/metadata.json", "metadata.json")


def read_data(
    path: PathLike,
    *,
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Trajectories | pd.DataFrame:
    """Read trajectories, a Minari folder, or a table: Parquet, xlsx, or text, gzipped or not.

    A folder of Parquet parts is one table. The rows of a sheet or a text file are named by their
    number in it. Text stays text, and a workbook's numbers stay numbers.

    Args:
        header: Whether the table's first row names its columns. By default, this is detected.
            Without a header they are called 0, 1, 2 and so on.
        sheet: The name of a workbook's sheet. By default, the first visible one with a table.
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
    source = Path(path)
    is_folder = source.is_dir()
    if is_folder and any((source / each).is_file() for each in _MINARI_HEADERS):
        from spmn_rollouts.minari_sets import from_minari

        yield from_minari(source)
        return
    magic = parquet.MAGIC if is_folder else magic_of(path)
    if sheet is not None and magic != _ZIP:
        raise InputError(f"{path} is not a workbook, so it has no sheet '{sheet}'.")
    with explained(path, pa.ArrowException):
        # Their libraries take longer to import than most Parquet files take to read.
        if magic == _ZIP:
            from spmn_planning.data.workbooks import read_workbook

            yield from read_workbook(source, header, sheet)
        elif magic != parquet.MAGIC:
            from spmn_planning.data.delimited import read_delimited

            yield from read_delimited(source, header, encoding, rows)
        elif not (files := parquet.parts_in(source) if is_folder else [source]):
            raise InputError(f"{path} holds neither Parquet files nor a Minari data set.")
        elif not any(map(holds_trajectories, files)):
            yield from parquet.read_parquet(source, files, rows)
        elif len(files) > 1 and steps is None:
            yield concatenate(part for file in files for part in load_trajectories(file))
        else:
            for file in files:
                yield from load_trajectories(file, steps)
