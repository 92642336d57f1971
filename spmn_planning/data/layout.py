"""Where a sheet's table starts and ends, and whether it has a header."""

import functools
import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from spmn_planning.data.cells import NOT_AVAILABLE, read_cells
from spmn_planning.data.frames import check_table_size
from spmn_planning.data.words import fold

logger = logging.getLogger("spmn")

SAMPLE_ROWS = 500
_TOTAL = re.compile(r"((grand|overall) )?(totals?|totale|totaal|sum|summe|gesamt|average|mean):?")

Cells = list[str]
Body = Callable[[int, list[Cells]], Iterator[pd.DataFrame]]
"""Reads what follows some skipped rows, given a sample of it that is as wide as the table."""


class Layout(NamedTuple):
    titles: int
    """How many of the rows stand above the table."""
    has_header: bool


def named_tables(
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
    titles, has_header = _find_layout([cells for _, cells in sample], header)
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
        yield _without_total(path, _named(path, frame, names))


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
        return column.fillna("").astype(str).str.strip() == ""
    blanks = column.cat.categories.astype(str).str.strip() == ""
    return column.cat.codes.isin([-1, *blanks.nonzero()[0]]) if blanks.any() else column.isna()


def _without_total(path: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """A last row that starts with a word such as Total, which no other row has, is no case."""
    cells = (
        [fold(str(each)) for each in frame.iloc[-1].astype(object).fillna("")]
        if len(frame) > 1
        else []
    )
    filled = [position for position, cell in enumerate(cells) if cell]
    if not (filled and _TOTAL.fullmatch(cells[filled[0]])):
        return frame
    if cells[filled[0]] in {fold(str(each)) for each in frame.iloc[:-1, filled[0]].unique()}:
        return frame
    logger.warning("%s: row %d sums up the others, and is left out.", path, frame.index[-1])
    return frame.iloc[:-1]


def _find_layout(rows: list[Cells], header: bool | None) -> Layout:
    """Judge by a sheet's first rows that are not empty, unless `header` settles it.

    The table starts at the first row that reaches as far to the right as most do.
    """
    extents = [max(index for index, cell in enumerate(row, 1) if cell) for row in rows]
    usual = Counter(reversed(extents)).most_common(1)[0][0]
    start = next(index for index, extent in enumerate(extents) if extent >= usual)
    if header is None:
        header = not _is_data(rows[start], rows[start + 1 :])
    while not header and start and _is_data(rows[start - 1], rows[start:]):
        start -= 1
    if not header and start and extents[start - 1] > max(1, usual / 2):
        # Too full for a title: a header that lacks a name or two.
        return Layout(start - 1, True)
    return Layout(start, header)


def _is_data(row: Cells, below: list[Cells]) -> bool:
    """Whether a row's cells are like those beneath them."""
    votes, unseen_numbers = 0, []
    for index, cell in enumerate(row):
        column = [each[index] for each in below if index < len(each) and each[index]]
        column = [each for each in column if fold(each) not in NOT_AVAILABLE]
        if not cell or not column or fold(cell) in NOT_AVAILABLE:
            continue
        if np.mean([_is_number(each) for each in column]) < 0.9:
            repeats = len(set(column)) < len(column) / 2
            votes += 1 if cell in column else -1 * repeats
        elif not _is_number(cell):
            return False
        else:
            votes += 1
            unseen_numbers += [] if cell in column else [cell]
    return votes > 0 and not (unseen_numbers and _counts_up(row))


@functools.lru_cache(maxsize=4096)
def _is_number(cell: str) -> bool:
    """Or a date or a time."""
    return read_cells([cell]).meanings != [None]


def _counts_up(row: Cells) -> bool:
    """As in a header of positions or years."""
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
    is_whole_row = len(numbers) == sum(map(_is_number, row))
    likely = len(numbers) > 2 or (len(numbers) == 2 and (numbers[0] == 0 or numbers[0] > 1000))
    return is_whole_row and likely and set(np.diff(numbers)) == {1}
