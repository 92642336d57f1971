"""The cells of a workbook's sheet, as its user sees them."""

import datetime as dt
import logging
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from spmn_common.errors import listing
from spmn_planning.data.cells import WHOLE_FLOATS
from spmn_planning.data.frames import SOURCE_NOTE
from spmn_planning.data.layout import SAMPLE_ROWS, Cells, named_tables
from spmn_planning.data.text_files import check_text_size, explained
from spmn_planning.data.words import match_name

logger = logging.getLogger("spmn")

_DAMAGE = (zipfile.BadZipFile, NotImplementedError, CalamineError)


def read_workbook(path: Path, header: bool | None, sheet: str | None) -> Iterator[pd.DataFrame]:
    with explained(path, *_DAMAGE):
        with zipfile.ZipFile(path) as archive:
            check_text_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            chosen, others = _chosen_sheet(book, sheet)
            rows = _rows(chosen)
    note = f"The sheet '{chosen.name}' was read, and not: {listing(others)}. --sheet names another."
    if others and sheet is None:
        logger.warning("%s", note)

    def body(skipped: int, sample: list[Cells]) -> Iterator[pd.DataFrame]:
        yield pd.DataFrame(rows[skipped:], columns=range(len(sample[0])), dtype=object)

    for frame in named_tables(path, ([*map(str, row)] for row in rows), body, header):
        frame.attrs = {SOURCE_NOTE: note} if others else {}
        yield frame


def _chosen_sheet(book: CalamineWorkbook, name: str | None) -> tuple[CalamineSheet, list[str]]:
    """By default, the first visible one that holds a table. Also the names of the others in use."""
    known = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in known]
    if name is not None:
        name = names[match_name("sheet", name, names)]
        return book.get_sheet_by_name(name, load_merged_cells=True), []
    sheets = [
        book.get_sheet_by_name(each.name, load_merged_cells=True)
        for each in known
        if each.visible == SheetVisibleEnum.Visible
    ]
    if not sheets:
        raise ValueError("it has no visible sheet.")
    chosen = max(sheets, key=lambda each: (_holds_table(each), each.height > 0))
    return chosen, [each.name for each in sheets if each.height and each is not chosen]


def _holds_table(sheet: CalamineSheet) -> bool:
    """Notes have one cell to a row."""
    rows = sheet.to_python(nrows=SAMPLE_ROWS)
    return sum(len(row) - row.count("") > 1 for row in rows) > 1


def _rows(sheet: CalamineSheet) -> list[list[Any]]:
    found = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[*map(_plain, row)] for row in found]
    # A merged cell holds for each of its rows. Across columns it is a heading, and stays one cell.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1] if rows and left < len(rows[0]) else ():
            row[left] = rows[top][left]
    return rows


def _plain(cell: Any) -> Any:
    """Numbers stay numbers, so that they are never mistaken for text that only looks the same."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < WHOLE_FLOATS else cell
    if isinstance(cell, CellError):
        return cell.value
    return str(cell) if isinstance(cell, bool | dt.date | dt.time) else cell
