"""An exact solution as an agent, with the interface of `Agent`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spmn_common.arrays import Ints
from spmn_common.errors import InputError
from spmn_envs.exact.solver import Solution
from spmn_envs.upstream import BaseAgent
from spmn_envs.variables import action_assignment


class OptimalAgent(BaseAgent):
    """Takes the best action for the state and the steps that are left."""

    def __init__(self, solution: Solution) -> None:
        if solution.is_upper_bound:
            raise InputError("No agent can follow a POMDP's solution: it needs the hidden state.")
        self.solution = solution
        self.reset()

    def reset(self) -> None:
        self._steps: Ints | int = 0

    def act(self, observation: Any, action_mask: Any = None, done: Any = False) -> Any:
        """As `Agent.act`. The mask is not needed, since the best action is a legal one."""
        actions = self.solution.actions(np.atleast_2d(observation), self._steps).astype(np.int32)
        self._steps = np.where(done, 0, self._steps + 1)
        return actions.item(0) if np.ndim(observation) == 1 else actions

    def sample_action(self, state: Mapping[str, Any]) -> dict[str, Any]:
        problem = self.solution.problem
        values = [fluent.encode(state[fluent.name]) for fluent in problem.state_fluents]
        return action_assignment(problem.actions[self.act(values)])
