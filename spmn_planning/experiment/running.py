"""The run loop: hold a folder, start every study, wait, and report."""

import hashlib
import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from spmn_common.errors import plain_interrupts
from spmn_common.files import PathLike
from spmn_envs.problems import Problem, problem
from spmn_planning.data.table import Table
from spmn_planning.experiment.config import load_config
from spmn_planning.experiment.curves import CurveStudy
from spmn_planning.experiment.datasets import DatasetStudy, load_dataset
from spmn_planning.experiment.folder import open_folder
from spmn_planning.experiment.planning import PlanStudy
from spmn_planning.experiment.profiles import ProfileStudy
from spmn_planning.experiment.results import Results
from spmn_rollouts.engines import EngineChoice, check_engine, open_engine

logger = logging.getLogger("spmn")


def run(
    config: PathLike,
    out: PathLike | None = None,
    *,
    seed: int | None = None,
    exact: bool = True,
    data: PathLike | None = None,
    engine: EngineChoice = "ray",
    address: str | None = None,
    workers: int | None = None,
) -> Results:
    """Run an experiment from a TOML file or a shipped config, and write its run folder.

    `data` is the folder of the config's data sets. A run that was stopped is resumed.
    After Ctrl-C the folder holds the best models so far, and a report of what was measured.
    """
    started = time.monotonic()
    check_engine(engine, workers)
    settings = load_config(config, seed, exact, data)
    problems = {
        each.title: problem(each.name, each.instance, horizon=each.horizon, noop=each.noop)
        for each in settings.problems
    }
    tables = {each.title: load_dataset(each, settings.data) for each in settings.datasets}
    inputs = _digest(problems.values(), tables.values())
    with open_folder(out, Path(config).stem, settings, inputs) as folder:
        if folder.finished:
            logger.info("%s is finished already, so its figures stand.", folder.path)
            folder.report_again(folder.finished)
            return folder.finished
        if folder.progress:
            logger.info("Resuming %s.", folder.path)
        with open_engine(engine, address, workers) as running:
            shared = settings, running, folder
            kind = (
                CurveStudy if settings.curves else PlanStudy if settings.planning else ProfileStudy
            )
            on_data = [DatasetStudy(title, *shared, each) for title, each in tables.items()]
            on_problems = [kind(title, *shared, each) for title, each in problems.items()]
            interrupted = False
            try:
                with plain_interrupts():
                    for study in (*on_data, *on_problems):
                        study.start()
                    folder.progress.wait()
            except KeyboardInterrupt:
                logger.warning("Interrupted. Run the same command again to resume.")
                if not _results([*on_data, *on_problems]):
                    raise
                interrupted = True
            found = _results(on_problems)
            results = Results(
                settings,
                folder.path,
                problems=found if kind is ProfileStudy else {},
                datasets=_results(on_data),
                curves=found if kind is CurveStudy else {},
                plans=found if kind is PlanStudy else {},
                seconds=time.monotonic() - started,
                interrupted=interrupted,
            )
            folder.save_results(results)
    return results


def _results(studies: Iterable[Any]) -> dict[str, Any]:
    return {study.title: found for study in studies if (found := study.result())}


def _digest(problems: Iterable[Problem], tables: Iterable[Table]) -> str:
    """A config only names its files, and their content may change."""
    digest = hashlib.sha256()
    for each in problems:
        digest.update("".join(content for _, content in each.text.files).encode())
    for table in tables:
        for part in (repr(table.schema).encode(), table.codes.tobytes(), table.counts.tobytes()):
            digest.update(part)
    return digest.hexdigest()
