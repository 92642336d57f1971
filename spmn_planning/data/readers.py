"""Data files to frames or trajectories."""

import csv
import gzip
import io
import itertools
import logging
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet
import clevercsv
import pandas as pd
import pyarrow.parquet as pq
from python_calamine import CalamineError

from spmn_common.errors import InputError, TooLargeError, listing
from spmn_common.files import PathLike
from spmn_planning.data.layout import SAMPLE_ROWS, find_layout
from spmn_planning.data.schema import match_name
from spmn_rollouts.trajectories import Trajectories, holds_trajectories, load_trajectories

logger = logging.getLogger("spmn")

MAX_TEXT_BYTES = 2 << 30
PART_ROWS, _PART_CELLS, _SAMPLE_BYTES = 100_000, 5_000_000, 8 << 20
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
    return next(_parts(path, header, sheet, None))


def read_parts(
    path: PathLike, *, header: bool | None = None, sheet: str | None = None
) -> Iterator[Trajectories | pd.DataFrame]:
    """As `read_data`, a part at a time. Text and Parquet may be of any size."""
    return _parts(path, header, sheet, PART_ROWS)


def read_text(path: PathLike) -> str:
    """A plain text file in any common encoding, gzipped or not."""
    with _explained(path):
        return _as_utf8(Path(path), _magic(path).startswith(_GZIP)).decode()


def _parts(
    path: PathLike, header: bool | None, sheet: str | None, rows: int | None
) -> Iterator[Trajectories | pd.DataFrame]:
    file = Path(path)
    if file.is_dir():
        from spmn_rollouts.minari_sets import from_minari

        yield from_minari(file)
        return
    magic = _magic(path)
    if sheet is not None and magic != _ZIP:
        raise InputError(f"{path} is not a workbook, so it has no sheet '{sheet}'.")
    with _explained(path):
        if magic == _PARQUET and holds_trajectories(file):
            yield from load_trajectories(file, rows)
        elif magic == _PARQUET and rows:
            yield from (each.to_pandas() for each in pq.ParquetFile(file).iter_batches(rows))
        elif magic == _PARQUET:
            yield pd.read_parquet(file)
        elif magic == _ZIP:
            yield from _read_workbook(file, header, sheet)
        else:
            yield from _read_delimited(
                file, _opener(file, magic.startswith(_GZIP), rows), header, rows
            )


def _magic(path: PathLike) -> bytes:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    with Path(path).open("rb") as stream:
        return stream.read(4)


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, clevercsv.Error, CalamineError) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from None


def _encoding_of(content: bytes | bytearray) -> str:
    encoding = chardet.detect(content, max_bytes=max(1, len(content)))["encoding"]
    if encoding is None:
        raise ValueError("it is neither Parquet, a workbook nor text.")
    return encoding


def _opener(path: Path, is_gzipped: bool, rows: int | None) -> Callable[[], IO[str]]:
    """A file that is read in parts has its encoding judged by its start."""
    if rows is None or (path.stat().st_size < _SAMPLE_BYTES and not is_gzipped):
        content = _as_utf8(path, is_gzipped)
        return lambda: io.TextIOWrapper(io.BytesIO(content), "utf-8")
    open_file: Any = gzip.open if is_gzipped else open
    with open_file(path, "rb") as stream:
        encoding = _encoding_of(stream.read(_SAMPLE_BYTES)).replace("ascii", "utf-8")
    return lambda: open_file(path, "rt", encoding=encoding)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise TooLargeError(
            f"{path} is over {MAX_TEXT_BYTES >> 30} GB of text. Save it as Parquet."
        )


def _as_utf8(path: Path, is_gzipped: bool) -> bytes:
    _check_size(path, path.stat().st_size)
    content = bytearray()
    with gzip.open(path) if is_gzipped else path.open("rb") as stream:
        while piece := stream.read(_SAMPLE_BYTES):
            content += piece
            _check_size(path, len(content))
    text = content.decode(_encoding_of(content))
    del content
    if "\r" in text:
        text = re.sub(r"\r+\n?", "\n", text)
    return text.encode()


def _read_delimited(
    path: Path, opener: Callable[[], IO[str]], header: bool | None, rows: int | None
) -> Iterator[pd.DataFrame]:
    with opener() as lines:
        sample = "".join(itertools.islice(filter(str.strip, lines), _DIALECT_LINES))
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS, method="consistency")
    separator = (dialect and dialect.delimiter) or ","

    def body(skipped: int, width: int) -> Iterator[pd.DataFrame]:
        with opener() as stream:
            found = pd.read_csv(
                stream,
                sep=separator,
                names=range(width),
                skiprows=skipped,
                dtype="category",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=rows and max(1, min(rows, _PART_CELLS // width)),
            )
            yield from found if rows else [found]

    with opener() as lines:
        yield from _tables(
            path, csv.reader(lines, delimiter=separator, skipinitialspace=True), body, header
        )


def _read_workbook(path: Path, header: bool | None, sheet: str | None) -> Iterator[pd.DataFrame]:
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

    def body(skipped: int, width: int) -> Iterator[pd.DataFrame]:
        yield pd.DataFrame(rows[skipped:], columns=range(width)).astype("category")

    return _tables(path, rows, body, header)


def _tables(
    path: Path,
    rows: Iterable[list[str]],
    body: Callable[[int, int], Iterator[pd.DataFrame]],
    header: bool | None,
) -> Iterator[pd.DataFrame]:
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
    # A separator at the end of each line leaves a last column that is never filled.
    used = max(index for _, cells in sample for index, cell in enumerate(cells, 1) if cell)
    names = first_row if has_header else [str(index) for index in range(max(used, width - 1))]
    for frame in body(skipped, width):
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
    blanks = column.cat.categories.astype(str).str.strip() == ""
    return column.cat.codes.isin([-1, *blanks.nonzero()[0]]) if blanks.any() else column.isna()
