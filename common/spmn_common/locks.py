"""Taking turns at a file that is changed by being replaced."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from spmn_common.errors import InputError

logger = logging.getLogger("spmn")


class _Version(NamedTuple):
    inode: int
    modified: int

    @classmethod
    def of(cls, file: Path | int) -> "_Version | None":
        with suppress(FileNotFoundError):
            status = os.stat(file)  # noqa: PTH116
            return cls(status.st_ino, status.st_mtime_ns)
        return None


_held: dict[tuple[int, Path], _Version | None] = {}
"""Each file as it was when its turn began, by thread and path."""


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Keep every other writer of ours waiting, so that the block can read a file and replace it.

    The write takes the same turn again, and is refused if another program has got in between.
    """
    target = path.resolve()
    key = threading.get_ident(), target
    if key in _held:
        if _held[key] != _Version.of(target):
            raise InputError(f"{path} was changed meanwhile, so it is left as it is. Try again.")
        yield
        _held[key] = _Version.of(target)
        return
    with _locked(target):
        _held[key] = _Version.of(target)
        try:
            yield
        finally:
            del _held[key]


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The lock is on the file itself, so it leaves nothing behind and ends with its process."""
    # Windows cannot replace a file that is open.
    while sys.platform != "win32" and path.exists():
        with path.open("r+b") as file:
            _wait_for(file)
            # The writer before us may have put another file in its place.
            if _Version.of(file.fileno()) == _Version.of(path):
                yield
                return
    yield


def _wait_for(file: BinaryIO) -> None:
    import fcntl

    with suppress(OSError):  # Some network disks have no locks.
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logger.warning("Waiting for another command to finish with %s.", file.name)
            fcntl.flock(file, fcntl.LOCK_EX)
