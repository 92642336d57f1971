"""Asking each planner in turn, and keeping the policy that simulates best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Floats
from spmn_envs.batch import stream_key
from spmn_planning.planners.exact import exact_plans
from spmn_planning.planners.fitted.training import fitted_plans
from spmn_planning.planners.following import Following
from spmn_planning.planners.plans import Plan, Planner, Request
from spmn_planning.planners.value_iteration import ExactPlan
from spmn_rollouts.evaluation import earn
from spmn_rollouts.policies import Policy

PLANNERS: dict[str, Planner] = {
    "exact": exact_plans,
    "fitted": fitted_plans,
}

_RACING_STREAM, _VALUING_STREAM = 3, 4
_SAMPLES_PER_RACED_STEP, _SAMPLES_PER_VALUED_STEP = 40, 10
"""All the races then take about a thirtieth of the time, and so does the valuation."""
_RACING_ENDS, _VALUING_ENDS = 0.955, 0.985
"""Shares of the time limit."""
_LEAST_RACED, _LEAST_VALUED, _MOST_EPISODES = 64, 256, 100_000
_FIRST_BATCH = 16


class Estimate(NamedTuple):
    value: float
    stderr: float

    @classmethod
    def of(cls, returns: Floats) -> "Estimate":
        return cls(float(returns.mean()), float(returns.std(ddof=1) / len(returns) ** 0.5))


@dataclass(frozen=True)
class PlanIteration:
    """One policy that was raced."""

    index: int
    seconds: float
    """Since planning began."""
    value: float
    """Exact, or its mean return in the race."""
    stderr: float
    is_best: bool
    """Whether it was the best so far."""


class Valued(NamedTuple):
    plan: Plan
    value: float
    """Exact, or from rollouts that took no part in choosing the plan."""


class _Runner:
    """A policy's returns. Every runner meets the same luck in the same episode."""

    def __init__(self, policy: Policy, request: Request, stream: int) -> None:
        self.policy = policy
        self._request = request
        self._key = stream_key(request.seed, stream)
        self._returns = np.zeros(0)
        self._seconds_each = 0.0

    def returns(self, episodes: int, until: float) -> Floats:
        """Of so many episodes, or of as many as can be played before that moment."""
        allowance = self._request.allowance
        while (done := len(self._returns)) < episodes:
            count = episodes - done
            if until < math.inf:
                affordable = (until - allowance.elapsed) / (self._seconds_each or math.inf)
                count = int(min(count, 8 * done, affordable)) if done else _FIRST_BATCH
                if count < 1:
                    break
            started = allowance.elapsed
            more = np.zeros(count)
            earn(self.policy, self._request.problem, self._key, range(done, done + count), more)
            self._seconds_each = (allowance.elapsed - started) / count
            self._returns = np.append(self._returns, more)
        return self._returns[:episodes]


class Race:
    """Holds the best policy so far. One of the `baselines` stands until a plan does as well."""

    def __init__(self, request: Request, baselines: Sequence[Policy] = ()) -> None:
        self.request = request
        self._baselines = [_Runner(each, request, _RACING_STREAM) for each in baselines]
        self._leader: _Runner | None = None
        """The best of the plans."""
        self._best: _Runner | None = None
        self.iterations: list[PlanIteration] = []

    def __iter__(self) -> Iterator[PlanIteration]:
        request = self.request
        horizon = 0 if request.is_open_ended else request.problem.horizon
        for planner in PLANNERS.values():
            for plan in planner(request):
                runner = _Runner(Following(plan, request.problem, horizon), request, _RACING_STREAM)
                if isinstance(plan, ExactPlan):
                    self._best = runner
                    yield self._record(Estimate(plan.value, 0.0), runner)
                    return
                yield self._record(self._race(runner), runner)

    def winner(self) -> tuple[Policy, Estimate]:
        """With its exact value, or one from rollouts that took no part in the race."""
        policy = (self._best or self._best_of(self._baselines, _LEAST_RACED)).policy
        if isinstance(policy, Following) and isinstance(policy.plan, ExactPlan):
            return policy, Estimate(policy.plan.value, 0.0)
        episodes = self._episodes(_SAMPLES_PER_VALUED_STEP, _LEAST_VALUED)
        until = _VALUING_ENDS * self.request.allowance.seconds
        runner = _Runner(policy, self.request, _VALUING_STREAM)
        return policy, Estimate.of(runner.returns(episodes, until))

    def _race(self, runner: _Runner) -> Estimate:
        """A later plan has learned from more, so it leads unless it is clearly behind."""
        returns = self._returns(runner, self._episodes(_SAMPLES_PER_RACED_STEP, _LEAST_RACED))
        rival = self._returns(self._leader or runner, len(returns))
        gain = Estimate.of(returns[: len(rival)] - rival)
        leader = self._leader if self._leader and gain.value < -gain.stderr else runner
        self._best = self._best_of([leader, *self._baselines], len(returns))
        self._leader = leader
        return Estimate.of(returns)

    def _best_of(self, runners: list[_Runner], episodes: int) -> _Runner:
        returns = [self._returns(each, episodes) for each in runners]
        shared = min(map(len, returns))
        return runners[int(np.argmax([each[:shared].mean() for each in returns]))]

    def _returns(self, runner: _Runner, episodes: int) -> Floats:
        """No runner may take more than a fiftieth of the time at once."""
        allowance = self.request.allowance
        until = min(allowance.elapsed + allowance.seconds / 50, _RACING_ENDS * allowance.seconds)
        return runner.returns(episodes, until)

    def _episodes(self, samples_per_step: int, least: int) -> int:
        steps = self.request.allowance.spent // samples_per_step
        return min(max(least, steps // self.request.problem.horizon), _MOST_EPISODES)

    def _record(self, estimate: Estimate, runner: _Runner) -> PlanIteration:
        elapsed = self.request.allowance.elapsed
        iteration = PlanIteration(len(self.iterations), elapsed, *estimate, runner is self._best)
        self.iterations.append(iteration)
        return iteration


def best_plan(request: Request) -> Valued:
    race = Race(request)
    for _ in race:
        pass
    policy, estimate = race.winner()
    return Valued(policy.plan, estimate.value)  # type: ignore[attr-defined]
