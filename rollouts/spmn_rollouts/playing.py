"""Playing a batch of episodes to the end. Collection and evaluation both use this loop."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_envs.problems import Problem
from spmn_envs.simulator import Simulator
from spmn_rollouts.policies import Policy, Turn

COLLECTION_STREAM, EVALUATION_STREAM = 1, 2
_EPISODES_AT_ONCE = 1 << 15
_MASK_CELLS_AT_ONCE = 1 << 25


class Move(NamedTuple):
    """One step of a batch, once it is taken."""

    turn: Turn
    actions: Ints
    rewards: Floats
    active: Bools | None
    """Which episodes took the step, or None if all did."""


def chunks(problem: Problem, start: int, stop: int) -> Iterator[range]:
    """Split episodes into batches that keep memory small and in cache."""
    size = _EPISODES_AT_ONCE
    if problem.programs.has_masks:
        size = max(1, min(size, _MASK_CELLS_AT_ONCE // problem.action_count))
    return (range(first, min(first + size, stop)) for first in range(start, stop, size))


def play(policy: Policy, simulator: Simulator) -> Iterator[Move]:
    """Step until the horizon, or until every episode is over."""
    problem = simulator.problem
    memory = np.zeros(simulator.episodes, np.int32)
    for step in range(problem.horizon):
        active = simulator.active() if problem.programs.can_end else None
        if active is not None and not active.any():
            return
        turn = Turn(simulator, step, problem.action_count, memory)
        actions = np.asarray(policy.act(turn))
        if turn.legal is not None:
            actions, _ = simulator.make_legal(actions, turn.legal)
        memory = turn.memory
        yield Move(turn, actions, simulator.step(actions), active)
