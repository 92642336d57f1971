"""Writing a file so that readers see either the old content or all of the new."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from spmn_common.errors import InputError

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike) -> None:
    """Refuse, before any long work, a path that cannot become a file."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"Cannot write {target}: it is a folder.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` only if the block ends without error."""
    check_destination(path)
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with scratch.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as stream:
        stream.write(text.encode())


def check_format(path: PathLike, header: object, name: str, version: int) -> None:
    """Refuse a file whose header is of another format, or of a later version of this one."""
    if not isinstance(header, dict) or header.get("format") != name:
        raise InputError(f"{path} is not an {name} file.")
    if header.get("version") not in range(1, version + 1):
        raise InputError(
            f"{path} has {name} format version {header.get('version')}, and this release reads "
            f"up to version {version}. Upgrade spmn-planning."
        )
