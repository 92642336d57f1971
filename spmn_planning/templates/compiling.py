"""A template as a problem."""

import numpy as np

from spmn_common.arrays import Ints
from spmn_envs.compiler.programs import Programs
from spmn_envs.models import Starts, States
from spmn_envs.problems import Problem
from spmn_planning.data.variable import Variable
from spmn_planning.templates.scales import is_grid
from spmn_planning.templates.template import Template
from spmn_planning.templates.translation import Translation
from spmn_planning.templates.visits import Visits

_LARGEST_INTEGER = 2**31 - 1


class Compiled:
    """The state fluents are the observations, the registers and, if episodes can end, a flag.

    An action that the log avoids somewhere is illegal there, since nothing is known of it.
    """

    def __init__(self, template: Template, starts: Visits) -> None:
        scope = template.scope
        trending = {each.member for each in scope.trends}
        numbers = [_numbers(each, index in trending) for index, each in enumerate(scope.state)]
        self._numbers = {index: each for index, each in enumerate(numbers) if each is not None}
        dynamics = Translation(template, numbers).dynamics(starts.states[0])
        self._width = len(scope.state)
        self.can_end = dynamics.state_size > self._width
        actions = np.arange(len(scope.action.labels))[None]
        self._programs = Programs(dynamics, actions, dynamics.constraints, "the learned model")
        self._starts = Starts(self.states(starts.states), starts.counts / starts.counts.sum())
        self._action_labels = scope.action.labels

    def problem(self, name: str, horizon: int, discount: float) -> Problem:
        observed = tuple(range(self._width))
        labels = tuple(map(str, self._action_labels))
        return Problem(
            name, horizon, discount, observed, self._programs, self._starts, action_labels=labels
        )

    def states(self, codes: Ints, has_ended: bool = False) -> States:
        """The problem's states, from [rows, state variables] of the template's codes."""
        states = np.empty((len(codes), self._width + self.can_end), self._programs.layout.dtype)
        states[:, : self._width] = codes
        for index, numbers in self._numbers.items():
            states[:, index] = numbers[codes[:, index]]
        if self.can_end:
            states[:, -1] = has_ended
        return states

    def codes(self, states: States) -> Ints:
        """The inverse of `states`."""
        codes = states[:, : self._width].copy()
        for index, numbers in self._numbers.items():
            codes[:, index] = numbers.searchsorted(states[:, index])
        return codes


def _numbers(variable: Variable, has_trend: bool) -> Ints | None:
    """Its labels, if its fluent is to hold those whole numbers and not its codes."""
    labels = variable.labels
    if has_trend and not is_grid(variable):
        return np.array(labels)
    is_whole = all(type(each) is int and abs(each) <= _LARGEST_INTEGER for each in labels)
    is_numbers = is_whole and labels != (*range(len(labels)),) and [*labels] == sorted(labels)
    return np.array(labels) if is_numbers else None
