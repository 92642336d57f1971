"""The run loop. The driver learns, while the engine cross-validates and rolls out."""

import logging
import time
from concurrent.futures import Future, as_completed
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from spmn_common.errors import TooLargeError
from spmn_common.files import PathLike
from spmn_envs.exact.chain import CHEAP
from spmn_envs.exact.solver import Solution, solve
from spmn_envs.problems import Problem, problem
from spmn_planning.data.encoding import to_table
from spmn_planning.experiment.config import Config, load_config
from spmn_planning.experiment.curves import CurveStudy
from spmn_planning.experiment.datasets import DatasetStudy, load_dataset
from spmn_planning.experiment.folder import RunFolder
from spmn_planning.experiment.results import Point, ProblemResult, Results
from spmn_planning.learning.anytime import Iteration
from spmn_planning.learning.series import fold_log_likelihood
from spmn_planning.planning.evaluating import model_policy
from spmn_rollouts.collection import collect
from spmn_rollouts.engines import Engine, EngineChoice, open_engine
from spmn_rollouts.evaluation import Rollouts, cheap_exact_value

logger = logging.getLogger("spmn")

_STEPS_WORTH_SENDING = 5_000_000
"""Fewer steps than this are collected faster than an engine could send them back."""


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

    `data` is the folder of the config's data sets.
    After Ctrl-C the folder holds the best models so far, and a report of what was measured.
    """
    started = time.monotonic()
    settings = load_config(config, seed, exact, data)
    problems = {
        each.title: problem(each.name, each.instance, horizon=each.horizon, noop=each.noop)
        for each in settings.problems
    }
    tables = {each.title: load_dataset(each, settings.data) for each in settings.datasets}
    with open_engine(engine, address, workers) as running:
        folder = RunFolder(out, Path(config).stem, settings)
        studies = [
            _Study(title, each, settings, running, folder)
            for title, each in problems.items()
            if not settings.curves
        ]
        curves: list[CurveStudy] = []
        datasets: list[DatasetStudy] = []
        interrupted = False
        try:
            datasets.extend(DatasetStudy(*each, settings, running) for each in tables.items())
            if settings.curves:
                curves.extend(CurveStudy(*each, settings, running) for each in problems.items())
            for study in studies:
                study.learn()
            for dataset in datasets:
                folder.save_model(dataset.title, "best", dataset.model.result())
            tasks = [
                task for study in studies for each in study.measurements for task in each.tasks
            ]
            _wait(
                tasks
                + [task for each in datasets for task in each.tasks]
                + [task for each in curves for task in each.tasks]
            )
        except KeyboardInterrupt:
            if not (datasets or curves or any(study.iterations for study in studies)):
                raise
            logger.warning("Interrupted. Reporting what has been learned so far.")
            interrupted = True
        results = Results(
            settings,
            folder.path,
            {study.title: study.result() for study in studies if study.iterations},
            {each.title: found for each in datasets if (found := each.result()).methods},
            {each.title: curve for each in curves if (curve := each.result()).points},
            time.monotonic() - started,
            interrupted,
        )
        folder.save_results(results)
    return results


def _wait(tasks: list[Future[Any]]) -> None:
    if unfinished := sum(not task.done() for task in tasks):
        logger.info("Waiting for %d of %d tasks.", unfinished, len(tasks))
    for task in as_completed(tasks):
        task.result()


@dataclass(frozen=True)
class _Measurement:
    """One network's figures, some of which the engine may still be working on."""

    known: Point
    is_best: bool
    folds: list[Future[float]]
    rollouts: Rollouts

    @property
    def tasks(self) -> list[Future[Any]]:
        return [*self.folds, *self.rollouts.tasks]

    def point(self) -> Point:
        point = self.known
        if self.folds and _succeeded(self.folds):
            point = replace(
                point, log_likelihood=float(np.mean([fold.result() for fold in self.folds]))
            )
        if _succeeded(self.rollouts.tasks):
            (found,) = self.rollouts.results([None])
            margin = found.interval[1] - found.mean
            point = replace(
                point,
                reward=found.mean,
                reward_std=found.std,
                reward_margin=margin,
                fallback_rate=found.fallback_rate,
            )
        return point


def _succeeded(tasks: list[Future[Any]]) -> bool:
    return all(task.done() and task.exception() is None for task in tasks)


@dataclass
class _Study:
    """The experiment on one problem."""

    title: str
    problem: Problem
    config: Config
    engine: Engine
    folder: RunFolder
    solution: Solution | None = None
    iterations: list[_Measurement] = field(default_factory=list)
    baseline: _Measurement | None = None

    @property
    def measurements(self) -> list[_Measurement]:
        return [*self.iterations, *filter(None, [self.baseline])]

    def learn(self) -> None:
        # scikit-learn takes a second to import, which Ray can use to start.
        from spmn_planning.recurrent.learner import RECURRENT, make_learner

        config = self.config
        self._solve()
        is_large = config.episodes * self.problem.horizon > _STEPS_WORTH_SENDING
        data = collect(
            self.problem, config.episodes, config.seed, engine=self.engine if is_large else "local"
        )
        method, settings = config.learning.method, config.learning.learner_settings()
        # A template is judged on held-out episodes alone, and has no batch counterpart.
        table = None if method == RECURRENT else to_table(data)
        distinct = "" if table is None else f", {len(table.counts):,} of them distinct"
        logger.info("%s: %s episodes%s", self.title, f"{len(data):,}", distinct)
        source, shared = (data, None) if table is None else (table, self.engine.share(table))
        del data
        for iteration in make_learner(method, **settings, random_state=config.seed).iter_fit(
            source
        ):
            measurement = self._measure(f"iteration {iteration.index:2}", iteration, shared)
            self.folder.save_iteration(self.title, iteration)
            self.iterations.append(measurement)
        if config.learning.baseline and table is not None:
            (iteration,) = make_learner("batch", random_state=config.seed).iter_fit(table)
            self.folder.save_model(self.title, "batch", iteration.model)
            self.baseline = self._measure("LearnSPMN   ", iteration, shared)

    def result(self) -> ProblemResult:
        return ProblemResult(
            optimal=self.solution.value if self.solution else None,
            random=self.solution.random if self.solution else None,
            optimal_is_upper_bound=self.problem.is_pomdp,
            iterations=[each.point() for each in self.iterations],
            best=max(index for index, each in enumerate(self.iterations) if each.is_best),
            baseline=self.baseline.point() if self.baseline else None,
        )

    def _solve(self) -> None:
        try:
            self.solution = (
                solve(self.problem, budget=CHEAP) if self.config.evaluation.exact else None
            )
        except TooLargeError:
            logger.info(
                "%s: exact values would take long, so the run goes on without them", self.title
            )

    def _measure(self, name: str, iteration: Iteration, table: Any) -> _Measurement:
        config, policy = self.config, model_policy(iteration.model, self.problem)
        folds = [
            self.engine.submit(
                fold_log_likelihood,
                table,
                iteration.limits,
                fold,
                config.learning.folds,
                config.seed,
            )
            for fold in range(0 if table is None else config.learning.folds)
        ]
        rollouts = Rollouts(
            self.engine,
            [policy],
            self.problem,
            config.evaluation.batches,
            config.evaluation.runs,
            config.seed,
        )
        exact = cheap_exact_value(policy, self.problem) if self.solution else None
        value = "" if exact is None else f"  exact {exact:9.4f}"
        logger.info(
            "  %s  MEU %9.4f%s  %9s nodes  %5.2f s",
            name,
            iteration.meu,
            value,
            f"{iteration.nodes:,}",
            iteration.seconds,
        )
        point = Point(
            iteration.nodes,
            iteration.edges,
            iteration.seconds,
            iteration.meu,
            iteration.held_out_value,
            exact,
            None if folds else iteration.log_likelihood,
        )
        return _Measurement(point, iteration.is_best, folds, rollouts)
