"""The slow path with listed actions, so that policies can be learned and judged on it."""

import operator
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from spmn_common.arrays import Bools, Floats
from spmn_common.errors import InputError
from spmn_envs.catalog import Source
from spmn_envs.compiler.actions import exactly, joint_actions, open_constraints
from spmn_envs.compiler.grounding import ground_actions
from spmn_envs.compiler.intervals import bounds
from spmn_envs.gym.slow import Choice, InterpretedEnv
from spmn_envs.parsing import naming_errors
from spmn_envs.variables import action_names, ground_fluents


class DiscreteSlowEnv(InterpretedEnv):
    """An action indexes `action_names`, and an observation is a vector of floats.

    `observation_labels` names its entries in order, each with its labels, or None for a number. An
    entry with labels holds the index of one. Actions are listed, masked and replaced as in
    `ProblemEnv`, but `info` has a mask only if some action can be illegal.
    """

    _no_choice: ClassVar[dict[str, Any]] = {"action": -1, "illegal_action": False}

    def __init__(
        self, source: Source, horizon: int | None, noop: bool | None, render_mode: str | None
    ) -> None:
        super().__init__(source, horizon, render_mode)
        model = self._interpreter.rddl
        with naming_errors(f"{self._interpreter.text.origin}: its actions cannot be listed"):
            self._dynamics = ground_actions(model)
            self._table = joint_actions(self._dynamics, source.noop if noop is None else noop)
        self._constraints = open_constraints(self._dynamics, self._table)
        self._mask: Bools = np.ones(self._table.shape[1], bool)
        self.action_names = action_names(self._dynamics.action_fluents, self._table)
        self.action_space = gym.spaces.Discrete(len(self.action_names))
        fluents = ground_fluents(model, self._observed)
        self.observation_labels = {fluent.name: fluent.labels for fluent in fluents}
        low = [0 if fluent.labels else -np.inf for fluent in fluents]
        high = [len(fluent.labels) - 1 if fluent.labels else np.inf for fluent in fluents]
        self.observation_space = gym.spaces.Box(np.array(low), np.array(high), dtype=np.float64)

    def action_masks(self) -> Bools:
        """The legal actions, under the name that maskable agents look for."""
        mask = self._mask.copy()
        mask[0] |= not mask.any()
        return mask

    def _observe(self) -> tuple[Floats, dict[str, Any]]:
        observation = self._interpreter.row(self._observed).astype(float)
        if not self._constraints:
            return observation, {}
        if not self._over:
            self._mask = self._legal_actions()
        return observation, {"action_mask": self.action_masks().view(np.int8)}

    def _legal_actions(self) -> Bools:
        """Intervals judge all actions at once. pyRDDLGym judges those that they leave open."""
        state = self._interpreter.row(list(self._interpreter.rddl.state_fluents)).astype(float)
        possible = np.ones(len(self._mask), bool)
        certain = possible.copy()
        for node in self._constraints:
            low, high = bounds(self._dynamics, node, exactly(self._table), state)
            possible &= high > 0
            certain &= low > 0
        for action in np.flatnonzero(possible & ~certain).tolist():
            possible[action] = self._interpreter.is_legal(self._arrays(action))
        return possible

    def _choose(self, action: Any) -> Choice:
        action = operator.index(action)
        if not 0 <= action < len(self._mask):
            raise InputError(f"Actions must be from 0 to {len(self._mask) - 1}, not {action}.")
        illegal = not self._mask[action]
        if illegal:
            if not (self._mask.any() or self._terminated):
                self._interpreter.refuse_dead_end()
            action = int(self._mask.argmax())
        return Choice(self._arrays(action), {"action": action, "illegal_action": illegal})

    def _arrays(self, action: int) -> dict[str, Any]:
        names = list(self._interpreter.rddl.action_fluents)
        return self._interpreter.arrays(names, self._table[:, action])
