"""Text in any common encoding, gzipped or not."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from spmn_common.errors import InputError, TooLargeError
from spmn_common.files import PathLike

MAX_TEXT_BYTES = 2 << 30
SAMPLE_BYTES = 8 << 20
_GZIP = b"\x1f\x8b"


def read_text(path: PathLike) -> str:
    """A plain text file in any common encoding, gzipped or not."""
    content = bytearray()
    with explained(path), _open(path, "rb") as stream:
        check_text_size(path, Path(path).stat().st_size)
        while piece := stream.read(SAMPLE_BYTES):
            content += piece
            check_text_size(path, len(content))
        text = content.decode(_encoding_of(content))
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def stream_text(path: PathLike) -> IO[str]:
    """For a file of any size. Its encoding is judged by its start."""
    with _open(path, "rb") as stream:
        encoding = _encoding_of(stream.read(SAMPLE_BYTES)).replace("ascii", "utf-8")
    return _open(path, "rt", encoding=encoding)


def magic_of(path: PathLike) -> bytes:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    with Path(path).open("rb") as stream:
        return stream.read(4)


def is_short(path: Path) -> bool:
    return path.stat().st_size < SAMPLE_BYTES and not magic_of(path).startswith(_GZIP)


def check_text_size(path: PathLike, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise TooLargeError(
            f"{path} is over {MAX_TEXT_BYTES >> 30} GB of text. Save it as Parquet."
        )


@contextmanager
def explained(path: PathLike, *others: type[Exception]) -> Iterator[None]:
    """Turn what a damaged file makes a library raise into a message."""
    kinds: Any = (ValueError, OSError, EOFError, zlib.error, *others)
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from None


def _open(path: PathLike, mode: str, **options: str) -> IO[Any]:
    opener: Any = gzip.open if magic_of(path).startswith(_GZIP) else open
    return opener(path, mode, **options)


def _encoding_of(content: bytes | bytearray) -> str:
    encoding = chardet.detect(content, max_bytes=max(1, len(content)))["encoding"]
    if encoding is None:
        raise ValueError("it is neither Parquet, a workbook nor text.")
    return encoding
