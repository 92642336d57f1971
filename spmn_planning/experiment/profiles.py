"""The experiment on one problem. The driver learns, while the engine measures each network."""

import functools
import itertools
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spmn_common.files import overwrite
from spmn_common.locks import sole_writer
from spmn_envs.problems import Problem
from spmn_planning.acting.choices import model_policy
from spmn_planning.acting.evaluating import cheap_exact_value, collect
from spmn_planning.data.encoding import to_table
from spmn_planning.data.table import Table
from spmn_planning.experiment.results import Point, ProblemResult
from spmn_planning.experiment.study import Study
from spmn_planning.learning.anytime import Iteration
from spmn_planning.learning.limits import Limits
from spmn_planning.learning.series import fold_log_likelihood
from spmn_planning.models.loading import load
from spmn_rollouts.evaluation import Rollouts
from spmn_rollouts.policies import Policy
from spmn_rollouts.trajectories import Trajectories

logger = logging.getLogger("spmn")

_STEPS_WORTH_SENDING = 5_000_000
"""Fewer steps than this are collected faster than an engine could send them back."""
_BATCH = "batch"


def _name(index: int) -> str:
    return f"iteration-{index:02}"


@dataclass
class ProfileStudy(Study):
    problem: Problem

    def start(self) -> None:
        self.solve(self.problem)
        kept = [*self._iterations(), *[_BATCH] * self._is_kept(_BATCH)]
        for name in kept:
            self._cross_validate(name)
            if self.piece(name, "rollouts") not in self.progress:
                model = load(self.folder.model_path(self.title, name))
                self._roll_out(name, model_policy(model, self.problem))
        if self.progress.get(self.piece("iterations")) != len(self._iterations()):
            self._learn()
        self._keep_best()
        if self.config.learning.baseline and self._has_folds and _BATCH not in kept:
            (iteration,) = self._learner(_BATCH).iter_fit(self._data)
            self._keep(_BATCH, iteration)
        for cached in ("_data", "_shared"):  # One problem's data at a time is enough to hold.
            vars(self).pop(cached, None)

    def result(self) -> ProblemResult | None:
        if not (names := self._iterations()):
            return None
        optimal, random, planned = self.yardstick
        return ProblemResult(
            optimal,
            random,
            optimal_is_upper_bound=self.problem.is_pomdp,
            iterations=[*map(self._point, names)],
            best=self._best(names),
            baseline=self._point(_BATCH) if self._is_kept(_BATCH) else None,
            planned=planned,
        )

    @property
    def _has_folds(self) -> bool:
        """A template is judged on held-out episodes alone, and has no batch counterpart."""
        return self.config.learning.method != "recurrent"

    @functools.cached_property
    def _data(self) -> Table | Trajectories:
        config = self.config
        is_large = config.episodes * self.problem.horizon > _STEPS_WORTH_SENDING
        engine = self.engine if is_large else "local"
        episodes = collect(self.problem, config.episodes, config.seed, engine=engine)
        logger.info("%s: %s episodes", self.title, f"{len(episodes):,}")
        return to_table(episodes) if self._has_folds else episodes

    @functools.cached_property
    def _shared(self) -> Any:
        return self.engine.share(self._data)

    def _learner(self, method: str, **settings: Any) -> Any:
        # scikit-learn takes a second to import, which Ray can use to start.
        from spmn_planning.offline.methods import make_learner

        return make_learner(method, **settings, random_state=self.config.seed)

    def _learn(self) -> None:
        """Each iteration builds on those before, so any that are kept already are learned again."""
        learning = self.config.learning
        learner = self._learner(learning.method, **learning.learner_settings())
        for iteration in learner.iter_fit(self._data):
            if not self._is_kept(name := _name(iteration.index)):
                self._keep(name, iteration)
                self._keep_best()
        self.progress.add(self.piece("iterations"), count := len(self._iterations()))
        for index in itertools.count(count):
            if not (stale := self.folder.model_path(self.title, _name(index))).exists():
                break
            stale.unlink()

    def _keep(self, name: str, iteration: Iteration) -> None:
        policy = model_policy(iteration.model, self.problem)
        self._roll_out(name, policy)
        exact = cheap_exact_value(policy, self.problem) if self.is_solved else None
        figures = {"held_out_value": None} | iteration.figures() | {"exact": exact}
        if self._has_folds:
            del figures["log_likelihood"]
        iteration.model.save(self.folder.model_path(self.title, name))
        self.progress.add(
            self.piece(name),
            {"figures": figures, "is_best": iteration.is_best, "limits": asdict(iteration.limits)},
        )
        value = "" if exact is None else f"  exact {exact:9.4f}"
        size, seconds = f"{iteration.nodes:,}", iteration.seconds
        logger.info(
            "  %-12s  MEU %9.4f%s  %9s nodes  %5.2f s", name, iteration.meu, value, size, seconds
        )
        self._cross_validate(name)

    def _keep_best(self) -> None:
        """A `best` that is no iteration's copy has been updated by the user, so it stays."""
        names = self._iterations()
        paths = [self.folder.model_path(self.title, name) for name in names]
        best = self.folder.model_path(self.title, "best")
        with sole_writer(best):
            if best.exists() and best.read_bytes() not in map(Path.read_bytes, reversed(paths)):
                logger.warning("%s has been changed, so it is left as it is.", best)
            else:
                overwrite(best, paths[self._best(names)].read_bytes())

    def _cross_validate(self, name: str) -> None:
        if not self._has_folds or self.piece(name, "folds") in self.progress:
            return
        limits = Limits(**self.progress.get(self.piece(name))["limits"])
        count = self.config.learning.folds
        folds = [
            self.engine.submit(
                fold_log_likelihood, self._shared, limits, fold, count, self.config.seed
            )
            for fold in range(count)
        ]
        self.progress.expect(
            self.piece(name, "folds"),
            folds,
            lambda: {"log_likelihood": np.mean([fold.result() for fold in folds])},
        )

    def _roll_out(self, name: str, policy: Policy) -> None:
        sizes = self.config.evaluation.batches, self.config.evaluation.runs
        rollouts = Rollouts(self.engine, [policy], self.problem, *sizes, self.config.seed)

        def figures() -> dict[str, float]:
            (found,) = rollouts.results([None])
            return {
                "reward": found.mean,
                "reward_std": found.std,
                "reward_margin": found.interval[1] - found.mean,
                "fallback_rate": found.fallback_rate,
            }

        self.progress.expect(self.piece(name, "rollouts"), rollouts.tasks, figures)

    def _is_kept(self, name: str) -> bool:
        is_recorded = self.piece(name) in self.progress
        return is_recorded and self.folder.model_path(self.title, name).exists()

    def _iterations(self) -> list[str]:
        return [*itertools.takewhile(self._is_kept, map(_name, itertools.count()))]

    def _best(self, names: list[str]) -> int:
        marks = [self.progress.get(self.piece(name))["is_best"] for name in names]
        return max(index for index, is_best in enumerate(marks) if is_best)

    def _point(self, name: str) -> Point:
        folds, rollouts = (
            self.progress.get(self.piece(name, p), {}) for p in ("folds", "rollouts")
        )
        return Point(**self.progress.get(self.piece(name))["figures"], **folds, **rollouts)
