"""Delimited text, as people save it, to frames of text."""

import csv
import functools
import io
import itertools
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import clevercsv
import pandas as pd
from pandas.api.types import union_categoricals

from spmn_planning.data.cells import TWO_WAY, decimal_marks, read_cells
from spmn_planning.data.frames import check_table_size
from spmn_planning.data.layout import SAMPLE_ROWS, Cells, named_tables
from spmn_planning.data.text_files import explained, is_short, read_text, stream_opener

logger = logging.getLogger("spmn")

_CELLS_AT_ONCE = 5_000_000
_DIALECT_LINES = 30
_DIALECT_CHARACTERS = 100_000
_SEPARATORS = [",", ";", "\t", "|"]
_SEPARATING = re.compile("[,;\t|]")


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
        grouped = [] if separator == "," else _grouped_columns(path, columns)

        def checked(part: pd.DataFrame) -> pd.DataFrame:
            for each in grouped:
                plain = part[each].str.replace(r"(?<=\d)\.(?=\d{3}\b)", "", regex=True)
                part[each] = plain.astype(kinds[each])
            part = _with_categories(part)
            _refuse_swallowed_rows(part, separator, skipped + 1)
            return part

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
            coded = map(checked, parts)
            yield from coded if rows else [_joined(list(coded))]

    with explained(path, csv.Error, clevercsv.Error):
        with opener() as lines:
            separator = _separator([*itertools.islice(filter(str.strip, lines), _DIALECT_LINES)])
        with opener() as lines:
            cells = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            yield from named_tables(path, cells, body, header)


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


def _separator(lines: list[str]) -> str:
    """From the first lines. If spaces or nothing part the cells, a number's comma is its own."""
    starts = [each[:_DIALECT_CHARACTERS].strip() for each in lines if not each.startswith("#")]
    cells = [[*filter(None, next(csv.reader([each], delimiter=" ")))] for each in starts]
    has_others = any(_SEPARATING.search(cell) for row in cells[:1] for cell in row) or any(
        _SEPARATING.search(cell) and read_cells([cell]).meanings == [None]
        for row in cells[1:]
        for cell in row
    )
    if not has_others and len(widths := set(map(len, cells))) == 1:
        if widths != {1}:
            return " "
        if len(lines) > 1 and decimal_marks(starts).keys() == {","}:
            return ";"
    start = "".join(lines)[:_DIALECT_CHARACTERS]
    dialect = clevercsv.Detector().detect(start, delimiters=_SEPARATORS, method="consistency")
    return (dialect and dialect.delimiter) or ","


def _refuse_swallowed_rows(part: pd.DataFrame, separator: str, first_line: int) -> None:
    """Between two stray quotes, whole rows pass for one cell's text."""
    # In prose, a comma comes before a space or ends a line.
    between = re.compile(re.escape(separator) + ("(?! |$)" if part.shape[1] == 2 else "(?! )"))
    for position, cells in part.items():
        texts = cells.cat.categories if cells.dtype == "category" else pd.Index(cells)
        for text in texts[texts.str.contains("\n", regex=False, na=False)]:
            first, *inner, last = (len(between.findall(line)) for line in text.split("\n"))
            rows = [each for each in inner if each]
            is_one_row = position + first == part.shape[1] - 1 > 0 and (rows or last == position)
            if is_one_row and set(rows) <= {part.shape[1] - 1}:
                raise ValueError(
                    f"a quote in line {first_line + (cells == text).idxmax()} takes in the next "
                    f"{len(inner) + 1} lines. Remove it, or double it and put its cell in quotes."
                )


def _grouped_columns(path: Path, columns: list[tuple[str, ...]]) -> list[int]:
    """Those whose points can only part thousands, since the file writes decimals with commas."""
    doubtful = {}
    for position, column in enumerate(columns):
        marked = [cell for cell in column[1:] if "." in cell or "," in cell]
        if marked and all("." in cell and TWO_WAY.fullmatch(cell) for cell in marked):
            doubtful[position] = marked[0]
    marks = decimal_marks([*itertools.chain(*columns)] if doubtful else [])
    if doubtful and not marks:
        cell = next(iter(doubtful.values()))
        logger.warning(
            "%s: the point in '%s' could part thousands. Remove any that do.", path, cell
        )
    return [*doubtful] if marks.keys() == {","} else []
