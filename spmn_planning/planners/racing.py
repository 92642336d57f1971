"""Asking each planner in turn, and keeping the plan that simulates best."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Ints
from spmn_envs.batch import stream_key
from spmn_planning.planners.exact import exact_plans
from spmn_planning.planners.fitted.training import fitted_plans
from spmn_planning.planners.plans import Plan, Planner, Request
from spmn_planning.planners.value_iteration import ExactPlan
from spmn_rollouts.evaluation import earn
from spmn_rollouts.policies import DeterministicPolicy, Turn

PLANNERS: dict[str, Planner] = {
    "exact": exact_plans,
    "fitted": fitted_plans,
}
_RACING_STREAM, _VALUING_STREAM = 3, 4
_SAMPLES_PER_RACED_STEP = 40
"""A race then takes about a fiftieth of the time of learning."""
_LEAST_EPISODES = 64


class Valued(NamedTuple):
    plan: Plan
    value: float
    """Exact, or from rollouts that took no part in choosing the plan."""


class _Following(DeterministicPolicy):
    def __init__(self, plan: Plan, request: Request) -> None:
        self._plan = plan
        self._request = request

    def act(self, turn: Turn) -> Ints:
        steps_left = self._request.problem.horizon - turn.step * (not self._request.is_open_ended)
        return self._plan.choose(turn.states, steps_left).actions


def best_plan(request: Request) -> Valued:
    problem = request.problem
    episodes = max(_LEAST_EPISODES, request.samples // _SAMPLES_PER_RACED_STEP // problem.horizon)

    def simulated(plan: Plan, stream: int, episodes: int) -> float:
        key = stream_key(request.seed, stream)
        returns = np.zeros(episodes)
        earn(_Following(plan, request), problem, key, range(episodes), returns)
        return float(returns.mean())

    raced = []
    for planner in PLANNERS.values():
        for plan in planner(request):
            if isinstance(plan, ExactPlan):
                return Valued(plan, plan.value)
            raced.append(Valued(plan, simulated(plan, _RACING_STREAM, episodes)))
    best = max(reversed(raced), key=lambda each: each.value).plan
    return Valued(best, simulated(best, _VALUING_STREAM, 4 * episodes))
