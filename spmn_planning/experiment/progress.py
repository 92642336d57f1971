"""What a run has finished so far. Results are read from here alone, so resuming changes none."""

import importlib.metadata
import json
import logging
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from spmn_common.errors import InputError
from spmn_common.files import check_file_size, check_format, write_bytes

logger = logging.getLogger("spmn")

FORMAT, VERSION = "spmn-progress", 1
_MAX_BYTES = 256 << 20


class Progress:
    """Pieces of work by name, each with its figures as JSON. Every addition is saved at once."""

    def __init__(self, path: Path, inputs: str) -> None:
        """`inputs` is a digest of the problems and data, which the saved pieces must match."""
        self._path, self._pending = path, dict[str, tuple[Sequence[Future[Any]], Any]]()
        self._origin = {"inputs": inputs, "release": importlib.metadata.version("spmn-planning")}
        self._pieces: dict[str, Any] = {}
        if not path.exists():
            return
        stored = _read(path)
        if stored.get("inputs") != inputs:
            raise InputError(
                f"{path.parent} holds this experiment on other problem or data files. Choose "
                "another folder."
            )
        if stored.get("release") == self._origin["release"]:
            self._pieces = stored["pieces"]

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
        header = {"format": FORMAT, "version": VERSION, "checksum": _checksum(self._pieces)}
        content = header | self._origin | {"pieces": self._pieces}
        write_bytes(self._path, json.dumps(content).encode())


def _read(path: Path) -> dict[str, Any]:
    check_file_size(path, _MAX_BYTES)
    damaged = InputError(f"{path} is damaged. Delete it to run the experiment afresh.")
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise damaged from None
    check_format(path, stored, FORMAT, VERSION)
    if stored.get("checksum") != _checksum(stored.get("pieces")):
        raise damaged
    return stored


def _checksum(pieces: Any) -> int:
    return zlib.crc32(json.dumps(pieces).encode())
