"""Recording any Gymnasium environment with discrete actions, one step at a time."""

from typing import Any

import gymnasium as gym
import numpy as np

from spmn_common.errors import InputError, TooLargeError, require_at_least
from spmn_rollouts.spaces import action_ids, describe, flatten
from spmn_rollouts.trajectories import Trajectories

MAX_STEPS = 100_000
"""In one episode."""


def is_environment(source: object) -> bool:
    """Whether it is a Gymnasium environment, or the id of a registered one."""
    return isinstance(source, gym.Env) or (isinstance(source, str) and source in gym.registry)


def record(
    source: Any, episodes: int, seed: int, agent: Any = None, stream: int = 0
) -> Trajectories:
    """Episodes of a uniformly random agent, an `Agent`, or a function of the observation."""
    require_at_least(1, episodes=episodes)
    require_at_least(0, seed=seed)
    try:
        env = gym.make(source) if isinstance(source, str) else source
    except gym.error.Error as error:
        raise InputError(f"Cannot make {source}: {error}") from None
    (labels, starts), ids = describe(env.observation_space), action_ids(env.action_space)
    rng = np.random.default_rng([seed, stream])
    is_nested = isinstance(env.observation_space, gym.spaces.Tuple | gym.spaces.Dict)
    keep = (
        flatten
        if is_nested
        else int
        if isinstance(env.observation_space, gym.spaces.Discrete)
        else np.array
    )
    seen, actions, rewards, lengths, endings, draws = [], [], [], [], [], list[int]()
    act = getattr(agent, "act", agent)
    env.reset(seed=int(rng.integers(2**31)))
    for _ in range(episodes):
        observation, length, terminated, truncated = env.reset()[0], 0, False, False
        if hasattr(agent, "reset"):
            agent.reset()
        while not (terminated or truncated):
            if (length := length + 1) > MAX_STEPS:
                raise TooLargeError(
                    f"An episode has gone on for {MAX_STEPS:,} steps. Make the environment with "
                    "max_episode_steps."
                )
            seen.append(keep(observation))
            if agent is None and not draws:
                draws = rng.choice(ids, 4096).tolist()
            actions.append(draws.pop() if agent is None else act(observation))
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            rewards.append(reward)
        seen.append(keep(observation))
        lengths.append(length)
        endings.append(terminated)
    return Trajectories.from_steps(
        np.array(seen).reshape(len(seen), -1) - starts,
        np.array(actions) - ids[0],
        np.array(rewards, float),
        np.array(lengths),
        env.spec.max_episode_steps if env.spec else None,
        problem=env.spec.id if env.spec else type(env.unwrapped).__name__,
        observation_labels=labels,
        action_names=ids,
        terminated=np.array(endings, bool),
    )
