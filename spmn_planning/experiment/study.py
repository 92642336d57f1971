"""What the studies of one run share."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from spmn_common.errors import TooLargeError
from spmn_envs.exact.chain import CHEAP
from spmn_envs.problems import Problem
from spmn_planning.acting.evaluating import evaluate
from spmn_planning.experiment.config import Config
from spmn_planning.experiment.folder import RunFolder
from spmn_planning.models.planning import plan_to_the_end
from spmn_planning.planners.exact import solve
from spmn_rollouts.engines import Engine

logger = logging.getLogger("spmn")

_BASELINE_ITERATIONS = 7
"""About ten seconds. With no time limit, every machine gives the same value."""


class Yardstick(NamedTuple):
    optimal: float | None = None
    random: float | None = None
    planned: float | None = None
    """Where the optimum is not known, what the planner's policy earns."""


@dataclass
class Study:
    """The part of an experiment that concerns one problem or data set.

    `start` sets going whatever the folder's progress lacks, and `result` reads that progress.
    """

    title: str
    config: Config
    engine: Engine
    folder: RunFolder

    def __post_init__(self) -> None:
        self.progress = self.folder.progress

    def piece(self, *parts: object) -> str:
        return "/".join(map(str, (self.title, *parts)))

    def solve(self, problem: Problem) -> None:
        """Find the yardstick: exact values if they are cheap, and otherwise the planner's."""

        def values() -> tuple[float, float] | None:
            try:
                solution = solve(problem, budget=CHEAP)
            except TooLargeError:
                logger.info("%s: exact values would take long, so the planner runs.", self.title)
                return None
            return solution.value, solution.random

        if self.config.evaluation.exact and not self.progress.once(self.piece("solution"), values):
            task = _planned_yardstick, problem, self.config.seed
            self.progress.submit(self.piece("planned"), self.engine.submit, *task)

    @property
    def is_solved(self) -> bool:
        return bool(self.progress.get(self.piece("solution")))

    @property
    def yardstick(self) -> Yardstick:
        if self.is_solved:
            return Yardstick(*self.progress.get(self.piece("solution")))
        return Yardstick(*self.progress.get(self.piece("planned"), ()))


def _planned_yardstick(problem: Problem, seed: int) -> Yardstick:
    if problem.is_pomdp:
        return Yardstick()
    policy = plan_to_the_end(problem, None, _BASELINE_ITERATIONS, seed)
    random = evaluate("random", problem, batches=1, seed=seed, exact=False).mean
    return (
        Yardstick(policy.value, random)
        if policy.is_optimal
        else Yardstick(None, random, policy.value)
    )
