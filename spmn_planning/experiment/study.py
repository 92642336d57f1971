"""What the studies of one run share."""

import logging
from dataclasses import dataclass

from spmn_common.errors import TooLargeError
from spmn_envs.exact.chain import CHEAP
from spmn_envs.problems import Problem
from spmn_planning.experiment.config import Config
from spmn_planning.experiment.folder import RunFolder
from spmn_planning.planners.exact import solve
from spmn_rollouts.engines import Engine

logger = logging.getLogger("spmn")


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
        def values() -> tuple[float, float] | None:
            try:
                solution = solve(problem, budget=CHEAP)
            except TooLargeError:
                logger.info("%s: exact values would take long, so there are none.", self.title)
                return None
            return solution.value, solution.random

        if self.config.evaluation.exact:
            self.progress.once(self.piece("solution"), values)

    @property
    def optimal_and_random(self) -> tuple[float, float] | tuple[None, None]:
        return self.progress.get(self.piece("solution")) or (None, None)
