"""Many episodes at a time, in one call of the compiled simulator."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.errors import require_at_least
from spmn_envs.actions import made_legal
from spmn_envs.batch import Batch
from spmn_envs.gym.env import NO_ACTION
from spmn_envs.gym.options import state_in
from spmn_envs.gym.rendering import RENDER_METADATA, Renderer, check_render_mode, named_state
from spmn_envs.gym.spaces import observation_space
from spmn_envs.models import States
from spmn_envs.problems import Problem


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
        self._simulator = Batch(problem, num_envs)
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
        """Reset every episode, or those marked in `options["reset_mask"]`.

        `options["state"]` is a state to start from, or an array of one for each episode.
        """
        options = dict(options or {})
        which = options.pop("reset_mask", self._everyone) | (not self._begun)
        states = state_in(options, self.problem, self.num_envs)
        if np.ndim(seed):
            given = [each for each in seed if each is not None]
            seed = np.random.SeedSequence(given).generate_state(1)[0] if given else None
        if seed is not None:
            super().reset(seed=int(seed))
        self._begun = True
        self._reseed()
        self._restart(which, states)
        observations, info = self._observe()
        return observations, info | self._taken(np.full(self.num_envs, NO_ACTION), ~which, which)

    def step(self, actions: Any) -> tuple[Ints, Floats, Bools, Bools, dict[str, Any]]:
        if not self._begun:
            raise gym.error.ResetNeeded("Call reset() before step().")
        asked = np.asarray(actions)
        actions = made_legal(asked, self._masks)
        simulator, resetting = self._simulator, self._over.copy()
        illegal = (actions != asked) & ~resetting
        if resetting.any():
            simulator.stop(resetting)
        self._reseed()
        rewards = simulator.step(actions).copy()
        self._steps += 1
        if resetting.any():
            rewards[resetting] = 0
            self._restart(resetting)
        terminated = simulator.terminated()
        truncated = self._steps >= self.problem.horizon
        if (active := simulator.active()) is not None:
            terminated &= ~resetting
            truncated |= ~(active | terminated | resetting)
        self._over = terminated | truncated
        observations, info = self._observe()
        info |= self._taken(
            np.where(resetting, np.int64(NO_ACTION), actions), illegal, self._everyone
        )
        return observations, rewards, terminated, truncated, info

    @staticmethod
    def _taken(actions: Ints, illegal: Bools, which: Bools) -> dict[str, Any]:
        return {
            "action": actions,
            "_action": which.copy(),
            "illegal_action": illegal & which,
            "_illegal_action": which.copy(),
        }

    def _reseed(self) -> None:
        """Each call draws anew, so a copy that is given another generator has its own future."""
        self._simulator.key = self.np_random.bit_generator.random_raw() >> 1
        self._simulator.steps = 0

    def _restart(self, which: Bools, states: States | None = None) -> None:
        self._simulator.restart(which, states)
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
            fresh = Renderer(problem.source, problem.visualizer, problem.horizon)
            renderer = self._renderers.setdefault(index, fresh)
            frames.append(renderer.frame(self._steps[index], named_state(problem, values)))
        return tuple(frames)

    def close_extras(self, **kwargs: Any) -> None:
        for renderer in self._renderers.values():
            renderer.clear()
