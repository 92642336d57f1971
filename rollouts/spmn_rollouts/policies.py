"""What a policy is, and those that need no learning."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import InputError
from spmn_common.kernels import kernel
from spmn_envs.actions import check_actions, made_legal
from spmn_envs.models import States

T = TypeVar("T")


class Situation(Protocol):
    """Where a turn's arrays come from, such as a batch of simulated episodes."""

    @property
    def action_count(self) -> int: ...
    def states(self) -> States: ...
    def observations(self) -> States: ...
    def action_masks(self) -> Bools | None: ...
    def active(self) -> Bools | None: ...
    def noise(self) -> Ints: ...


class _Lazy(Generic[T]):
    """`functools.cached_property` without its lock, which costs a tenth of a lone step."""

    def __init__(self, read: Callable[[Any], T]) -> None:
        self._read = read
        self.__doc__ = read.__doc__

    def __get__(self, turn: Any, _: type) -> T:
        value = turn.__dict__[self._read.__name__] = self._read(turn)
        return value


class Turn:
    """One step of a batch of episodes, as a policy sees it. Arrays have one row per episode.

    They are computed when first read, so a policy pays only for what it uses.
    """

    fallbacks: Bools | None = None
    """A policy sets this to mark the episodes in which it had to guess."""
    remember: Callable[[np.ndarray, Ints], np.ndarray] | None = None
    """A policy whose memory depends on the actions sets this. It is given the memory and those that
    were really taken, which may not be its own, and returns the memory for the next step."""

    def __init__(self, situation: Situation, step: int, memory: np.ndarray) -> None:
        self.situation = situation
        self.step = step
        """0 at the start of the episodes."""
        self.action_count = situation.action_count
        self.memory = memory
        """One int32 zero per episode at first. The policy may overwrite it, or replace it by any
        array with a row per episode."""

    def __len__(self) -> int:
        return len(self.memory)

    @_Lazy
    def observations(self) -> States:
        """One column for each of the problem's `observation_fluents`."""
        return self.situation.observations()

    @_Lazy
    def states(self) -> States:
        """One column for each of the problem's `fluents`. In a POMDP, reading this is cheating."""
        return self.situation.states()

    @_Lazy
    def legal(self) -> Bools | None:
        """One column per action, or None if every action is legal."""
        return self.situation.action_masks()

    @_Lazy
    def active(self) -> Bools | None:
        """Which episodes are still under way, or None if all are. The others' rows mean nothing."""
        return self.situation.active()

    @_Lazy
    def noise(self) -> Ints:
        """A random uint32 per episode. Choices based on it do not depend on batching or workers."""
        return self.situation.noise()


@runtime_checkable
class Policy(Protocol):
    """Anything with this method can be evaluated. To run on Ray it must pickle.

    It may also have:

    - `probabilities(turn)`, the chance of each action, which writes the memory as `act` would, and
      `uses_memory`. Its value can then be computed, and its actions' chances are recorded.
    - `is_sequential = True`, if it can play only one episode at a time.
    - `is_pure = True`, if it depends on nothing but the turn, so that its answers can be reused.
    - `is_slow = True`, if it is to be evaluated on few rollouts by default.
    """

    def act(self, turn: Turn) -> Ints:
        """One action per episode. An illegal one is replaced by the first legal one."""
        ...


def blank_memory(episodes: int) -> Ints:
    return np.zeros(episodes, np.int32)


def choose(policy: Policy, turn: Turn) -> Ints:
    """The actions that the policy takes. The turn's memory becomes that for the next step."""
    actions = made_legal(np.asarray(policy.act(turn)), turn.legal)
    if turn.remember is not None:
        check_actions(actions, len(turn.memory), turn.action_count)
        turn.memory = turn.remember(turn.memory, actions)
    return actions


def states_odds(policy: Policy) -> bool:
    return getattr(policy, "probabilities", None) is not None


def odds_of(policy: Any, turn: Turn) -> Floats:
    """[episodes, actions]: the chance that each is taken, once illegal ones are replaced."""
    odds = np.array(policy.probabilities(turn), float)
    if turn.legal is None:
        return odds
    odds[np.arange(len(odds)), turn.legal.argmax(axis=1)] += odds.sum(axis=1, where=~turn.legal)
    return odds * turn.legal


def one_hot(actions: Ints | Sequence[int], action_count: int) -> Floats:
    return 1.0 * (np.asarray(actions)[:, None] == np.arange(action_count))


class DeterministicPolicy:
    """A base for policies whose choice is certain."""

    uses_memory = False

    def act(self, turn: Turn) -> Ints:
        raise NotImplementedError

    def probabilities(self, turn: Turn) -> Floats:
        return one_hot(self.act(turn), turn.action_count)


class NoopPolicy(DeterministicPolicy):
    """Always the first legal action, which is the no-op where there is one."""

    def act(self, turn: Turn) -> Ints:
        return np.zeros(len(turn), np.int32)


class RandomPolicy:
    """Uniform over the legal actions."""

    uses_memory = False

    def act(self, turn: Turn) -> Ints:
        return uniform_choice(turn.noise, turn)

    def probabilities(self, turn: Turn) -> Floats:
        legal = np.ones((len(turn), turn.action_count)) if turn.legal is None else turn.legal
        return legal / legal.sum(axis=1, keepdims=True)


class EpsilonGreedy:
    """Follows a policy, but with the chance `epsilon` takes a random legal action in its place."""

    def __init__(self, policy: Policy, epsilon: float) -> None:
        if not 0 <= epsilon <= 1:
            raise InputError(f"epsilon must be between 0 and 1, not {epsilon}.")
        self._policy = policy
        self._epsilon = epsilon
        self.uses_memory = getattr(policy, "uses_memory", True)
        self.is_sequential = getattr(policy, "is_sequential", False)
        self.is_slow = getattr(policy, "is_slow", False)
        self.probabilities = self._probabilities if states_odds(policy) else None

    def act(self, turn: Turn) -> Ints:
        # The policy may use the turn's noise too, so these two draws need their own.
        coin = _rehashed(turn.noise)
        random = uniform_choice(_rehashed(coin), turn)
        return np.where(coin < self._epsilon * 2**32, random, self._policy.act(turn))

    def _probabilities(self, turn: Turn) -> Floats:
        own = odds_of(self._policy, turn)
        return (1 - self._epsilon) * own + self._epsilon * RandomPolicy().probabilities(turn)


def uniform_choice(noise: Ints, turn: Turn) -> Ints:
    if turn.legal is None:
        return _pick_index(noise, turn.action_count)
    return pick_marked(noise, turn.legal)


@kernel
def _rehashed(noise: Ints) -> Ints:
    """The upper half of SplitMix64's output function."""
    hashed = np.empty(len(noise), np.uint32)
    for row in range(len(noise)):
        x = (np.uint64(noise[row]) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        hashed[row] = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB) >> np.uint64(32)
    return hashed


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
