"""The experiment on one problem whose rules the planner is given."""

import logging
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from spmn_envs.problems import Problem
from spmn_planning.acting.evaluating import evaluate
from spmn_planning.experiment.config import Config
from spmn_planning.experiment.results import PlanResult
from spmn_planning.experiment.study import Study
from spmn_planning.models.planned import BASELINES, PlannedPolicy
from spmn_planning.models.planning import plan_to_the_end

logger = logging.getLogger("spmn")


@dataclass
class PlanStudy(Study):
    """Hands the problem to the engine as one task, which has one core."""

    problem: Problem

    def start(self) -> None:
        path = self.folder.model_path(self.title, "policy")
        if self.piece("plan") in self.progress and path.exists():
            return
        task = self.engine.submit(_plan, self.problem, self.config)

        def figures() -> dict[str, Any]:
            policy, floor = task.result()
            policy.save(path)
            logger.info("%s: %.6g, by the %s planner", self.title, policy.value, policy.method)
            names = ("value", "stderr", "is_optimal")
            own = {name: getattr(policy, name) for name in names}
            return own | {"floor": floor, "iterations": [*map(asdict, policy.iterations)]}

        self.progress.expect(self.piece("plan"), [task], figures)

    def result(self) -> PlanResult | None:
        if (found := self.progress.get(self.piece("plan"))) is None:
            return None
        given = next(each for each in self.config.problems if each.title == self.title)
        ceiling = found["value"] if found["is_optimal"] else given.ceiling
        more = {"domain": given.domain, "ceiling": ceiling}
        return msgspec.convert(found | more, PlanResult)


def _plan(problem: Problem, config: Config) -> tuple[PlannedPolicy, float]:
    """The policy, and the floor."""
    assert config.planning is not None
    policy = plan_to_the_end(problem, **config.planning.model_dump(), seed=config.seed)
    rollouts: Any = config.evaluation.model_dump() | {"exact": False, "seed": config.seed}
    return policy, max(evaluate(name, problem, **rollouts).mean for name in BASELINES)
