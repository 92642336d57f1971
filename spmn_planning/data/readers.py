"""Data files to frames or trajectories."""

import csv
import io
import itertools
import re
from collections import Counter
from pathlib import Path

import chardet
import clevercsv
import pandas as pd

from spmn_common.errors import InputError, TooLargeError
from spmn_common.files import PathLike
from spmn_rollouts.trajectories import Trajectories, holds_trajectories, load_trajectories

MAX_TEXT_BYTES = 2 << 30
_SAMPLE_LINES = 60
_SEPARATORS = [",", ";", "\t", "|"]


def read_data(path: PathLike) -> Trajectories | pd.DataFrame:
    """Read trajectories, a Parquet table, or a delimited text file with a header."""
    file = Path(path)
    if not file.is_file():
        raise InputError(f"There is no file {path}.")
    with file.open("rb") as stream:
        is_parquet = stream.read(4) == b"PAR1"
    try:
        if is_parquet:
            return load_trajectories(file) if holds_trajectories(file) else pd.read_parquet(file)
        if file.stat().st_size > MAX_TEXT_BYTES:
            raise TooLargeError(
                f"{path} is over {MAX_TEXT_BYTES >> 30} GB of text. Save it as Parquet."
            )
        return _read_text(file)
    except InputError:
        raise
    except (ValueError, OSError, csv.Error, clevercsv.Error) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from None


def _read_text(path: Path) -> pd.DataFrame:
    """Each row is named by its line in the file. No word, such as `NA`, counts as missing."""
    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=max(1, len(content)))["encoding"]
    if encoding is None:
        raise ValueError("it is neither Parquet nor delimited text.")
    text = re.sub(r"\r+\n?", "\n", content.decode(encoding))
    lines = list(itertools.islice(filter(str.strip, io.StringIO(text)), _SAMPLE_LINES))
    dialect = clevercsv.Detector().detect(
        "".join(lines), delimiters=_SEPARATORS, method="consistency"
    )
    separator = (dialect and dialect.delimiter) or ","

    # The header is the first row that is as full as most. What stands above it is a title.
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise ValueError("it is empty.")
    usual = Counter(filter(None, reversed(filled))).most_common(1)[0][0]
    stream = io.StringIO(text)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    header = next(row for row in reader if sum(bool(cell.strip()) for cell in row) > usual / 2)
    width = max(map(len, rows))
    frame = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        header=None,
        names=range(width),
        skiprows=reader.line_num,
        dtype="category",
        low_memory=False,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    frame.index += reader.line_num + 1
    blank = pd.DataFrame({position: _blank_cells(frame[position]) for position in range(width)})
    names = [name.strip() for name in header] + [""] * (width - len(header))
    for position in range(len(header), width):
        if not blank[position].all():
            raise ValueError(f"line {blank[position].idxmin()} has more cells than the header.")
    frame.columns = names
    return frame.loc[~blank.all(axis=1).to_numpy(), [bool(name) for name in names]]


def _blank_cells(column: pd.Series) -> pd.Series:
    blanks = [each for each in column.cat.categories if isinstance(each, str) and not each.strip()]
    return column.isna() | column.isin(blanks)
