"""One episode at a time."""

import operator
from typing import Any

import gymnasium as gym
import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError, unknown_name
from spmn_envs.actions import made_legal
from spmn_envs.batch import Episode
from spmn_envs.gym.options import state_in
from spmn_envs.gym.rendering import RENDER_METADATA, Renderer, check_render_mode, named_state
from spmn_envs.gym.spaces import observation_space
from spmn_envs.problems import Problem
from spmn_envs.reference import ReferenceSimulator

BACKENDS = ("compiled", "pyrddlgym")
NO_ACTION = -1
_MASK_CACHE_BYTES = 1 << 24


class ProblemEnv(gym.Env[Any, Any]):
    """A discrete problem, stepped by the compiled simulator or by pyRDDLGym's.

    An observation has one integer for each of `problem.observation_fluents`, and an action indexes
    `problem.actions`. `info["action_mask"]` marks the legal actions. An illegal one is replaced by
    the first legal one, which is the no-op whenever that is legal; `info["action"]` is the action
    that was taken and `info["illegal_action"]` says whether it was replaced.
    """

    metadata = RENDER_METADATA

    def __init__(
        self, problem: Problem, backend: str = "compiled", render_mode: str | None = None
    ) -> None:
        if backend not in BACKENDS:
            raise unknown_name("backend", backend, BACKENDS)
        self.problem = problem
        self.is_compiled = backend == "compiled" and type(self) is ProblemEnv
        self.render_mode = check_render_mode(render_mode)
        self.observation_space = observation_space(problem)
        self.action_space = gym.spaces.Discrete(problem.action_count)
        self._simulator = Episode(problem) if backend == "compiled" else ReferenceSimulator(problem)
        self._renderer = Renderer(problem.source, problem.visualizer, problem.horizon)
        self._mask: Ints = np.ones(problem.action_count, np.int8)
        self._has_masks = problem.programs.has_masks
        self._known_masks: dict[bytes, Ints] = {}
        self._over = True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Ints, dict[str, Any]]:
        """`options["state"]` is a state to start from: its values, or some of them by name."""
        super().reset(seed=seed)
        state = state_in(options, self.problem, 1) if options else None
        self._simulator.begin(self._key())
        if state is not None:
            self._simulator.set_states(state)
        if self.render_mode:
            self._renderer.clear()
        self._over = False
        if self._has_masks:
            self._update_mask()
        # Minari's collector needs the same keys after a reset as after a step.
        info = {"action_mask": self._mask.copy(), "action": NO_ACTION, "illegal_action": False}
        return self._simulator.states()[0, self.problem.observed_columns].astype(np.int64), info

    def step(self, action: Any) -> tuple[Ints, float, bool, bool, dict[str, Any]]:
        if self._over:
            raise gym.error.ResetNeeded("The episode is over or has not begun. Call reset().")
        action = operator.index(action)
        if not 0 <= action < len(self._mask):
            raise InputError(f"Actions must be from 0 to {len(self._mask) - 1}, not {action}.")
        illegal = self._has_masks and not self._mask[action]
        if illegal:
            action = made_legal(np.array([action]), self._mask.view(bool)[None]).item()
        self._simulator.reseed(self._key())
        observation, reward, terminated, active = self._simulator.step_one(action)
        truncated = not (active or terminated) or self._simulator.steps >= self.problem.horizon
        self._over = terminated or truncated
        if self._has_masks:
            self._update_mask()
        info = {"action_mask": self._mask.copy(), "action": action, "illegal_action": illegal}
        return observation, reward, terminated, truncated, info

    def _key(self) -> int:
        """Each step draws anew, so a copy that is given another generator has its own future."""
        return (self._np_random or self.np_random).bit_generator.random_raw() >> 1

    def _update_mask(self) -> None:
        state = self._simulator.states()[0].take(self.problem.programs.mask_fluents).tobytes()
        if state not in self._known_masks:
            if len(self._known_masks) * (len(state) + len(self._mask)) > _MASK_CACHE_BYTES:
                self._known_masks.clear()
            masks = self._simulator.action_masks()
            self._known_masks[state] = self._mask if masks is None else masks[0].view(np.int8)
        self._mask = self._known_masks[state]

    def action_masks(self) -> np.ndarray:
        """The legal actions, under the name that maskable agents look for."""
        return self._mask.astype(bool)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        state = named_state(self.problem, self._simulator.states()[0])
        return self._renderer.frame(self._simulator.steps, state)

    def close(self) -> None:
        self._renderer.clear()
