"""Any Gymnasium environment with discrete actions, as a batch of one episode at a time."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import InputError, TooLargeError
from spmn_envs.models import States
from spmn_envs.problems import Problem
from spmn_rollouts.spaces import Spaces, action_ids, describe, flatten

MAX_STEPS = 100_000
"""In one episode."""
_NOISE_AT_ONCE = 1024


def is_environment(source: object) -> bool:
    """Whether it is a Gymnasium environment, a registered id, or `module:id`."""
    if not isinstance(source, str):
        return isinstance(source, gym.Env)
    module, colon, _ = source.partition(":")
    is_module = all(part.isidentifier() for part in module.split("."))
    return source in gym.registry or (bool(colon) and is_module and not source.endswith(".rddl"))


class Noise:
    """Random uint32s, drawn ahead because one call of a generator takes longer than a step."""

    def __init__(self, seed: Any) -> None:
        self._rng = np.random.default_rng(seed)
        self._ahead = np.zeros(0, np.uint32)
        self._used = 0

    def take(self, count: int) -> Ints:
        self._used += count
        if self._used > len(self._ahead):
            self._ahead = self._rng.integers(2**32, size=count + _NOISE_AT_ONCE, dtype=np.uint32)
            self._used = count
        return self._ahead[self._used - count : self._used]


class Environment:
    """It obeys `info["action_mask"]`, or else the method `action_masks`.

    An action is an index from 0, whatever its space starts at. An observation keeps its numbers.
    """

    episodes = 1

    def __init__(self, source: Any) -> None:
        try:
            self._env = gym.make(source) if isinstance(source, str) else source
        except (gym.error.Error, ImportError) as error:
            raise InputError(f"Cannot make {source}: {error}") from None
        env: Any = self._env
        labels, self.first_values = describe(env.observation_space)
        """The number that each entry's first label stands for."""
        ids = action_ids(env.action_space)
        name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.spaces = Spaces(
            name, labels, ids, env.spec.max_episode_steps if env.spec else None, 1.0
        )
        if hasattr(env, "observation_labels"):  # RDDL on the slow path
            named = env.name, env.observation_labels, env.action_names, env.horizon, env.discount
            self.spaces = Spaces(*named, is_named=True)
        self.name = self.spaces.name
        self.horizon = self.spaces.horizon or MAX_STEPS
        self.discount = self.spaces.discount
        self.action_count = len(ids)
        self.first_action = ids[0]
        has_method = env.has_wrapper_attr("action_masks")
        self._ask_masks = env.get_wrapper_attr("action_masks") if has_method else lambda: None
        is_nested = isinstance(env.observation_space, gym.spaces.Tuple | gym.spaces.Dict)
        is_number = isinstance(env.observation_space, gym.spaces.Discrete)
        self._keep: Any = flatten if is_nested else int if is_number else np.array
        self.problem = _plain_problem(env)
        """If it is one of ours and nothing alters it, whose episodes can be played many at once."""
        self._info: dict[str, Any] = {}
        self._next: tuple[int, int] | None = None

    def begin(self, key: int, episode: int) -> "Environment":
        """Seeding is slow, so an episode that follows the last one carries on its streams."""
        seed = None
        if (key, episode) != self._next:
            seed = int(np.random.SeedSequence([key, episode]).generate_state(1)[0] >> 1)
            self.noise = functools.partial(Noise([seed, 0]).take, 1)
        self._next = key, episode + 1
        self.observation, self._info = self._env.reset(seed=seed)
        self.steps = 0
        self.has_terminated = self._truncated = False
        return self

    def step(self, actions: Ints) -> Floats:
        action = actions.item()
        if not (isinstance(action, int) and 0 <= action < self.action_count):
            raise InputError(f"Actions must be from 0 to {self.action_count - 1}.")
        if self.steps == MAX_STEPS:
            raise TooLargeError(
                f"An episode has gone on for {MAX_STEPS:,} steps. Make the environment with "
                "max_episode_steps."
            )
        self.observation, reward, self.has_terminated, self._truncated, self._info = self._env.step(
            action + self.first_action
        )
        self.steps += 1
        rewards = np.array(reward, float, ndmin=1)
        if rewards.size != 1:
            raise InputError(f"A reward must be one number, and this one has {rewards.size}.")
        return rewards if rewards.ndim == 1 else rewards[0]

    def is_over(self) -> bool:
        return self.has_terminated or self._truncated

    def active(self) -> None:
        return None

    def kept_observation(self) -> Any:
        """A copy, since an environment may write its next observation into the same array."""
        return self._keep(self.observation)

    def observations(self) -> States:
        return np.asarray(self._keep(self.observation)).reshape(1, -1)

    def states(self) -> States:
        raise InputError(
            "This policy reads the state, which a Gymnasium environment does not show."
        )

    def action_masks(self) -> Bools | None:
        mask = self._info.get("action_mask")
        return as_legal(self._ask_masks() if mask is None else mask, 1, self.action_count)


def _plain_problem(env: Any) -> Problem | None:
    while type(env) in (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker):
        env = env.env
    return env.problem if getattr(env, "is_compiled", False) and env is env.unwrapped else None


def as_legal(mask: Any, episodes: int, action_count: int) -> Bools | None:
    """[episodes, actions] from an environment's mask, or None if it rules nothing out."""
    if mask is None:
        return None
    legal = np.asarray(mask)
    if legal.size != episodes * action_count:
        raise InputError(
            f"The action mask has {legal.size // episodes} entries, and not one for each action."
        )
    if legal.itemsize == 1 and 0 not in legal.tobytes():
        return None
    return legal.astype(bool).reshape(episodes, action_count)
