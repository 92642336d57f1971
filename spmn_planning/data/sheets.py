"""Delimited text and workbooks, as people save them, to frames of text."""

import csv
import functools
import io
import itertools
import logging
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

import clevercsv
import pandas as pd
from pandas.api.types import union_categoricals
from python_calamine import CalamineError

from spmn_common.errors import listing
from spmn_planning.data.frames import check_table_size
from spmn_planning.data.layout import SAMPLE_ROWS, Cells, find_layout
from spmn_planning.data.schema import match_name
from spmn_planning.data.text_files import (
    check_text_size,
    explained,
    is_short,
    read_text,
    stream_opener,
)

logger = logging.getLogger("spmn")

_CELLS_AT_ONCE = 5_000_000
_DIALECT_LINES, _DIALECT_CHARACTERS = 30, 100_000
_SEPARATORS = [",", ";", "\t", "|"]
_ZIP_DAMAGE = (zipfile.BadZipFile, NotImplementedError, CalamineError)

Body = Callable[[int, list[Cells]], Iterator[pd.DataFrame]]
"""Reads what follows some skipped rows, given a sample of it that is as wide as the table."""


def read_delimited(
    path: Path, header: bool | None, encoding: str | None, rows: int | None
) -> Iterator[pd.DataFrame]:
    """The whole table, or parts of at most this many rows."""
    opener: Callable[[], IO[str]]
    if rows is None or is_short(path):
        content = read_text(path, encoding=encoding).encode()
        length = content.count(b"\n")
        opener = functools.partial(_reading, content)
    else:
        length = 0
        opener = stream_opener(path, encoding)

    def body(skipped: int, sample: list[Cells]) -> Iterator[pd.DataFrame]:
        columns = list(zip(*sample, strict=True))
        check_table_size(path, length, len(columns))
        # Categories save much on a column of few values, and cost much on one of many.
        # Asked for them outright, pandas would turn 007 into 7.
        kinds = [str if len(set(each)) > SAMPLE_ROWS / 2 else object for each in columns]
        with opener() as stream:
            parts = pd.read_csv(
                stream,
                sep=separator,
                names=range(len(columns)),
                skiprows=skipped,
                dtype=dict(enumerate(kinds)),
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=min(rows or _CELLS_AT_ONCE, _CELLS_AT_ONCE // len(columns)),
            )
            coded = map(_with_categories, parts)
            yield from coded if rows else [_joined(list(coded))]

    with explained(path, csv.Error, clevercsv.Error):
        with opener() as lines:
            start = "".join(itertools.islice(filter(str.strip, lines), _DIALECT_LINES))
        dialect = clevercsv.Detector().detect(
            start[:_DIALECT_CHARACTERS], delimiters=_SEPARATORS, method="consistency"
        )
        separator = (dialect and dialect.delimiter) or ","
        with opener() as lines:
            cells = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            yield from _tables(path, cells, body, header)


def _reading(content: bytes) -> IO[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _with_categories(part: pd.DataFrame) -> pd.DataFrame:
    def coded(cells: pd.Series) -> pd.Categorical:
        codes, texts = pd.factorize(cells)
        return pd.Categorical.from_codes(codes, texts.astype(str), validate=False)

    columns = {name: coded(each) if each.dtype == object else each for name, each in part.items()}
    return pd.DataFrame(columns, part.index, copy=False)


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if len(parts) == 1:
        return parts[0]
    columns = {}
    for position, kind in parts[0].dtypes.items():
        pieces = [part.pop(position) for part in parts]
        is_coded = isinstance(kind, pd.CategoricalDtype)
        columns[position] = union_categoricals(pieces) if is_coded else pd.concat(pieces).array
    return pd.DataFrame(columns, copy=False)


def read_workbook(path: Path, header: bool | None, sheet: str | None) -> Iterator[pd.DataFrame]:
    with explained(path, *_ZIP_DAMAGE):
        rows = _sheet_rows(path, sheet)

    def body(skipped: int, sample: list[Cells]) -> Iterator[pd.DataFrame]:
        yield pd.DataFrame(rows[skipped:], columns=range(len(sample[0]))).astype("category")

    return _tables(path, rows, body, header)


def _sheet_rows(path: Path, sheet: str | None) -> list[Cells]:
    with zipfile.ZipFile(path) as archive:
        check_text_size(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as stream, pd.ExcelFile(stream, engine="calamine") as book:
        if not (names := book.sheet_names):
            raise ValueError("it has no sheet.")
        if sheet is None:
            filled = [
                name for name in names if len(book.parse(name, header=None, nrows=SAMPLE_ROWS))
            ]
            sheet = (filled or names)[0]
            if len(filled) > 1:
                logger.warning("Reading the sheet '%s', not: %s.", sheet, listing(filled[1:]))
        cells = book.parse(
            match_name("sheet", sheet, names), header=None, dtype=str, na_filter=False
        )
    return cells.fillna("").to_numpy().tolist()


def _tables(
    path: Path,
    rows: Iterable[Cells],
    body: Body,
    header: bool | None,
) -> Iterator[pd.DataFrame]:
    """Name the columns, and leave out titles and empty rows."""
    numbered = ((number, [cell.strip() for cell in row]) for number, row in enumerate(rows, 1))
    sample = list(itertools.islice((each for each in numbered if any(each[1])), SAMPLE_ROWS))
    if not sample:
        raise ValueError("it is empty.")
    check_table_size(path, len(sample), width := max(len(cells) for _, cells in sample))
    titles, has_header = find_layout([cells for _, cells in sample], header)
    number, first_row = sample[titles]
    if titles:
        logger.info("%s: the table starts in row %d, under a title.", path, number)
    if not has_header and header is None:
        logger.info("%s has no header, so its columns are called 0, 1, 2 and so on.", path)

    skipped = number - (not has_header)
    # A separator at the end of each line leaves a last column that is never filled.
    used = max(index for _, cells in sample for index, cell in enumerate(cells, 1) if cell)
    names = first_row if has_header else [str(index) for index in range(max(used, width - 1))]
    for frame in body(skipped, [cells + [""] * (width - len(cells)) for _, cells in sample]):
        frame.index += skipped + 1
        yield _named(path, frame, names)


def _named(path: Path, frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    is_blank = pd.Series(True, frame.index)
    for position in frame:
        blank = _blank_cells(frame[position])
        is_blank &= blank
        if position >= len(names) and not blank.all():
            raise ValueError(f"line {blank.idxmin()} has more cells than the header.")
        if position < len(names) and not (names[position] or blank.all()):
            logger.warning("%s: column %d has no name, and is left out.", path, position + 1)
    kept = {position: name for position, name in enumerate(names) if name}
    frame = frame[list(kept)].set_axis(list(kept.values()), axis=1)
    return frame[~is_blank.to_numpy()] if is_blank.any() else frame


def _blank_cells(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.fillna("").str.strip() == ""
    blanks = column.cat.categories.astype(str).str.strip() == ""
    return column.cat.codes.isin([-1, *blanks.nonzero()[0]]) if blanks.any() else column.isna()
