"""The true value of a policy, computed from the problem's exact transitions."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints, dot
from spmn_common.errors import InputError, TooLargeError
from spmn_envs.exact.chain import Budget, Chain, explore
from spmn_envs.models import States
from spmn_envs.problems import Problem
from spmn_rollouts.policies import Policy, Turn, blank_memory, odds_of


def policy_value(policy: Policy, problem: Problem, budget: Budget) -> float:
    """For a policy that states its odds. Raises TooLargeError past the budget."""
    chain = _explored(problem, budget)
    if isinstance(chain, str):
        raise TooLargeError(f"{problem.name} is too large for an exact value: {chain}.")
    budget.check("multiplications", problem.horizon * chain.products.work, "multiplications")
    if getattr(policy, "uses_memory", True):
        return _forwards(policy, problem, chain, budget)
    return _backwards(policy, problem, chain)


@functools.lru_cache(maxsize=2)
def _explored(problem: Problem, budget: Budget) -> Chain | str:
    """The chain, or why there is none. A run asks once per iteration, so both are remembered."""
    try:
        return explore(problem.with_observations, problem.horizon, budget)
    except TooLargeError as error:
        return str(error)


class _Moves(NamedTuple):
    """What a policy may do, with an entry for each row and each action that it may take."""

    row: Ints
    pair: Ints
    chance: Floats


@dataclass(frozen=True)
class _Listed:
    """A situation in which each row is one of the chain's states."""

    problem: Problem
    chain: Chain
    numbers: Ints

    @property
    def action_count(self) -> int:
        return self.problem.action_count

    def states(self) -> States:
        return self.chain.states[self.numbers]

    def observations(self) -> States:
        return self.problem.observe(self.states())

    def action_masks(self) -> Bools | None:
        if not self.problem.programs.has_masks:
            return None
        pairs, rows = self.chain.pairs_of(self.numbers)
        masks = np.zeros((len(self.numbers), self.action_count), bool)
        masks[rows, self.chain.pair_action[pairs]] = True
        return masks

    def active(self) -> None:
        return None

    def noise(self) -> Ints:
        raise InputError(
            "For an exact value, a policy that uses `turn.noise` needs `probabilities`."
        )

    def moves(self, policy: Policy, turn: Turn) -> _Moves:
        pairs, rows = self.chain.pairs_of(self.numbers)
        chances = odds_of(policy, turn)[rows, self.chain.pair_action[pairs]]
        possible = chances > 0
        return _Moves(rows[possible], pairs[possible], chances[possible])


def _backwards(policy: Policy, problem: Problem, chain: Chain) -> float:
    live = np.flatnonzero(np.diff(chain.first_pair))
    listed = _Listed(problem, chain, live)
    values: Floats = np.zeros(len(chain))
    for step in reversed(range(problem.horizon if len(live) else 0)):
        moves = listed.moves(policy, Turn(listed, step, blank_memory(len(live))))
        worth = moves.chance * chain.back_up(values, problem.discount)[moves.pair]
        values = np.bincount(live[moves.row], worth, len(chain))
    return chain.at_start(values)


def _forwards(policy: Policy, problem: Problem, chain: Chain, budget: Budget) -> float:
    """Carry the joint distribution of the state and the policy's memory through the steps."""
    from scipy import sparse

    budget.check("transitions", chain.products.transitions, "transitions")
    has_pairs = np.diff(chain.first_pair) > 0
    mass = chain.start
    states = np.arange(len(mass))
    memory = blank_memory(len(mass))
    value = work = 0.0
    for step in range(problem.horizon):
        live = has_pairs[states]
        if not live.any():
            break
        cells = int(live.sum()) * max(problem.action_count, memory[0].size)
        budget.check("cells", cells, "combinations of state and memory")
        listed = _Listed(problem, chain, states[live])
        turn = Turn(listed, step, memory[live])
        moves = listed.moves(policy, turn)
        flow = mass[live][moves.row] * moves.chance
        value += problem.discount**step * dot(flow, chain.reward[moves.pair])
        if step + 1 == problem.horizon:
            break
        memory = turn.memory[moves.row]
        if turn.remember is not None:
            memory = turn.remember(memory, chain.pair_action[moves.pair])
        # NumPy sorts plain numbers far faster than rows.
        memories, which = np.unique(
            memory, return_inverse=True, axis=0 if memory.ndim > 1 else None
        )
        flows = sparse.csr_array(
            (flow, (which.ravel(), moves.pair)), (len(memories), len(chain.reward))
        )
        products = flows @ chain.components
        reached = np.diff(chain.products.matrix.indptr)[products.indices].sum()
        work += reached
        budget.check("multiplications", work, "multiplications")
        budget.check("transitions", min(reached, len(memories) * len(chain)), "transitions")
        joint = (products @ chain.products.matrix).tocoo()
        states = joint.col
        memory = memories[joint.row]
        mass = joint.data
    return value
