"""Writing files: whole or not at all, and never over something that would be missed."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from spmn_common.errors import InputError, TooLargeError
from spmn_common.file_kinds import Kind, kind_of
from spmn_common.locks import sole_writer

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


def check_output(
    path: PathLike,
    kind: Kind,
    inputs: Iterable[PathLike | None] = (),
    outputs: Iterable[PathLike | None] = (),
) -> None:
    """The one rule for whether content of this kind may be written to a path.

    It may replace an empty file, or one of its own kind that the command does not read. A table
    must be, to the byte, what we last wrote to that path. A command asks before its work, naming
    its inputs and its other outputs, and `atomic_write` asks again at the last moment.
    """
    check_destination(path)
    target = Path(path)
    if any(_is_same(target, Path(each)) for each in outputs if each):
        raise InputError(f"Two outputs name {target}. Give each its own file.")
    if not target.exists():
        return
    # An input may be a folder of files.
    places = target, *target.resolve().parents
    if any(_is_same(place, Path(each)) for each in inputs if each for place in places):
        raise InputError(f"Cannot write {target}: it holds the data. Choose another file.")
    if not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {target}: it is read-only.")
    if not target.stat().st_size:
        return
    if (found := kind_of(target)) != kind:
        cause = f"it holds {found.value}"
        cause += "" if kind == Kind.UNMARKED else f", and not {kind.value}"
    elif kind == Kind.UNMARKED and read_from_cache(_receipt(target)) != _digest(target):
        cause = "it is not known to be an earlier result, or has been edited since"
    else:
        return
    raise InputError(f"Cannot write {target}: {cause}. Choose another file, or delete that one.")


def _is_same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _receipt(path: Path) -> str:
    """The name in the cache for the digest of the unmarked content that we last wrote there."""
    return f"written-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]}"


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def atomic_write(path: PathLike) -> AbstractContextManager[BinaryIO]:
    """A stream whose content becomes `path`, if the block succeeds and `check_output` allows."""

    def replace(scratch: Path, target: Path) -> None:
        kind = kind_of(scratch)
        check_output(path, kind)
        with sole_writer(target):
            _replace(scratch, target)
            if kind == Kind.UNMARKED:
                write_to_cache(_receipt(target), _digest(target))

    return _written_aside(path, replace)


def write_bytes(path: PathLike, content: bytes) -> None:
    with atomic_write(path) as stream:
        stream.write(content)


def overwrite(path: PathLike, content: bytes) -> None:
    """Replace whatever is there. This is for our own files, and never a path that a user names."""
    with _written_aside(path, _replace) as stream:
        stream.write(content)


def read_from_cache(name: str) -> bytes | None:
    with suppress(OSError, RuntimeError):
        return (cache_folder() / name).read_bytes()
    return None


def write_to_cache(name: str, content: bytes) -> None:
    # The cache may be full or read-only, or there may be no home folder.
    with suppress(OSError, RuntimeError, InputError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        overwrite(cache_folder() / name, content)


@contextmanager
def _written_aside(path: PathLike, replace: Callable[[Path, Path], None]) -> Iterator[BinaryIO]:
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
        replace(scratch, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        scratch.unlink(missing_ok=True)


def _replace(scratch: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, scratch)
    scratch.replace(target)


def _unnamed_file(folder: Path) -> BinaryIO | None:
    """One that vanishes if the process is killed. Only Linux has them, and not on every disk."""
    with suppress(AttributeError, OSError):
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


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
