"""A network as an agent for a Gymnasium environment, a batch of them, or pyRDDLGym."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.errors import InputError
from spmn_envs.problems import Problem
from spmn_envs.upstream import BaseAgent
from spmn_envs.variables import action_assignment
from spmn_planning.data.schema import MISSING
from spmn_planning.planning.evaluating import model_policy
from spmn_planning.recurrent.loading import Model
from spmn_rollouts.spaces import flatten

_NOISE_AT_ONCE = 1024


class Agent(BaseAgent):
    """Acts on what it observes, and keeps each episode's place in the network.

    Args:
        model: A network with decisions, or a recurrent one.
        problem: If given, the model is checked against it, and variables are matched by name.
            Otherwise observations must be laid out as in the data that the model learned from.
        seed: For choosing within a group of equally good actions.
    """

    def __init__(self, model: Model, problem: Problem | None = None, seed: int | None = 0) -> None:
        self.model = model
        self._policy = model_policy(model, problem)
        self._problem_width = problem and len(problem.observed)
        self._first_width = self._width(0)
        self._rng = np.random.default_rng(seed)
        self._noise: Ints = np.zeros(0, np.uint32)
        self._decisions = self._fallbacks = 0
        self.reset()

    @property
    def fallback_rate(self) -> float:
        """The share of its decisions so far that met a situation which the data never showed."""
        return self._fallbacks / max(1, self._decisions)

    def reset(self) -> None:
        """Start a new episode, or a new batch of them."""
        self._places: Ints | None = None
        self._steps: Ints | int = 0

    def act(self, observation: Any, action_mask: Any = None, done: Any = None) -> Any:
        """The action for one observation, or an array of them for a batch with a row per episode.

        Args:
            observation: What the environment returned.
            action_mask: `info["action_mask"]`, if some actions can be illegal.
            done: For a batch, `terminated | truncated` of the last step. Those episodes get an
                action that the environment ignores, and start afresh at the next call.
        """
        if not isinstance(observation, np.ndarray) and isinstance(observation, Mapping | tuple):
            # A vector environment gives each part with a row per episode.
            episodes, odd = divmod(flatten(observation).size, max(1, self._first_width))
            observation = flatten(observation, episodes if episodes > 1 and not odd else None)
        observations = np.asarray(observation)
        if observations.ndim > 2 or observations.dtype.kind not in "biuf":
            raise InputError(
                "An observation must be a vector of numbers, or a batch of such vectors."
            )
        if self._first_width == 1 and observations.ndim == 1 and len(observations) > 1:
            observations = observations[:, None]
        is_single = observations.ndim < 2
        rows = observations.reshape(1, -1) if is_single else observations
        legal = (
            None if action_mask is None else np.asarray(action_mask, bool).reshape(len(rows), -1)
        )
        if self._places is None:
            self._places = np.zeros(len(rows), np.int32)
        if len(rows) != len(self._places):
            raise InputError(
                f"The batch had {len(self._places)} episodes and now has {len(rows)}. Call reset()."
            )
        if done is None and isinstance(self._steps, int):
            actions, self._places = self._choose(self._steps, self._places, rows, legal)
            self._steps += 1
        else:
            actions = self._act_out_of_step(
                self._places, rows, legal, np.zeros(len(rows), bool) if done is None else done
            )
        return actions.item(0) if is_single else actions

    def sample_action(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """pyRDDLGym's interface: a dictionary of ground fluents in, one of actions out."""
        step = int(np.max(self._steps))
        binding = self._policy.binding(step)
        observation = np.zeros(self._width(step), np.int64)
        for variable, column, table in zip(
            binding.variables, binding.columns, binding.tables, strict=True
        ):
            name = variable.name
            if column != MISSING and name not in state:
                raise InputError(f"The model observes '{name}', and the state has no such fluent.")
            if column != MISSING and state[name] is not None:
                matches = (
                    [state[name]]
                    if table is None
                    else np.flatnonzero(table == variable.encode(state[name]))
                )
                observation[column] = matches[0] if len(matches) else MISSING
        choice = binding.choices[self.act(observation) - binding.first_action]
        return action_assignment(str(binding.choice.labels[choice]))

    def _act_out_of_step(self, places: Ints, rows: Ints, legal: Bools | None, done: Any) -> Ints:
        steps = np.where(done, -1, self._steps)
        actions = np.zeros(len(rows), np.int32)
        for step in np.unique(steps[steps >= 0]).tolist():
            now = steps == step
            actions[now], places[now] = self._choose(
                step, places[now], rows[now], None if legal is None else legal[now]
            )
        places[steps < 0] = 0
        self._steps = steps + 1
        return actions

    def _choose(
        self, step: int, places: Ints, rows: Ints, legal: Bools | None
    ) -> tuple[Ints, Ints]:
        binding = self._policy.binding(step)
        count, width = rows.shape
        if width != self._width(step):
            raise InputError(f"An observation must have {self._width(step)} values, not {width}.")
        if legal is not None and legal.shape[1] != len(binding.choices):
            raise InputError(
                f"The action mask has {legal.shape[1]} entries, and not one for each action."
            )
        if legal is not None and 0 not in legal.tobytes():
            legal = None
        if len(self._noise) < count:
            self._noise = self._rng.integers(
                2**32, size=max(_NOISE_AT_ONCE, count), dtype=np.uint32
            )
        noise, self._noise = self._noise[:count], self._noise[count:]
        actions, places, fallbacks = self._policy.choose(step, places, rows, legal, noise)
        self._decisions += count
        self._fallbacks += fallbacks.tobytes().count(1)  # Quicker than NumPy for one episode
        return actions + binding.first_action if binding.first_action else actions, places

    def _width(self, step: int) -> int:
        return self._problem_width or self._policy.binding(step).width
