"""The run folder. It holds one experiment, and one run at a time may write to it."""

import glob
import itertools
import json
import re
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import tomli_w

from spmn_common.errors import InputError
from spmn_common.files import SCRATCH, PathLike, check_format, write_bytes
from spmn_planning.data.writers import write_table
from spmn_planning.experiment.config import Config
from spmn_planning.experiment.progress import Progress
from spmn_planning.experiment.results import Results

FORMAT, VERSION = "spmn-run", 1
_RUNS = Path("runs")
_FIRST_LINE = re.compile(rf"# ({FORMAT}) version (\d{{1,9}})\n")
_LOCK, _CONFIG, _PROGRESS, _SECONDS = ".lock", "config.toml", "progress.json", "seconds"


class RunFolder:
    def __init__(self, path: Path, config: Config, progress: Progress) -> None:
        self.path, self.progress, self._titles = path, progress, config.titles

    @property
    def seconds(self) -> float | None:
        """What the sitting that finished the run took, or None if none has."""
        return self.progress.get(_SECONDS)

    def model_path(self, title: str, name: str) -> Path:
        return self._subfolder("models", title) / f"{name}.spmn"

    def save_results(self, results: Results) -> None:
        from spmn_planning.experiment.report import write_report

        header = {"format": FORMAT, "version": VERSION}
        document = json.dumps(header | results.to_json(), indent=2)
        write_bytes(self.path / "results.json", document.encode())
        write_table(results.to_frame(), self.path / "profile.csv")
        write_report(results, self.path / "report.html", lambda t: self._subfolder("plots", t))
        if not results.interrupted:
            self.progress.add(_SECONDS, results.seconds)

    def _subfolder(self, kind: str, title: str) -> Path:
        safe = re.sub(r"[^\w-]", "_", title)[:100].encode()[:200].decode(errors="ignore")
        # Some disks take names that differ only in case for the same.
        is_own = safe == title and [*map(str.lower, self._titles)].count(title.lower()) == 1
        folder = self.path / kind / (safe if is_own else f"{safe}-{self._titles.index(title)}")
        folder.mkdir(parents=True, exist_ok=True)
        return folder


@contextmanager
def open_folder(
    path: PathLike | None, name: str, config: Config, inputs: str
) -> Iterator[RunFolder]:
    """Hold a folder for this experiment: `path`, an unfinished one under `runs/`, or a new one."""
    for earlier in [] if path else sorted(_RUNS.glob(f"{glob.escape(name)}-*"))[::-1]:
        with ExitStack() as held:
            folder = None
            with suppress(InputError, OSError):
                if (earlier / _PROGRESS).exists():
                    folder = held.enter_context(_held(earlier, config, inputs))
            if folder and folder.progress and folder.seconds is None:
                yield folder
                return
    with _held(Path(path) if path else _new_folder(name), config, inputs) as folder:
        folder.progress.save()
        yield folder


def _new_folder(name: str) -> Path:
    first = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    _RUNS.mkdir(exist_ok=True)
    for number in itertools.count(1):
        path = _RUNS / (f"{first}-{number}" if number > 1 else first)
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


@contextmanager
def _held(path: Path, config: Config, inputs: str) -> Iterator[RunFolder]:
    if path.is_file():
        raise InputError(f"{path} is a file, and a run needs a folder.")
    path.mkdir(parents=True, exist_ok=True)
    _check_owner(path, config)  # Not even a lock is put into someone else's folder.
    lock = filelock.FileLock(path / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {path}.") from None
    try:
        _check_owner(path, config)
        progress = Progress(path / _PROGRESS, inputs)
        for leftover in path.rglob(SCRATCH):
            leftover.unlink()
        if not (path / _CONFIG).exists():
            settings = tomli_w.dumps(config.model_dump(exclude_none=True))
            write_bytes(path / _CONFIG, f"# {FORMAT} version {VERSION}\n{settings}".encode())
        yield RunFolder(path, config, progress)
    finally:
        lock.release()


def _check_owner(path: Path, config: Config) -> None:
    is_empty = all(each.name == _LOCK or each.match(SCRATCH) for each in path.iterdir())
    if not is_empty and _stored_config(path / _CONFIG) != config:
        raise InputError(
            f"{path} holds something other than this experiment. Choose another folder."
        )


def _stored_config(path: Path) -> Config | None:
    """Compared by meaning, since a later release may have more settings with defaults."""
    try:
        text = path.read_text("utf-8")
        if not (first := _FIRST_LINE.match(text)):
            return None
        check_format(path, {"format": first[1], "version": int(first[2])}, FORMAT, VERSION)
        return Config.model_validate(tomllib.loads(text))
    except InputError:
        raise
    except (OSError, ValueError, RecursionError):
        return None
