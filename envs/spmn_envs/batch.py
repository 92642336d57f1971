"""Many episodes of a problem under way together. Their states stay in the machine's memory."""

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import require_at_least
from spmn_envs.actions import check_actions
from spmn_envs.compiler import machine
from spmn_envs.compiler.assembly import Memory, pack_bits, unpack_bits
from spmn_envs.compiler.layout import ACTION_ROW, FIRST_FLUENT_ROW, REWARD_ROW, TERMINATED_PLANE
from spmn_envs.masks import legal_actions
from spmn_envs.models import States
from spmn_envs.problems import Problem


def stream_key(seed: int, stream: int = 0) -> int:
    """The key for one use of a seed. Different streams are independent."""
    require_at_least(0, seed=seed)
    return int(np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)[0]) >> 1


class Batch:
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
        self.action_count = problem.action_count
        self._programs = problem.programs
        self._first_episode = first_episode
        # An episode's place within a word is fixed by its number, so a batch may start mid-word.
        self._first_word, self._skip = divmod(first_episode, machine.WORD)
        self._lanes = self._skip + episodes
        self._states: States | None = None
        self._memory = self._programs.layout.load(np.zeros((self._lanes, 0), np.int32))
        self._memory.planes[:] = 0
        self._memory.integers[:] = 0
        self._memory.reals[:] = 0
        self.restart()

    def restart(self, which: Bools | bool = True, states: States | None = None) -> None:
        """Start some episodes again, in initial states or in given ones. Draws do not repeat."""
        if states is None and len(self.problem.starts.chances) > 1:
            # Negative steps are not used for anything else.
            starts = self.problem.starts
            states = starts.states[starts.pick(self._noise(-1 - self.steps))]
        if states is None:
            start = self.problem.start_memory
            fresh = Memory(-(start.planes & np.uint64(1)), start.integers, start.reals[:, :1])
        else:
            fresh = self.problem.load(np.vstack([states[:1].repeat(self._skip, axis=0), states]))
        chosen = self._lane_flags(which)
        planes, _, reals = self._memory
        planes ^= pack_bits(chosen) & (planes ^ fresh.planes)
        np.copyto(reals[FIRST_FLUENT_ROW:], fresh.reals[FIRST_FLUENT_ROW:], where=chosen)
        self._states = None

    def stop(self, which: Bools) -> None:
        """Switch off some episodes until they are restarted."""
        self._memory.planes[machine.ACTIVE_PLANE] &= ~pack_bits(self._lane_flags(which))

    def _lane_flags(self, which: Bools | bool) -> Bools:
        flags = np.zeros(self._lanes, bool)
        flags[self._skip :] = which
        return flags

    def step(self, actions: Ints) -> Floats:
        """Take a legal action in each episode. Returns the rewards, which are 0 once it is over."""
        check_actions(actions, self.episodes, self.action_count)
        self._memory.integers[ACTION_ROW, self._skip :] = actions
        self._programs.step.run(self._memory, self._first_word, self.key, self.steps)
        self._states = None
        self.steps += 1
        return self._memory.reals[REWARD_ROW, self._skip :]

    def states(self) -> States:
        """The value of each of the problem's fluents, one row per episode."""
        if self._states is None:
            self._states = self._programs.layout.unload(self._memory, np.int32)[self._skip :]
        return self._states

    def observations(self) -> States:
        """What the agent sees, one row per episode."""
        return self.problem.observe(self.states())

    def is_over(self) -> bool:
        is_running = self._memory.planes[machine.ACTIVE_PLANE].any()
        return self.steps >= self.problem.horizon or not is_running

    def active(self) -> Bools | None:
        """Which episodes have neither terminated nor broken an invariant. None if none can."""
        return self._flags(machine.ACTIVE_PLANE) if self._programs.can_end else None

    def terminated(self) -> Bools:
        return self._flags(TERMINATED_PLANE)

    def _flags(self, plane: int) -> Bools:
        return unpack_bits(self._memory.planes[plane], self._lanes)[self._skip :]

    def noise(self) -> Ints:
        """32 random bits per episode for the policy's use at this step."""
        return self._noise(self.steps)

    def _noise(self, step: int) -> Ints:
        first_pair, odd = divmod(self._first_episode, 2)
        pairs = machine.policy_noise(self.key, step, first_pair, self.episodes // 2 + 1)
        return pairs.view(np.uint32)[odd : odd + self.episodes]

    def action_masks(self) -> Bools | None:
        """Which actions are legal in each episode, or None if all always are."""
        if not self._programs.has_masks:
            return None
        return legal_actions(self._programs, self._memory)[self._skip :]


class Episode(Batch):
    """A batch of one, with the interface of `ReferenceSimulator` and little overhead."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, 1)
        self._has_one_start = len(problem.starts.chances) == 1
        self._start = self._memory.planes.copy(), self._memory.reals.copy()
        self._start_states = self.states().astype(np.int64)

    def begin(self, key: int) -> None:
        self.key = key
        self.steps = 0
        if self._has_one_start:
            self._memory.planes[:], self._memory.reals[:] = self._start
            self._states = self._start_states
        else:
            self.restart()

    def reseed(self, key: int) -> None:
        self.key = key

    def set_states(self, states: States) -> None:
        self.restart(states=states)

    def step_one(self, action: int) -> tuple[Ints, float, bool, bool]:
        """The observation, the reward, and whether the episode terminated and is still active."""
        programs = self._programs
        planes, integers, reals = memory = self._memory
        integers[ACTION_ROW, 0] = action
        programs.step.run(memory, 0, self.key, self.steps)
        self.steps += 1
        self._states = None
        observation = programs.layout.unload_one(memory)[self.problem.observed_columns]
        if not programs.can_end:
            return observation, reals.item(REWARD_ROW), False, True
        terminated = planes.item(TERMINATED_PLANE) & 1 == 1
        is_active = planes.item(machine.ACTIVE_PLANE) & 1 == 1
        return observation, reals.item(REWARD_ROW), terminated, is_active
