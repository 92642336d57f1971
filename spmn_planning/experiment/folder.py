"""The run folder. It holds one experiment, and one run at a time may write to it."""

import glob
import itertools
import json
import logging
import re
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import msgspec
import tomli_w

from spmn_common.errors import InputError
from spmn_common.files import SCRATCH, PathLike, check_format, overwrite
from spmn_planning.data.writers import write_table
from spmn_planning.experiment.config import Config
from spmn_planning.experiment.documents import read_document
from spmn_planning.experiment.progress import Origin, Progress, Record
from spmn_planning.experiment.results import (
    CurveResult,
    DatasetResult,
    PlanResult,
    ProblemResult,
    Results,
)

logger = logging.getLogger("spmn")

FORMAT = "spmn-run"
VERSION = 1
_RUNS = Path("runs")
_FIRST_LINE = re.compile(rf"# ({FORMAT}) version (\d{{1,9}})\n")
_LOCK = ".lock"
_CONFIG = "config.toml"
_PROGRESS = "progress.json"
_RESULTS = "results.json"
_PROFILE = "profile.csv"
_REPORT = "report.html"
_MODELS = "models"


class _StoredResults(msgspec.Struct):
    """Releases before 0.2 wrote only the fields that have no default."""

    problems: dict[str, ProblemResult]
    seconds: float
    interrupted: bool
    datasets: dict[str, DatasetResult] = {}
    curves: dict[str, CurveResult] = {}
    plans: dict[str, PlanResult] = {}


class RunFolder:
    """A folder of this experiment. It is refused if going on would lose or mix figures."""

    def __init__(self, path: Path, config: Config, inputs: str) -> None:
        self.path = path
        domains = [each.domain for each in config.problems if config.planning]
        self._titles = [*dict.fromkeys([*config.titles, *domains])]
        self.finished = _finished_results(path, config)
        origin = Origin.here(inputs)
        # Releases before 0.3 kept no record.
        record = Record.read(path / _PROGRESS) if (path / _PROGRESS).exists() else None
        self._is_own = record is not None and record.release == origin.release
        if record and record.inputs != inputs:
            # A table's digest is of its codes, which another release may assign differently.
            if self._is_own or not config.datasets:
                raise InputError(
                    f"{path} holds this experiment on other problem or data files. Choose another "
                    "folder."
                )
            logger.warning("%s is of the data as release %s read it.", path, record.release)
        has_work = bool(record and record.pieces) or (path / _MODELS).exists()
        if has_work and not (self._is_own or self.finished):
            raise InputError(
                f"{path} holds an unfinished run of another release, whose figures would not fit "
                "with this one's. Finish it with that release, or choose another folder."
            )
        self.progress = Progress(path / _PROGRESS, origin, record.pieces if record else {})

    def model_path(self, title: str, name: str) -> Path:
        return self._subfolder(_MODELS, title) / f"{name}.spmn"

    def save_results(self, results: Results) -> None:
        # It is ours even in a copy of the folder, which `write_table` cannot tell.
        (self.path / _PROFILE).unlink(missing_ok=True)
        write_table(results.to_frame(), self.path / _PROFILE)
        for path, content in self._report(results).items():
            overwrite(path, content)
        # This comes last, since it marks the run as finished.
        document = {"format": FORMAT, "version": VERSION} | results.to_json()
        overwrite(self.path / _RESULTS, json.dumps(document, indent=2).encode())

    def report_again(self, results: Results) -> None:
        """Put back what a finished run's report lacks. Only our own release's page is replaced."""
        if not (self.path / _PROFILE).exists():
            write_table(results.to_frame(), self.path / _PROFILE)
        for path, content in self._report(results).items():
            if not path.exists() or (self._is_own and path.name == _REPORT):
                overwrite(path, content)

    def _report(self, results: Results) -> dict[Path, bytes]:
        from spmn_planning.experiment.report import report_files

        return report_files(results, self.path / _REPORT, lambda t: self._subfolder("plots", t))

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
            if folder and folder.progress and not folder.finished:
                yield folder
                return
    with _held(Path(path) if path else _new_folder(name), config, inputs) as folder:
        if not folder.finished:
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
        folder = RunFolder(path, config, inputs)
        for leftover in path.rglob(SCRATCH):
            leftover.unlink()
        if not (path / _CONFIG).exists():
            settings = tomli_w.dumps(config.model_dump(exclude_none=True))
            overwrite(path / _CONFIG, f"# {FORMAT} version {VERSION}\n{settings}".encode())
        yield folder
    finally:
        lock.release()


def _finished_results(path: Path, config: Config) -> Results | None:
    if not (path / _RESULTS).exists():
        return None
    stored = read_document(path / _RESULTS, FORMAT, VERSION, _StoredResults)
    return None if stored.interrupted else Results(config, path, **msgspec.structs.asdict(stored))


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
