"""What a run has finished so far. Results are read from here alone, so resuming changes none."""

import importlib.metadata
import json
import logging
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import msgspec

from spmn_common.files import overwrite
from spmn_planning.experiment.documents import damaged, read_document

logger = logging.getLogger("spmn")

FORMAT = "spmn-progress"
VERSION = 1


class Origin(msgspec.Struct, frozen=True):
    """What a folder's figures were measured on, and by."""

    inputs: str
    """A digest of the problems and data."""
    release: str

    @classmethod
    def here(cls, inputs: str) -> "Origin":
        return cls(inputs, importlib.metadata.version("spmn-planning"))


class Record(Origin, frozen=True):
    """The content of a progress file."""

    checksum: int
    pieces: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Record":
        record = read_document(path, FORMAT, VERSION, cls)
        if record.checksum != _checksum(record.pieces):
            raise damaged(path)
        return record


class Progress:
    """Pieces of work by name, each with its figures as JSON. Every addition is saved at once."""

    def __init__(self, path: Path, origin: Origin, pieces: dict[str, Any]) -> None:
        self._path = path
        self._origin = origin
        self._pieces = pieces
        self._pending: dict[str, tuple[Sequence[Future[Any]], Callable[[], Any]]] = {}

    def __len__(self) -> int:
        return len(self._pieces)

    def __contains__(self, name: str) -> bool:
        return name in self._pieces

    def get(self, name: str, default: Any = None) -> Any:
        return self._pieces.get(name, default)

    def add(self, name: str, figures: Any) -> None:
        self._pieces[name] = json.loads(json.dumps(figures))
        self.save()

    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self:
            self.add(name, compute())
        return self.get(name)

    def expect(self, name: str, tasks: Sequence[Future[Any]], figures: Callable[[], Any]) -> None:
        """Add `figures()` once all of the tasks have succeeded."""
        self._pending[name] = tasks, figures
        self.collect()

    def submit(self, name: str, start: Callable[..., Future[Any]], *arguments: Any) -> None:
        """Start a task whose result is the piece's figures, unless they are known already."""
        if name not in self:
            task = start(*arguments)
            self.expect(name, [task], task.result)

    def collect(self) -> None:
        """Add the pieces whose tasks are done. A task's error is raised here."""
        for name, (tasks, figures) in list(self._pending.items()):
            if all(task.done() for task in tasks):
                self.add(name, figures())
                del self._pending[name]

    def wait(self) -> None:
        if self._pending:
            logger.info("Waiting for %d measurements.", len(self._pending))
        while self._pending:
            tasks = [task for own, _ in self._pending.values() for task in own if not task.done()]
            wait(tasks, return_when=FIRST_COMPLETED)
            self.collect()

    def save(self) -> None:
        origin = self._origin
        record = Record(origin.inputs, origin.release, _checksum(self._pieces), self._pieces)
        content = {"format": FORMAT, "version": VERSION} | msgspec.structs.asdict(record)
        overwrite(self._path, json.dumps(content).encode())


def _checksum(pieces: Any) -> int:
    return zlib.crc32(json.dumps(pieces).encode())
