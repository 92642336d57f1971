"""Value iteration."""

import math
from dataclasses import dataclass, field

import numpy as np

from spmn_common.arrays import Floats, Ints, narrowest
from spmn_common.errors import InputError, TooLargeError
from spmn_envs.exact.chain import FULL, Budget, Chain, explore
from spmn_envs.problems import Problem, as_problem

_TOLERANCE = 1e-9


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
    problem: Problem = field(repr=False)
    chain: Chain = field(repr=False)
    values: Floats = field(repr=False)
    """The value of each state (column) before each step (row). One row for infinite time."""
    policy: Ints = field(repr=False)
    """The best action, likewise."""

    def actions(self, states: Ints, step: int | Ints = 0) -> Ints:
        """The best action for each row of state values or, in an MDP, of observations."""
        return self.policy[np.minimum(step, len(self.policy) - 1), self._find(states)]

    def q_values(self, states: Ints, step: int = 0) -> Floats:
        """The value of each action (column) in each state (row); -inf where it is illegal."""
        later = self.values[min(step + 1, len(self.values) - 1)]
        pairs, row = self.chain.pairs_of(self._find(states))
        table = np.full((len(states), self.problem.action_count), -np.inf)
        table[row, self.chain.pair_action[pairs]] = self.chain.back_up(
            later, self.problem.discount
        )[pairs]
        return table

    def _find(self, states: Ints) -> Ints:
        problem, given = self.problem, np.asarray(states)
        full = np.tile([fluent.default for fluent in problem.state_fluents], (len(given), 1))
        if given.shape == full.shape:
            full = given
        elif given.shape[1:] == (len(problem.observed),) and not problem.is_pomdp:
            full[:, problem.observed] = given
        else:
            raise InputError(
                f"Each row must have a value for each of {full.shape[1]} state fluents."
            )
        found = self.chain.find(full)
        if (found < 0).any():
            raise InputError(
                f"A state that was asked about cannot be reached in {self.problem.name}."
            )
        return found


def solve(problem: Problem | str, *, infinite: bool = False, budget: Budget = FULL) -> Solution:
    """Solve a problem exactly, over its horizon or, if `infinite`, over unending discounted time.

    Raises TooLargeError, within seconds, if the problem is past the budget.
    """
    problem = as_problem(problem)
    if infinite and problem.discount >= 1:
        raise InputError("An infinite horizon needs a discount below 1.")
    steps = problem.horizon
    if infinite:
        steps = math.ceil(math.log(_TOLERANCE) / math.log(problem.discount or _TOLERANCE))
    try:
        chain = explore(problem, math.inf if infinite else steps, budget)
        work = steps * (chain.products.work + 8 * chain.mixture.nnz)
        budget.check("multiplications", work, "multiplications in value iteration")
        budget.check("cells", 0 if infinite else steps * len(chain), "values over its horizon")
    except TooLargeError as error:
        raise TooLargeError(f"{problem.name} is too large to solve exactly: {error}.") from None

    kept = 1 if infinite else steps
    values = np.zeros((1 if infinite else steps + 1, len(chain)))
    policy = np.zeros((kept, len(chain)), narrowest(0, problem.action_count))
    random = np.zeros(len(chain))
    counts = np.diff(chain.first_pair)
    live = np.flatnonzero(counts)
    starts = chain.first_pair[live]
    for step in reversed(range(steps if len(live) else 0)):
        now, later = (0, 0) if infinite else (step, step + 1)
        q = chain.back_up(values[later], problem.discount)
        values[now, live] = np.maximum.reduceat(q, starts)
        if step < kept:
            best = np.flatnonzero(q == values[now, chain.pair_state])
            policy[now, live] = chain.pair_action[best[np.searchsorted(best, starts)]]
        random[live] = (
            np.add.reduceat(chain.back_up(random, problem.discount), starts) / counts[live]
        )
    return Solution(
        float(values[0, 0]),
        float(random[0]),
        len(chain),
        problem.is_pomdp,
        problem,
        chain,
        values,
        policy,
    )
