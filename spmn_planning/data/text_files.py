"""Text in any common encoding, gzipped or not."""

import codecs
import gzip
import logging
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from spmn_common.errors import InputError, TooLargeError
from spmn_common.files import PathLike

logger = logging.getLogger("spmn")

MAX_TEXT_BYTES = 2 << 30
SAMPLE_BYTES = 8 << 20
_GZIP = b"\x1f\x8b"
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1252", "cp932", "gb18030", "cp949", "big5hkscs")
"""A table's few words cannot tell one single-byte code page from another: with Cyrillic among
these, one Western word in seven is misread. So Western stands for them all."""


def read_text(path: PathLike, *, encoding: str | None = None) -> str:
    """A plain text file, gzipped or not. Unless it is given, the encoding is detected."""
    content = bytearray()
    with explained(path), _open(path, "rb") as stream:
        check_text_size(path, Path(path).stat().st_size)
        while piece := stream.read(SAMPLE_BYTES):
            content += piece
            check_text_size(path, len(content))
        text = content.decode(_codec(encoding or _detected(path, content)))
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def stream_opener(path: PathLike, encoding: str | None) -> Callable[[], IO[str]]:
    """For a file of any size. Its encoding is judged by its start."""
    with explained(path), _open(path, "rb") as stream:
        codec = _codec(encoding or _detected(path, stream.read(SAMPLE_BYTES)))
    return lambda: _open(path, "rt", encoding=codec)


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
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {path}: {error}. Give its --encoding.") from None
    except kinds as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from None


def _open(path: PathLike, mode: str, **options: str) -> IO[Any]:
    opener: Any = gzip.open if magic_of(path).startswith(_GZIP) else open
    return opener(path, mode, **options)


def _detected(path: PathLike, content: bytes | bytearray) -> str:
    encoding = chardet.detect(
        content,
        max_bytes=max(1, len(content)),
        include_encodings=_UNICODE + _CODE_PAGES,
        no_match_encoding="utf-8",
    )["encoding"]
    if encoding is None:
        raise ValueError("it is neither Parquet, a workbook nor text.")
    if codecs.lookup(encoding).name not in _UNICODE:
        logger.warning("Reading %s as %s. If letters look wrong, give --encoding.", path, encoding)
    return encoding


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"Unknown encoding '{encoding}'. Try utf-8, cp1252 or cp1251.") from None
    # A byte-order mark is no part of the text, and a file that starts as ASCII may not stay so.
    return "utf-8-sig" if codecs.lookup(encoding).name in ("ascii", "utf-8") else encoding
