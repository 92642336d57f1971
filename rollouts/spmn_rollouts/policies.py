"""What a policy is, and the two that need no learning."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel

if TYPE_CHECKING:
    from spmn_envs.exact.solver import Solution


class Situation(Protocol):
    """Where a turn's arrays come from, such as a `Simulator`."""

    def states(self) -> Ints: ...
    def observations(self) -> Ints: ...
    def action_masks(self) -> Bools | None: ...
    def noise(self) -> Ints: ...


class Turn:
    """One step of a batch of episodes, as a policy sees it. Arrays have one row per episode.

    They are computed when first read, so a policy pays only for what it uses.
    """

    def __init__(self, situation: Situation, step: int, action_count: int, memory: Ints) -> None:
        self._situation = situation
        self.step = step
        """0 at the start of the episodes."""
        self.action_count = action_count
        self.memory = memory
        """One int32 per episode, 0 at the start, which the policy may overwrite."""
        self.fallbacks: Bools | None = None
        """A policy sets this to mark the episodes in which it had to guess."""

    def __len__(self) -> int:
        return len(self.memory)

    @functools.cached_property
    def observations(self) -> Ints:
        """One column for each of the problem's `observation_fluents`."""
        return self._situation.observations()

    @functools.cached_property
    def states(self) -> Ints:
        """One column for each of the problem's `fluents`. In a POMDP, reading this is cheating."""
        return self._situation.states()

    @functools.cached_property
    def legal(self) -> Bools | None:
        """One column per action, or None if every action is always legal."""
        return self._situation.action_masks()

    @functools.cached_property
    def noise(self) -> Ints:
        """A random uint32 per episode. Choices based on it do not depend on batching or workers."""
        return self._situation.noise()


@runtime_checkable
class Policy(Protocol):
    """Anything with this method can be evaluated. To run on Ray it must pickle."""

    def act(self, turn: Turn) -> Ints:
        """One action per episode. An illegal one is replaced by the first legal one."""
        ...


@runtime_checkable
class ExactPolicy(Policy, Protocol):
    """A policy that can state its odds, so that its value can be computed rather than sampled."""

    uses_memory: bool
    """Whether it writes `turn.memory`, which must then hold all that it remembers."""

    def probabilities(self, turn: Turn) -> Floats:
        """The chance of each action in each episode. Updates the memory as `act` would."""
        ...


class RandomPolicy:
    """Uniform over the legal actions."""

    uses_memory = False

    def act(self, turn: Turn) -> Ints:
        if turn.legal is None:
            return _pick_index(turn.noise, turn.action_count)
        return pick_marked(turn.noise, turn.legal)

    def probabilities(self, turn: Turn) -> Floats:
        legal = np.ones((len(turn), turn.action_count)) if turn.legal is None else turn.legal
        return legal / legal.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class OptimalPolicy:
    """Follows a solution. It reads the state, so in a POMDP it shows the upper bound."""

    solution: "Solution"
    uses_memory = False

    def act(self, turn: Turn) -> Ints:
        found = self.solution.chain.find(turn.states[:, : len(self.solution.problem.state_fluents)])
        # Episodes that are over may be in no reachable state; their actions have no effect.
        return self.solution.policy[min(turn.step, len(self.solution.policy) - 1), found]

    def probabilities(self, turn: Turn) -> Floats:
        return 1.0 * (self.act(turn)[:, None] == np.arange(turn.action_count))


@kernel
def _pick_index(noise: Ints, count: int) -> Ints:
    picks = np.empty(len(noise), np.int32)
    for row in range(len(noise)):
        picks[row] = np.uint64(noise[row]) * np.uint64(np.uint32(count)) >> np.uint64(32)
    return picks


@kernel
def pick_marked(noise: Ints, marked: Bools) -> Ints:
    """A uniform choice among the marked columns of each row."""
    picks = np.zeros(len(noise), np.int32)
    for row in range(len(noise)):
        count = 0
        for column in range(marked.shape[1]):
            count += marked[row, column]
        remaining = np.int64(noise[row]) * count >> 32
        for column in range(marked.shape[1]):
            remaining -= marked[row, column]
            if remaining < 0:
                picks[row] = column
                break
    return picks
