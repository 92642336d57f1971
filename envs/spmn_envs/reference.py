"""One episode stepped by pyRDDLGym's own simulator, behind the compiled simulator's interface."""

from typing import Any

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_envs.compiler.actions import has_safe_action
from spmn_envs.problems import Problem
from spmn_envs.undefined import LARGEST_INTEGER


class ReferenceSimulator:
    """Offers what a Gymnasium environment needs of a `Simulator` with one episode."""

    def __init__(self, problem: Problem) -> None:
        from spmn_envs.interpreter import Interpreter

        self.problem = problem
        self._interpreter = Interpreter(problem.text, LARGEST_INTEGER)
        model = self._interpreter.rddl
        self._fluent_names = [*model.state_fluents, *model.observ_fluents]
        self._action_names = list(model.action_fluents)
        self._may_get_stuck = not has_safe_action(
            problem.programs.dynamics, problem.programs.actions
        )
        self.begin(0)

    def begin(self, key: int) -> None:
        self.reseed(key)
        _, self._terminated = self._interpreter.reset()
        self.steps = 0

    def reseed(self, key: int) -> None:
        """Continue from the present state on another random stream."""
        self._interpreter.seed(key)

    def set_states(self, states: Ints) -> None:
        """Continue from one row of values of the problem's leading fluents."""
        (row,) = np.asarray(states).tolist()
        row += [fluent.default for fluent in self.problem.fluents[len(row) :]]
        self._interpreter.subs.update(self._interpreter.arrays(self._fluent_names, row))
        self._terminated = self._interpreter.is_terminal()

    def step_one(self, action: int) -> tuple[Ints, float, bool, bool]:
        interpreter = self._interpreter
        reward = 0.0
        if not self._terminated:
            # A mask allows the first action even where nothing is legal.
            if action == 0 and self._is_dead_end():
                interpreter.refuse_dead_end()
            _, reward, self._terminated = interpreter.step(self._prepared(action))
        self.steps += 1
        active = not self._terminated and interpreter.keeps_invariants()
        return self.observations()[0], reward, self._terminated, active

    def states(self) -> Ints:
        return self._interpreter.row(self._fluent_names)[None]

    def observations(self) -> Ints:
        return self.states()[:, list(self.problem.observed)]

    def is_legal(self, action: int) -> bool:
        return self._interpreter.is_legal(self._prepared(action))

    def action_masks(self) -> Bools | None:
        if not self.problem.programs.has_masks:
            return None
        mask = np.array([self.is_legal(action) for action in range(self.problem.action_count)])
        mask[0] |= not mask.any()
        return mask[None]

    def _is_dead_end(self) -> bool:
        actions = range(self.problem.action_count)
        return self._may_get_stuck and not any(map(self.is_legal, actions))

    def _prepared(self, action: int) -> dict[str, Any]:
        values = self.problem.programs.actions[:, action]
        return self._interpreter.arrays(self._action_names, values)
