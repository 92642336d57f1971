"""A recurrent network as a closed-loop policy."""

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.kernels import kernel
from spmn_envs.models import States
from spmn_envs.problems import Problem
from spmn_planning.acting.binding import Binding, as_spaces
from spmn_planning.data.table import group_rows
from spmn_planning.data.variable import MISSING
from spmn_planning.recurrent.model import RecurrentNetwork
from spmn_rollouts.policies import DeterministicPolicy, Turn
from spmn_rollouts.spaces import Spaces


class RecurrentPolicy(DeterministicPolicy):
    """Takes the action that the plan ranks first. An episode's memory is its registers.

    With a problem, it plans for that problem's horizon and discount. Past its horizon, it acts as
    if the end were far away.
    """

    is_pure = True

    def __init__(self, model: RecurrentNetwork, problem: Problem | Spaces | None = None) -> None:
        scope = model.template.scope
        spaces = as_spaces(problem)
        self._binding = Binding(scope.observations, scope.action, spaces)
        if spaces and spaces.is_named and spaces.name != model.as_problem().name:
            model = model.replanned(spaces.horizon, spaces.discount)
        self._plan = model.plan
        self._horizon = model.horizon or 0
        self._farthest = model.steps
        self._compiled = model.dynamics.compiled
        self._registers = scope.registers
        self.uses_memory = bool(scope.registers)
        observed = len(scope.observations)
        self._starts = model.dynamics.starts.states[:, :observed]
        self._usual = model.dynamics.seen.states[0, :observed].copy()
        self._sizes = np.array([len(each.labels) for each in scope.observations])
        known = np.flatnonzero(self._binding.choices != MISSING)
        self._action_of = np.full(len(scope.action.labels), MISSING, np.int32)
        """For each choice, the environment's action."""
        self._action_of[self._binding.choices[known]] = known
        self._has_own_actions = np.array_equal(self._binding.choices, range(len(self._action_of)))
        self._blank = np.zeros((1, len(scope.registers)), np.int16)

    def binding(self, step: int) -> Binding:
        return self._binding

    def act(self, turn: Turn) -> Ints:
        memory = turn.memory if turn.memory.ndim == 2 else self._blank.repeat(len(turn), axis=0)
        codes, is_strange = self._codes(turn.observations, memory)
        steps_left = self._horizon - turn.step if turn.step < self._horizon else self._farthest
        allowed = turn.legal
        if not self._has_own_actions:
            offered = self._action_of != MISSING
            allowed = offered[None].repeat(len(codes), axis=0)
            allowed &= True if turn.legal is None else turn.legal[:, self._action_of]
        choices, is_guessed = self._plan.choose(self._compiled.states(codes), steps_left, allowed)
        turn.fallbacks = is_strange | is_guessed
        if self._registers:
            turn.memory = codes
            turn.remember = self._remember
        return choices if self._has_own_actions else np.maximum(self._action_of[choices], 0)

    def _remember(self, state: Ints, actions: Ints) -> Ints:
        """`act` leaves the whole state's codes in the memory, since registers watch them."""
        memory = np.empty((len(actions), len(self._registers)), np.int16)
        for index, register in enumerate(self._registers):
            if register.watches_action:
                watched = np.maximum(self._binding.choices[actions], 0)
            else:
                watched = state[:, register.watched]
            memory[:, index] = register.table[state[:, len(self._sizes) + index], watched]
        return memory

    def codes_of(self, observations: States) -> Ints:
        return self._codes(observations, np.zeros((len(observations), 0), np.int16))[0]

    def could_start(self, observations: States) -> Bools:
        codes = self.codes_of(observations)
        group, _ = group_rows(np.vstack([self._starts, codes]).T, len(self._starts) + len(codes))
        return np.isin(group[len(self._starts) :], group[: len(self._starts)])

    def _codes(self, observations: States, memory: Ints) -> tuple[Ints, Bools]:
        codes, columns, is_unlike = self._binding.encode(observations)
        states, is_strange = _states(codes, columns, memory, self._sizes, self._usual)
        return states, is_strange if is_unlike is None else is_strange | is_unlike


@kernel
def _states(
    codes: Ints, columns: Ints, memory: Ints, sizes: Ints, usual: Ints
) -> tuple[Ints, Bools]:
    """The observations, with the usual value for one never seen, and then the registers."""
    states = np.empty((len(sizes) + memory.shape[1], len(memory)), np.int16)
    is_strange = np.zeros(len(memory), np.bool_)
    for index, column in enumerate(columns):
        for row in range(len(memory)):
            is_known = 0 <= codes[column, row] < sizes[index]
            states[index, row] = codes[column, row] if is_known else usual[index]
            is_strange[row] |= not is_known
    for index in range(memory.shape[1]):
        for row in range(len(memory)):
            states[len(sizes) + index, row] = memory[row, index]
    return states.T, is_strange
