"""Tables in Parquet: one file, or a folder of parts."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from spmn_common.errors import InputError
from spmn_planning.data.frames import check_table_size, from_arrow
from spmn_planning.data.text_files import explained, magic_of

MAGIC = b"PAR1"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def parts_in(folder: Path) -> list[Path]:
    """Its Parquet files, with part 2 before part 10. Writers hide their own with `_` or a dot."""

    def is_part(file: Path) -> bool:
        is_hidden = any(each.startswith(("_", ".")) for each in file.relative_to(folder).parts)
        is_parquet = file.is_file() and (file.suffix == ".parquet" or magic_of(file) == MAGIC)
        return is_parquet and not is_hidden

    return sorted(
        filter(is_part, folder.rglob("*")),
        key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file)),
    )


def read_parquet(source: Path, files: list[Path], rows: int | None) -> Iterator[pd.DataFrame]:
    """The whole table, or pieces of at most this many rows. Columns are joined by name."""
    with explained(source, KeyError, TypeError):
        sizes = [pq.read_metadata(file) for file in files]
        check_table_size(source, rows or sum(each.num_rows for each in sizes), sizes[0].num_columns)
        pieces = itertools.chain.from_iterable(_pieces(source, file, rows) for file in files)
        if rows:
            yield from map(from_arrow, pieces)
            return
        first, *rest = pieces
        for file, piece in zip(files[1:], rest, strict=True):
            if odd := set(first.column_names) ^ set(piece.column_names):
                raise InputError(f"Only one of {files[0]} and {file} has the column '{min(odd)}'.")
        whole = pa.concat_tables([first, *rest], promote_options="permissive") if rest else first
        frame = from_arrow(whole)
        yield frame.reset_index(drop=True) if rest else frame


def _pieces(source: Path, file: Path, rows: int | None) -> Iterator[pa.Table]:
    """A folder called `site=east` gives its rows that column, as text."""
    folders = (each.partition("=") for each in file.relative_to(source).parts[:-1])
    partition = {unquote(name): unquote(value) for name, equals, value in folders if equals}
    with pq.ParquetFile(file, page_checksum_verification=True) as opened:
        for piece in map(pa.table, opened.iter_batches(rows)) if rows else [opened.read()]:
            piece.validate(full=True)
            for name in [each for each in partition if each not in piece.column_names]:
                value = None if partition[name] == _HIVE_NULL else partition[name]
                piece = piece.append_column(
                    name, pa.repeat(pa.scalar(value, pa.string()), len(piece))
                )
            yield piece
