"""Many episodes of a problem, stepped together by the compiled programs."""

from typing import Any

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import InputError, require_at_least
from spmn_envs.compiler import machine
from spmn_envs.compiler.assembly import Memory, pack_bits, unpack_bits
from spmn_envs.compiler.programs import (
    ACTION_ROW,
    FIRST_FLUENT_ROW,
    REWARD_ROW,
    TERMINATED_PLANE,
)
from spmn_envs.masks import legal_actions
from spmn_envs.problems import Problem

_STATUS = (TERMINATED_PLANE, machine.ACTIVE_PLANE)


def stream_key(seed: int, stream: int = 0) -> int:
    """The key for one use of a seed. Different streams are independent."""
    require_at_least(0, seed=seed)
    return int(np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)[0]) >> 1


class Simulator:
    """Episodes number `first_episode` onwards of the random stream `key`.

    What happens in an episode depends only on the key, its number and its actions, and not on how
    episodes are batched. Arrays that methods return are valid until the next step.
    """

    def __init__(
        self, problem: Problem, episodes: int, key: int = 0, first_episode: int = 0
    ) -> None:
        self.problem = problem
        self.episodes = episodes
        self.key = key
        self.steps = 0
        self._programs = problem.programs
        self._first_episode = first_episode
        # An episode's place within a word is fixed by its number, so a batch may start mid-word.
        self._first_word, self._skip = divmod(first_episode, machine.WORD)
        self._lanes = self._skip + episodes
        self._memory = self._programs.memory(self._lanes)
        self._bind_views()
        first, count = (problem.observed or (0,))[0], len(problem.observed)
        contiguous = problem.observed == tuple(range(first, first + count))
        self._observed = slice(first, first + count) if contiguous else list(problem.observed)
        self._unloaded = False

        # Two lanes, because a batch of one has a kernel of its own that most runs never need.
        single = self._programs.memory(2)
        single.integers[FIRST_FLUENT_ROW:, 0] = [fluent.default for fluent in problem.fluents]
        self._load(single)
        self._initial_planes = -(single.planes & np.uint64(1))
        self._initial_reals = single.reals[:, :1]
        self.restart()

    def _bind_views(self) -> None:
        self._actions = self._memory.integers[ACTION_ROW, self._skip :]
        self._rows = self._memory.integers[FIRST_FLUENT_ROW:, self._skip :]
        self._rewards = self._memory.reals[REWARD_ROW, self._skip :]
        self._first_states = self._rows[:, 0]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling turns views into copies.
        self.__dict__.update(state)
        self._bind_views()

    def restart(self, which: Bools | None = None) -> None:
        """Put some episodes, or all, back in the initial state. Their draws do not repeat."""
        chosen = self._lane_flags(True if which is None else which)
        planes = self._memory.planes
        planes ^= pack_bits(chosen) & (planes ^ self._initial_planes)
        if self._skip:
            planes[machine.ACTIVE_PLANE, 0] &= ~np.uint64((1 << self._skip) - 1)
        np.copyto(
            self._memory.reals[REWARD_ROW + 1 :],
            self._initial_reals[REWARD_ROW + 1 :],
            where=chosen,
        )
        self._unloaded = False

    def stop(self, which: Bools) -> None:
        """Switch off some episodes until they are restarted."""
        self._memory.planes[machine.ACTIVE_PLANE] &= ~pack_bits(self._lane_flags(which))

    def _lane_flags(self, which: Bools | bool) -> Bools:
        flags = np.zeros(self._lanes, bool)
        flags[self._skip :] = which
        return flags

    def set_states(self, states: Ints) -> None:
        """Continue from given values of the problem's leading fluents, one row per episode."""
        self.restart()
        self._rows[: np.shape(states)[1]] = np.transpose(states)
        self._memory.planes[TERMINATED_PLANE] = 0
        self._memory.planes[machine.ACTIVE_PLANE] = pack_bits(self._lane_flags(True))
        self._load(self._memory)

    def _load(self, memory: Memory) -> None:
        self._programs.load.run(memory)
        if self._programs.can_end:
            self._programs.ending.run(memory)

    def step(self, actions: Ints, observe: bool = False) -> Floats:
        """Take one action in each episode and return the rewards, which are 0 once it is over.

        `observe` says that the state will be read, which is then done in the same pass.
        """
        self._check(actions)
        self._actions[:] = actions
        self._advance(observe)
        return self._rewards

    def make_legal(self, actions: Ints, masks: Bools) -> tuple[Ints, Bools]:
        """Replace each illegal action by the first legal one, and say which were replaced."""
        self._check(actions)
        illegal = ~masks[np.arange(self.episodes), actions.astype(np.intp)]
        return (
            np.where(illegal, masks.argmax(axis=1), actions) if illegal.any() else actions
        ), illegal

    def _check(self, actions: Ints) -> None:
        if actions.shape != (self.episodes,) or actions.dtype.kind not in "iub":
            raise InputError(f"One integer action is needed for each of {self.episodes} episodes.")
        # Seen as unsigned, a negative action is a very large one.
        if actions.view(f"u{actions.itemsize}").max() >= self.problem.action_count:
            raise InputError(f"Actions must be from 0 to {self.problem.action_count - 1}.")

    def begin(self, key: int) -> None:
        """Start all episodes afresh, on another random stream."""
        self.key, self.steps = key, 0
        self.restart()

    def step_one(self, action: int) -> tuple[Ints, float, bool, bool]:
        """Step a batch of one, with little overhead. The action must be in range.

        Returns a copy of the observation, the reward, and whether it terminated and is active.
        """
        self._actions[0] = action
        self._advance(True)
        observation = self._first_states[self._observed].astype(np.int64)
        if not self._programs.can_end:
            return observation, self._rewards.item(0), False, True
        terminated, active = (self._memory.planes.item(p, 0) >> self._skip & 1 for p in _STATUS)
        return observation, self._rewards.item(0), terminated == 1, active == 1

    def _advance(self, observe: bool) -> None:
        programs = self._programs
        program = programs.step_and_unload if observe else programs.step
        program.run(self._memory, self._first_word, self.key, self.steps)
        if programs.can_end:
            programs.ending.run(self._memory)
        self._unloaded = observe
        self.steps += 1

    def states(self) -> Ints:
        """The value of each of the problem's fluents, one row per episode."""
        if not self._unloaded:
            self._programs.unload.run(self._memory)
            self._unloaded = True
        return self._rows.T

    def observations(self) -> Ints:
        """What the agent sees, one row per episode."""
        return self.states().T[self._observed].T

    def active(self) -> Bools:
        """Which episodes have neither terminated nor broken an invariant."""
        return self._flags(machine.ACTIVE_PLANE)

    def terminated(self) -> Bools:
        return self._flags(TERMINATED_PLANE)

    def _flags(self, plane: int) -> Bools:
        return unpack_bits(self._memory.planes[plane], self._lanes)[self._skip :]

    def noise(self) -> Ints:
        """32 random bits per episode for the policy's use at this step."""
        first_pair, odd = divmod(self._first_episode, 2)
        pairs = machine.policy_noise(self.key, self.steps, first_pair, self.episodes // 2 + 1)
        return pairs.view(np.uint32)[odd : odd + self.episodes]

    def action_masks(self) -> Bools | None:
        """Which actions are legal in each episode, or None if all always are."""
        if not self._programs.has_masks:
            return None
        planes = unpack_bits(self._memory.planes, self._lanes)
        return legal_actions(
            self._programs, planes[:, self._skip :], self._memory.reals[:, self._skip :]
        )
