"""Data files to frames or trajectories."""

import csv
import gzip
import io
import itertools
import logging
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import chardet
import clevercsv
import pandas as pd
from python_calamine import CalamineError

from spmn_common.errors import InputError, TooLargeError, listing
from spmn_common.files import PathLike
from spmn_planning.data.layout import SAMPLE_ROWS, find_layout
from spmn_planning.data.schema import match_name
from spmn_rollouts.trajectories import Trajectories, holds_trajectories, load_trajectories

logger = logging.getLogger("spmn")

MAX_TEXT_BYTES = 2 << 30
_DIALECT_LINES = 30
_SEPARATORS = [",", ";", "\t", "|"]
_PARQUET, _GZIP, _ZIP = b"PAR1", b"\x1f\x8b", b"PK\x03\x04"
_DAMAGE = (ValueError, OSError, EOFError, csv.Error, zlib.error, zipfile.BadZipFile)


def read_data(
    path: PathLike, *, header: bool | None = None, sheet: str | None = None
) -> Trajectories | pd.DataFrame:
    """Read trajectories, a Minari folder, or a table: Parquet, xlsx, or text, gzipped or not.

    The rows of a sheet or a text file are named by their number in it, and cells stay text.

    Args:
        header: Whether the table's first row names its columns. By default, this is detected.
            Without a header they are called 0, 1, 2 and so on.
        sheet: The name of a workbook's sheet. By default, the first that is not empty.
    """
    file = Path(path)
    if file.is_dir():
        from spmn_rollouts.minari_sets import from_minari

        return from_minari(file)
    if not file.is_file():
        raise InputError(f"There is no file {path}.")
    with file.open("rb") as stream:
        magic = stream.read(4)
    if sheet is not None and magic != _ZIP:
        raise InputError(f"{path} is not a workbook, so it has no sheet '{sheet}'.")
    try:
        if magic == _PARQUET:
            return load_trajectories(file) if holds_trajectories(file) else pd.read_parquet(file)
        if magic == _ZIP:
            return _read_workbook(file, header, sheet)
        return _read_text(file, _as_utf8(file, magic.startswith(_GZIP)), header)
    except InputError:
        raise
    except (*_DAMAGE, clevercsv.Error, CalamineError) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise TooLargeError(
            f"{path} is over {MAX_TEXT_BYTES >> 30} GB of text. Save it as Parquet."
        )


def _as_utf8(path: Path, is_gzipped: bool) -> bytes:
    _check_size(path, path.stat().st_size)
    with gzip.open(path) if is_gzipped else path.open("rb") as stream:
        content = stream.read(MAX_TEXT_BYTES + 1)
    _check_size(path, len(content))
    encoding = chardet.detect(content, max_bytes=max(1, len(content)))["encoding"]
    if encoding is None:
        raise ValueError("it is neither Parquet, a workbook nor delimited text.")
    text = content.decode(encoding)
    del content
    if "\r" in text:
        text = re.sub(r"\r+\n?", "\n", text)
    return text.encode()


def _read_text(path: Path, content: bytes, header: bool | None) -> pd.DataFrame:
    def lines() -> Iterable[str]:
        return map(bytes.decode, io.BytesIO(content))

    sample = "".join(itertools.islice(filter(str.strip, lines()), _DIALECT_LINES))
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS, method="consistency")
    separator = (dialect and dialect.delimiter) or ","

    def body(skipped: int, width: int) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            names=range(width),
            skiprows=skipped,
            dtype="category",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )

    rows = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    return _table(path, rows, body, header)


def _read_workbook(path: Path, header: bool | None, sheet: str | None) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as stream, pd.ExcelFile(stream, engine="calamine") as book:
        names = book.sheet_names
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
    rows = cells.fillna("").to_numpy().tolist()

    def body(skipped: int, width: int) -> pd.DataFrame:
        return pd.DataFrame(rows[skipped:], columns=range(width)).astype("category")

    return _table(path, rows, body, header)


def _table(
    path: Path,
    rows: Iterable[list[str]],
    body: Callable[[int, int], pd.DataFrame],
    header: bool | None,
) -> pd.DataFrame:
    """Name the columns, and leave out titles and empty rows. `body` reads from some row on."""
    numbered = ((number, [cell.strip() for cell in row]) for number, row in enumerate(rows, 1))
    sample = list(itertools.islice((each for each in numbered if any(each[1])), SAMPLE_ROWS))
    if not sample:
        raise ValueError("it is empty.")
    titles, has_header = find_layout([cells for _, cells in sample], header)
    number, first_row = sample[titles]
    if titles:
        logger.info("%s: the table starts in row %d, under a title.", path, number)
    if not has_header and header is None:
        logger.info("%s has no header, so its columns are called 0, 1, 2 and so on.", path)

    skipped, width = number - (not has_header), max(len(cells) for _, cells in sample)
    frame = body(skipped, width)
    frame.index += skipped + 1
    is_blank = pd.Series(True, frame.index)
    names = dict(enumerate(first_row if has_header else map(str, range(width))))
    for position in range(width):
        blank = _blank_cells(frame[position])
        is_blank &= blank
        if not blank.all():
            if position not in names:
                raise ValueError(f"line {blank.idxmin()} has more cells than the header.")
            if not names[position]:
                logger.warning("%s: column %d has no name, and is left out.", path, position + 1)
        elif not has_header and position == width - 1:
            # What a separator at the end of each line leaves behind.
            names[position] = ""
    names = {position: name for position, name in names.items() if name}
    frame = frame[list(names)].set_axis(list(names.values()), axis=1)
    return frame[~is_blank.to_numpy()] if is_blank.any() else frame


def _blank_cells(column: pd.Series) -> pd.Series:
    blanks = column.cat.categories.astype(str).str.strip() == ""
    return column.cat.codes.isin([-1, *blanks.nonzero()[0]]) if blanks.any() else column.isna()
