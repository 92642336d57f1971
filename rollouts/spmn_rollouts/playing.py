"""The one loop that plays a policy, in the compiled simulator or in any Gymnasium environment."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from spmn_common.arrays import Bools, Floats, Ints
from spmn_envs.batch import Batch
from spmn_envs.problems import Problem
from spmn_rollouts.environments import Environment
from spmn_rollouts.policies import Policy, Situation, Turn, blank_memory, choose

COLLECTION_STREAM, EVALUATION_STREAM = 1, 2
# Batches of this size keep their arrays in the processor's cache.
EPISODES_AT_ONCE = 1 << 15
_MASK_CELLS_AT_ONCE = 1 << 25

World = Problem | Environment


class Episodes(Situation, Protocol):
    """A batch of episodes that began together."""

    @property
    def episodes(self) -> int: ...
    @property
    def steps(self) -> int: ...
    def is_over(self) -> bool: ...
    def step(self, actions: Ints) -> Floats: ...


class Move(NamedTuple):
    """One step of a batch, once it is taken."""

    turn: Turn
    actions: Ints
    rewards: Floats
    active: Bools | None
    """Which episodes took the step, or None if all did."""


def compiled(world: World) -> Problem | None:
    return world.problem if isinstance(world, Environment) else world


def chunks(world: World, policy: Policy, episodes: range) -> Iterator[range]:
    """Split episodes into those that are played together."""
    size = EPISODES_AT_ONCE
    problem = compiled(world)
    if problem is None or getattr(policy, "is_sequential", False):
        size = 1
    elif problem.programs.has_masks:
        size = max(1, min(size, _MASK_CELLS_AT_ONCE // problem.action_count))
    return (episodes[first : first + size] for first in range(0, len(episodes), size))


def begin(world: Any, key: int, chunk: range) -> Episodes:
    if (problem := compiled(world)) is None:
        return world.begin(key, chunk.start)
    return Batch(problem, len(chunk), key, chunk.start)


def play(policy: Policy, batch: Episodes) -> Iterator[Move]:
    """Step until every episode is over."""
    memory = blank_memory(batch.episodes)
    while not batch.is_over():
        turn = Turn(batch, batch.steps, memory)
        active = batch.active()
        actions = choose(policy, turn)
        memory = turn.memory
        yield Move(turn, actions, batch.step(actions), active)
