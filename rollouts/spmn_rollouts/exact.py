"""The true value of a policy, computed from the problem's exact transitions."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from spmn_common.arrays import Bools, Floats, Ints, dot
from spmn_common.errors import TooLargeError
from spmn_envs.exact.chain import FULL, Budget, Chain, explore
from spmn_envs.problems import Problem
from spmn_rollouts.policies import ExactPolicy, Turn


def exact_value(policy: ExactPolicy, problem: Problem, budget: Budget = FULL) -> float:
    """The policy's expected return. Raises TooLargeError if that takes more than the budget."""
    chain = _explored(problem, budget)
    if isinstance(chain, str):
        raise TooLargeError(f"{problem.name} is too large for an exact value: {chain}.")
    budget.check("multiplications", problem.horizon * chain.products.work, "multiplications")
    return (_forwards if policy.uses_memory else _backwards)(policy, problem, chain, budget)


@functools.lru_cache(maxsize=2)
def _explored(problem: Problem, budget: Budget) -> Chain | str:
    """The chain, or why there is none. A run asks once per iteration, so both are remembered."""
    try:
        return explore(problem, problem.horizon, budget, observations=True)
    except TooLargeError as error:
        return str(error)


@dataclass(frozen=True)
class _Listed:
    """A turn in which each row is one of the chain's states."""

    problem: Problem
    chain: Chain
    numbers: Ints

    def states(self) -> Ints:
        return self.chain.states[self.numbers]

    def observations(self) -> Ints:
        return self.states()[:, list(self.problem.observed)]

    def action_masks(self) -> Bools | None:
        if not self.problem.programs.has_masks:
            return None
        pairs, rows = self.chain.pairs_of(self.numbers)
        masks = np.zeros((len(self.numbers), self.problem.action_count), bool)
        masks[rows, self.chain.pair_action[pairs]] = True
        return masks

    def noise(self) -> Ints:
        raise TypeError("`probabilities` must state its odds, not draw on `turn.noise`.")

    def choices(
        self, policy: ExactPolicy, step: int, memory: Ints
    ) -> tuple[Ints, Ints, Floats, Ints]:
        """The rows, pairs and chances of the policy's possible moves, and each row's new memory."""
        turn = Turn(self, step, self.problem.action_count, memory)
        odds = np.array(policy.probabilities(turn), float)
        if turn.legal is not None:
            odds[np.arange(len(odds)), turn.legal.argmax(axis=1)] += odds.sum(
                axis=1, where=~turn.legal
            )
        pairs, rows = self.chain.pairs_of(self.numbers)
        chances = odds[rows, self.chain.pair_action[pairs]]
        possible = chances > 0
        return rows[possible], pairs[possible], chances[possible], turn.memory


def _backwards(policy: ExactPolicy, problem: Problem, chain: Chain, budget: Budget) -> float:
    live = np.flatnonzero(np.diff(chain.first_pair))
    listed = _Listed(problem, chain, live)
    values: Floats = np.zeros(len(chain))
    for step in reversed(range(problem.horizon if len(live) else 0)):
        rows, pairs, chances, _ = listed.choices(policy, step, np.zeros(len(live), np.int32))
        values = np.bincount(
            live[rows], chances * chain.back_up(values, problem.discount)[pairs], len(chain)
        )
    return float(values[0])


def _forwards(policy: ExactPolicy, problem: Problem, chain: Chain, budget: Budget) -> float:
    """Carry the joint distribution of the state and the policy's memory through the steps."""
    budget.check("transitions", chain.products.transitions, "transitions")
    has_pairs = np.diff(chain.first_pair) > 0
    states, memory, mass = np.zeros(1, int), np.zeros(1, np.int32), np.ones(1)
    value, work = 0.0, 0.0
    for step in range(problem.horizon):
        live = has_pairs[states]
        if not live.any():
            break
        states, memory, mass = states[live], memory[live], mass[live]
        budget.check(
            "cells", len(states) * problem.action_count, "combinations of state and memory"
        )
        rows, pairs, chances, memory = _Listed(problem, chain, states).choices(policy, step, memory)
        flow = mass[rows] * chances
        value += problem.discount**step * dot(flow, chain.reward[pairs])
        if step + 1 < problem.horizon:
            memories, which = np.unique(memory[rows], return_inverse=True)
            moves = sparse.csr_array((flow, (which, pairs)), (len(memories), len(chain.reward)))
            products = moves @ chain.mixture
            reached = np.diff(chain.products.matrix.indptr)[products.indices].sum()
            work += reached
            budget.check("multiplications", work, "multiplications")
            budget.check("transitions", min(reached, len(memories) * len(chain)), "transitions")
            joint = (products @ chain.products.matrix).tocoo()
            states, memory, mass = joint.col, memories[joint.row], joint.data
    return value
