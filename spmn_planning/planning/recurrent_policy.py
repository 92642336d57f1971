"""A recurrent network as a closed-loop policy."""

from typing import TYPE_CHECKING

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_planning.data.schema import MISSING
from spmn_planning.planning.binding import StageBinding, bind_step_by_position, bind_step_to_problem
from spmn_planning.recurrent.model import RecurrentNetwork
from spmn_rollouts.policies import Turn

if TYPE_CHECKING:
    from spmn_envs.problems import Problem

_MOST_ANSWERS = 100_000
_NOT_LOGGED, _UNKNOWN = -1e200, -1e300
"""Scores below all others, yet above that of an illegal action."""


class RecurrentPolicy:
    """Takes the legal action that the plan ranks first. An episode's memory is its registers.

    With a problem, it plans for that problem's horizon and discount.
    """

    def __init__(self, model: RecurrentNetwork, problem: "Problem | None" = None) -> None:
        frame = model.template.frame
        if problem:
            model = model.replanned(problem.horizon, problem.discount)
            self._binding = bind_step_to_problem(frame.observations, frame.action, problem)
        else:
            self._binding = bind_step_by_position(frame.observations, frame.action)
        self._plan, self._registers = model.plan, frame.registers
        self._horizon, self._farthest = model.horizon or 0, model.steps
        self._usual = model.seen.states[0, : len(frame.observations)]
        self._sizes = [len(register.table) for register in frame.registers]
        self._answers: dict[object, tuple[Ints, Ints, Bools]] = {}
        self.uses_memory = bool(frame.registers)

    def binding(self, step: int) -> StageBinding:
        return self._binding

    def act(self, turn: Turn) -> Ints:
        actions, turn.memory, turn.fallbacks = self.choose(
            turn.step, turn.memory, turn.observations, turn.legal, turn.memory
        )
        return actions

    def probabilities(self, turn: Turn) -> Floats:
        return 1.0 * (self.act(turn)[:, None] == np.arange(turn.action_count))

    def choose(
        self, step: int, memory: Ints, observations: Ints, legal: Bools | None, noise: Ints
    ) -> tuple[Ints, Ints, Bools]:
        """As `NetworkPolicy.choose`. Past its horizon, it acts as if the end were far away."""
        if len(memory) > 1:
            return self._choose(step, memory, observations, legal)
        # A lone episode meets the same few situations, and NumPy's overhead would dominate.
        key = (
            step,
            memory.item(),
            *observations[0].tolist(),
            None if legal is None else legal.tobytes(),
        )
        if key not in self._answers:
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.clear()
            self._answers[key] = self._choose(step, memory, observations, legal)
        actions, memory, fallbacks = self._answers[key]
        return actions.copy(), memory.copy(), fallbacks

    def _choose(
        self, step: int, memory: Ints, observations: Ints, legal: Bools | None
    ) -> tuple[Ints, Ints, Bools]:
        codes, columns = self._binding.encode(observations)
        states = codes[columns].T
        is_strange = (states < 0) | (
            states >= [len(each.labels) for each in self._binding.variables]
        )
        states = np.where(is_strange, self._usual, states)
        if self._registers:
            states = np.column_stack([states, *np.unravel_index(memory, self._sizes)])
        steps_left = self._horizon - step if step < self._horizon else self._farthest
        scores, _, is_guessed = self._plan.assess(states, steps_left)

        choices = self._binding.choices
        scores = np.where(choices == MISSING, _UNKNOWN, np.maximum(scores, _NOT_LOGGED)[:, choices])
        actions = (scores if legal is None else np.where(legal, scores, -np.inf)).argmax(axis=1)
        fallbacks = is_guessed | is_strange.any(axis=1)
        fallbacks |= scores[np.arange(len(actions)), actions] <= _NOT_LOGGED
        if self._registers:
            inputs = np.column_stack([states, np.maximum(choices[actions], 0)]).T
            held = zip(self._registers, inputs[len(columns) :], strict=False)
            updated = [register.table[own, inputs[register.watched]] for register, own in held]
            memory = np.ravel_multi_index(updated, self._sizes).astype(np.int32)
        return actions, memory.copy(), fallbacks
