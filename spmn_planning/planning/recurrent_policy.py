"""A recurrent network as a closed-loop policy."""

from typing import TYPE_CHECKING

import numpy as np

from spmn_common.arrays import Bools, Floats, Ints
from spmn_common.kernels import kernel
from spmn_planning.data.schema import MISSING
from spmn_planning.planning.binding import StageBinding, bind_step_by_position, bind_step_to_problem
from spmn_planning.planning.policy import as_masks
from spmn_planning.recurrent.model import RecurrentNetwork
from spmn_rollouts.policies import Turn

if TYPE_CHECKING:
    from spmn_envs.problems import Problem

_MOST_ANSWERS = 20_000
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
        self._plan, self._horizon, self._farthest = model.plan, model.horizon or 0, model.steps
        self._usual = model.seen.states[0, : len(frame.observations)].copy()
        self._sizes = np.array([len(each.labels) for each in frame.state])
        self._watched = np.array([each.watched for each in frame.registers], np.int64)
        largest = np.max([(0, 0), *(each.table.shape for each in frame.registers)], axis=0)
        self._tables = np.zeros((len(frame.registers), *largest), np.int64)
        for padded, (_, _, table) in zip(self._tables, frame.registers, strict=True):
            padded[: len(table), : table.shape[1]] = table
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
        # A lone episode meets the same few situations, and the kernels' overhead would dominate.
        mask = None if legal is None else legal.tobytes()
        key = step, memory.item(), observations.tobytes(), observations.dtype, mask
        if (answer := self._answers.get(key)) is None:
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.clear()
            answer = self._answers[key] = self._choose(step, memory.copy(), observations, legal)
        return answer[0].copy(), answer[1].copy(), answer[2]

    def _choose(
        self, step: int, memory: Ints, observations: Ints, legal: Bools | None
    ) -> tuple[Ints, Ints, Bools]:
        codes, columns = self._binding.encode(observations)
        states, is_strange = _states(codes, columns, memory, self._sizes, self._usual)
        steps_left = self._horizon - step if step < self._horizon else self._farthest
        scores, is_guessed = self._plan.rank(states, steps_left)
        actions, fallbacks = _best(
            scores, self._binding.choices, as_masks(legal), is_strange, is_guessed
        )
        if self.uses_memory:
            chosen = self._binding.choices[actions]
            memory = _remembered(states, chosen, self._sizes, self._watched, self._tables)
        return actions, memory, fallbacks


@kernel
def _states(
    codes: Ints, columns: Ints, memory: Ints, sizes: Ints, usual: Ints
) -> tuple[Ints, Bools]:
    """The observations, with the usual value for one never seen, and then the registers."""
    states, is_strange = (
        np.empty((len(memory), len(sizes)), np.int16),
        np.zeros(len(memory), np.bool_),
    )
    for row in range(len(memory)):
        for index, column in enumerate(columns):
            is_known = 0 <= codes[column, row] < sizes[index]
            states[row, index] = codes[column, row] if is_known else usual[index]
            is_strange[row] |= not is_known
        rest = np.int64(memory[row])
        for index in range(len(sizes) - 1, len(columns) - 1, -1):
            rest, states[row, index] = divmod(rest, sizes[index])
    return states, is_strange


@kernel
def _best(
    scores: Floats, choices: Ints, legal: Bools, is_strange: Bools, is_guessed: Bools
) -> tuple[Ints, Bools]:
    actions, fallbacks = np.zeros(len(scores), np.int32), np.empty(len(scores), np.bool_)
    for row in range(len(scores)):
        most = -np.inf
        for action, choice in enumerate(choices):
            score = _UNKNOWN if choice == MISSING else max(scores[row, choice], _NOT_LOGGED)
            if score > most and (not len(legal) or legal[row, action]):
                most, actions[row] = score, action
        fallbacks[row] = is_strange[row] or is_guessed[row] or most <= _NOT_LOGGED
    return actions, fallbacks


@kernel
def _remembered(states: Ints, chosen: Ints, sizes: Ints, watched: Ints, tables: Ints) -> Ints:
    """The registers after the step, as the digits of one number."""
    memory, first = np.zeros(len(states), np.int32), len(sizes) - len(watched)
    for row in range(len(states)):
        for register, index in enumerate(watched):
            value = states[row, index] if index >= 0 else max(chosen[row], 0)
            held = tables[register, states[row, first + register], value]
            memory[row] = memory[row] * sizes[first + register] + held
    return memory
