"""Where a sheet's table starts, and whether it has a header."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from spmn_planning.data.schema import NOT_AVAILABLE, as_number, fold

SAMPLE_ROWS = 500
_DIGITS = re.compile(r"[-+\u2212]?[\d\s.,]*\d([eE][-+]?\d+)?")

Cells = list[str]


class Layout(NamedTuple):
    titles: int
    """How many of the rows stand above the table."""
    has_header: bool


def find_layout(rows: list[Cells], header: bool | None) -> Layout:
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


def _is_number(cell: str) -> bool:
    return as_number(cell) is not None or bool(_DIGITS.fullmatch(cell))


def _counts_up(row: Cells) -> bool:
    """As in a header of positions or years."""
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
    is_whole_row = len(numbers) == sum(map(_is_number, row))
    likely = len(numbers) > 2 or (len(numbers) == 2 and (numbers[0] == 0 or numbers[0] > 1000))
    return is_whole_row and likely and set(np.diff(numbers)) == {1}
