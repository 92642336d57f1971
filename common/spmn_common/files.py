"""Writing a file so that readers see either the old content or all of the new."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from spmn_common.errors import InputError, TooLargeError

PathLike = str | os.PathLike[str]

SCRATCH = ".spmn-*.tmp"
"""The name that a file has for a moment before it replaces another."""


def cache_folder() -> Path:
    named = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(named or Path.home() / ".cache", "spmn-planning")


def check_destination(path: PathLike) -> None:
    """Refuse, before any long work, a path that cannot become a file."""
    target = Path(path)
    if target.exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "not a regular file"
        raise InputError(f"Cannot write {target}: it is {kind}.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")
    if not os.access(target.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {target}: its folder is read-only.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` only if the block ends without error."""
    check_destination(path)
    target = Path(path).resolve()
    scratch = target.with_name(SCRATCH.replace("*", secrets.token_hex(8)))
    try:
        unnamed = _unnamed_file(target.parent)
        with unnamed or scratch.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if unnamed:
                # With a descriptor, Python calls linkat, which follows this link as link does not.
                os.link(f"/proc/self/fd/{stream.fileno()}", scratch, src_dir_fd=stream.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        scratch.unlink(missing_ok=True)


def _unnamed_file(folder: Path) -> BinaryIO | None:
    """One that vanishes if the process is killed. Only Linux has them, and not on every disk."""
    with suppress(AttributeError, OSError):
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def write_bytes(path: PathLike, content: bytes) -> None:
    with atomic_write(path) as stream:
        stream.write(content)


def check_file_size(path: PathLike, most: int) -> None:
    if Path(path).stat().st_size > most:
        raise TooLargeError(f"{path} is larger than the limit of {most >> 20:,} MB.")


def check_format(path: PathLike, header: object, name: str, version: int) -> None:
    """Refuse a file whose header is of another format, or of a later version of this one."""
    if not isinstance(header, dict) or header.get("format") != name:
        raise InputError(f"{path} is not an {name} file.")
    if not isinstance(found := header.get("version"), int) or found < 1:
        raise InputError(f"{path} is damaged: it has no format version.")
    if found > version:
        raise InputError(
            f"{path} has {name} format version {found}, and this release reads up to version "
            f"{version}. Upgrade spmn-planning."
        )
