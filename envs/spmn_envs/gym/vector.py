"""Many episodes at a time, in one call of the compiled simulator."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import require_at_least
from spmn_envs.gym.rendering import RENDER_METADATA, Renderer, check_render_mode, named_state
from spmn_envs.gym.spaces import observation_space
from spmn_envs.problems import Problem
from spmn_envs.simulator import Simulator


class ProblemVectorEnv(VectorEnv[Any, Any, Any]):
    """`ProblemEnv`, batched. The step after an episode's end resets it, and ignores its action.

    One seed gives the whole batch one random stream, so batches seeded 0, 1, 2 share no episode.
    """

    metadata = RENDER_METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, problem: Problem, num_envs: int, render_mode: str | None = None) -> None:
        require_at_least(1, num_envs=num_envs)
        self.problem = problem
        self.num_envs = num_envs
        self.render_mode = check_render_mode(render_mode)
        self.single_observation_space = observation_space(problem)
        self.single_action_space = gym.spaces.Discrete(problem.action_count)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._simulator = Simulator(problem, num_envs)
        self._renderers: dict[int, Renderer] = {}
        self._steps = np.zeros(num_envs, np.int64)
        self._over = np.zeros(num_envs, bool)
        self._everyone = np.ones(num_envs, bool)
        self._masks: Bools | None = None
        self._all_legal = np.broadcast_to(np.int8(1), (num_envs, problem.action_count))
        self._begun = False

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Ints, dict[str, Any]]:
        """Reset every episode, or those marked in `options["reset_mask"]`."""
        if seed is not None:
            seeds = np.random.SeedSequence(seed)
            super().reset(seed=int(seed) if np.ndim(seed) == 0 else int(seeds.generate_state(1)[0]))
        which = (options or {}).get("reset_mask", self._everyone)
        if which.all() or seed is not None or not self._begun:
            self._simulator.key, self._simulator.steps = int(self.np_random.integers(2**63)), 0
        self._begun = True
        self._restart(which)
        return self._observe()

    def step(self, actions: Any) -> tuple[Ints, Floats, Bools, Bools, dict[str, Any]]:
        if not self._begun:
            raise gym.error.ResetNeeded("Call reset() before step().")
        actions = np.asarray(actions)
        simulator, resetting = self._simulator, self._over.copy()
        illegal = np.zeros(self.num_envs, bool)
        if self._masks is not None:
            actions, illegal = simulator.make_legal(actions, self._masks)
            illegal &= ~resetting
        if resetting.any():
            simulator.stop(resetting)
        rewards = simulator.step(actions, observe=True).copy()
        self._steps += 1
        if resetting.any():
            rewards[resetting] = 0
            self._restart(resetting)
        terminated = simulator.terminated()
        truncated = self._steps >= self.problem.horizon
        if self.problem.programs.can_end:
            terminated &= ~resetting
            truncated |= ~(simulator.active() | terminated | resetting)
        self._over = terminated | truncated
        observations, info = self._observe()
        stepped = ~resetting
        info |= {
            "action": actions,
            "_action": stepped,
            "illegal_action": illegal,
            "_illegal_action": stepped,
        }
        return observations, rewards, terminated, truncated, info

    def _restart(self, which: Bools) -> None:
        self._simulator.restart(which)
        self._steps[which] = 0
        self._over[which] = False
        for index, renderer in self._renderers.items():
            if which[index]:
                renderer.clear()

    def _observe(self) -> tuple[Ints, dict[str, Any]]:
        self._masks = self._simulator.action_masks()
        mask = self._all_legal if self._masks is None else self._masks.astype(np.int8)
        info = {"action_mask": mask, "_action_mask": self._everyone.copy()}
        return self._simulator.observations().astype(np.int64), info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        problem, frames = self.problem, []
        for index, values in enumerate(self._simulator.states()):
            fresh = Renderer(problem.text, problem.visualizer, problem.horizon)
            renderer = self._renderers.setdefault(index, fresh)
            frames.append(renderer.frame(self._steps[index], named_state(problem, values)))
        return tuple(frames)

    def close_extras(self, **kwargs: Any) -> None:
        for renderer in self._renderers.values():
            renderer.clear()
