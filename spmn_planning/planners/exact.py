"""The exact solver, for any model that can list its outcomes."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.errors import InputError, TooLargeError
from spmn_envs.exact.chain import FULL, Budget, Chain, explore
from spmn_envs.models import Model, States
from spmn_envs.problems import Problem, as_problem
from spmn_envs.simulator import as_states
from spmn_planning.planners.allowance import Allowance
from spmn_planning.planners.plans import Plan, Request
from spmn_planning.planners.value_iteration import Caution, ExactPlan

_TOLERANCE = 1e-9
"""Of an infinite horizon, the share of the return that is left out."""
_SECONDS_FOR_FULL = 30
"""The full budget takes up to a third of this."""
_LEARNED = Budget(100_000, 2_000_000, 2_000_000, 100_000_000, 12_000_000, 10_000_000_000)
"""Such a plan is made again whenever its model is loaded, so it must take seconds at most."""
_CAUTION = Caution(standard_errors=0, impatience=1e-6, tolerance=1e-12)
_OPEN_ENDED = _CAUTION._replace(impatience=2e-3, tolerance=1e-6)
"""With no time limit, putting the goal off forever would otherwise look as good as reaching it."""


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimal policy of a problem, and exact values."""

    value: float
    """The optimal expected return. For a POMDP, that of an agent who sees the state."""
    random: float
    """The expected return of choosing uniformly among the legal actions."""
    states: int
    """How many states can be reached."""
    is_upper_bound: bool
    """True for a POMDP, where no real agent need reach `value`."""
    problem: Any = field(repr=False)
    plan: ExactPlan = field(repr=False)
    is_infinite: bool = field(repr=False)

    def steps_left(self, step: int) -> int:
        return 2**62 if self.is_infinite else max(1, self.problem.horizon - step)

    def actions(self, states: Any, step: int | Ints = 0) -> Ints:
        """The best action for each row of state values or, in an MDP, of observations."""
        states = self._reachable(states)
        steps = np.broadcast_to(step, len(states))
        actions = np.empty(len(states), np.int64)
        for each in np.unique(steps).tolist():
            now = steps == each
            actions[now] = self.plan.choose(states[now], self.steps_left(each)).actions
        return actions

    def q_values(self, states: Any, step: int = 0) -> Floats:
        """The value of each action (column) in each state (row); -inf where it is illegal."""
        return self.plan.values(self._reachable(states), self.steps_left(step))

    def _reachable(self, given: Any) -> States:
        is_compiled = isinstance(self.problem, Problem)
        states = as_states(given, self.problem) if is_compiled else np.atleast_2d(given)
        if (self.plan.chain.find(states) < 0).any():
            name = self.problem.name
            raise InputError(f"A state that was asked about cannot be reached in {name}.")
        return states


def solve(problem: Model | str, *, infinite: bool = False, budget: Budget = FULL) -> Solution:
    """Solve a problem exactly, over its horizon or, if `infinite`, over unending discounted time.

    Raises TooLargeError, within seconds, if the problem is past the budget.
    """
    model: Any = problem if hasattr(problem, "outcomes") else as_problem(problem)
    if infinite and model.discount >= 1:
        raise InputError("An infinite horizon needs a discount below 1.")
    steps = model.horizon
    if infinite:
        steps = math.ceil(math.log(_TOLERANCE) / math.log(model.discount or _TOLERANCE))
    try:
        chain = explore(model, math.inf if infinite else steps, budget)
        plan = ExactPlan(chain, model.action_count, steps, model.discount, budget)
    except TooLargeError as error:
        raise TooLargeError(
            f"{model.name} is too large to solve exactly: {error}. `spmn plan` or `sp.plan` finds "
            "a good policy for a problem of any size."
        ) from None
    random = _random_value(chain, steps, model.discount)
    is_pomdp = getattr(model, "is_pomdp", False)
    return Solution(plan.value, random, len(chain), is_pomdp, model, plan, infinite)


def exact_plans(request: Request) -> Iterator[Plan]:
    """Over all the states that can be reached, from the start or from any that was seen."""
    problem = request.problem
    budget, steps, caution = _LEARNED, math.inf, None
    if request.seen is None:
        budget, steps = _TimedBudget.of(request.allowance), problem.horizon
    else:
        caution = _OPEN_ENDED if request.is_open_ended and problem.discount == 1 else _CAUTION
        caution = caution._replace(standard_errors=request.caution)
    with suppress(TooLargeError):
        chain = explore(problem, steps, budget, request.seen)
        yield ExactPlan(
            chain, problem.action_count, problem.horizon, problem.discount, budget, caution
        )


@dataclass(frozen=True)
class _TimedBudget(Budget):
    """The counts refuse most problems at once. The clock is for those that they misjudge."""

    allowance: Allowance = field(default_factory=Allowance)

    @classmethod
    def of(cls, allowance: Allowance) -> "_TimedBudget":
        share = min(1, allowance.seconds / _SECONDS_FOR_FULL)
        limits = {name: int(limit * share) for name, limit in vars(FULL).items()}
        return cls(**limits, allowance=allowance)

    def check(self, limit: str, amount: float, what: str) -> None:
        super().check(limit, amount, what)
        if self.allowance.elapsed > self.allowance.seconds / 2:
            raise TooLargeError("half of the time is up")


def _random_value(chain: Chain, steps: int, discount: float) -> float:
    counts = np.diff(chain.first_pair)
    live = np.flatnonzero(counts)
    values = np.zeros(len(chain))
    for _ in range(steps if len(live) else 0):
        totals = np.add.reduceat(chain.back_up(values, discount), chain.first_pair[live])
        values[live] = totals / counts[live]
    return chain.at_start(values)
