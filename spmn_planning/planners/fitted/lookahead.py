"""The actions that are worth comparing in some states, and their afterstates."""

from typing import NamedTuple

import numpy as np

from spmn_common.arrays import Bools, Ints, offsets
from spmn_envs.compiler.afterstates import Afterstates, Features, Forecaster
from spmn_envs.compiler.graph import Node
from spmn_envs.models import States
from spmn_envs.problems import Problem

_PAIRS_AT_ONCE = 1 << 18
"""A step then takes a few hundredths of a second at most."""
_LEAST_STATES = 4


class Candidates(NamedTuple):
    """Pairs of a state and an action, by state."""

    first: Ints
    """Where each state's pairs start, then the number of pairs."""
    actions: Ints
    afterstates: Afterstates


class Lookahead:
    def __init__(self, problem: Problem, features: Features | None = None) -> None:
        self.problem = problem
        self.forecaster = Forecaster(problem.programs, features or Features.of(problem.programs))
        self.twin = _first_twins(problem)
        """For each action, the first one that has the same effect in every state."""
        self.distinct = np.unique(self.twin).astype(np.int32)
        self._all_pairs = np.zeros(1, np.int64), self.distinct[:0]

    def affordable(self, states: int) -> int:
        """So many states, or fewer where going through all their actions would take long."""
        actions = len(self.twin if self.problem.programs.has_masks else self.distinct)
        return min(states, max(_LEAST_STATES, _PAIRS_AT_ONCE // actions))

    def legal(self, states: States) -> Bools | None:
        return self.problem.legal(states) if self.problem.programs.has_masks else None

    def candidates(self, states: States, legal: Bools | None) -> Candidates:
        """Each row of `legal` must allow an action."""
        if legal is not None:
            is_open = legal[:, self.distinct]
            first = offsets(np.count_nonzero(is_open, axis=1))
            actions = self.distinct[np.nonzero(is_open)[1]]
        else:
            first, actions = self._all_pairs
            if len(first) != len(states) + 1:
                first = np.arange(len(states) + 1) * len(self.distinct)
                actions = np.tile(self.distinct, len(states))
                self._all_pairs = first, actions
        return Candidates(first, actions, self.forecaster(states, first, actions))


def _first_twins(problem: Problem) -> Ints:
    """Actions are twins if nothing that reads an action fluent can tell them apart."""
    programs = problem.programs
    dynamics = programs.dynamics
    graph = programs.dynamics.graph
    roots = [*dynamics.next_values, dynamics.reward, *programs.constraints]
    readers = [Node("root", (*roots,)), *map(graph.__getitem__, graph.beneath(roots))]
    readings = {
        (graph[arg].detail, graph.value(sum(args) - arg) if detail == "==" else None)
        for _, args, detail in readers
        for arg in args
        if graph[arg].kind == "action"
    }
    group = np.zeros(problem.action_count, np.int64)
    for fluent, compared in readings:
        values = programs.actions[fluent]
        seen = np.unique(values if compared is None else values == compared, return_inverse=True)[1]
        group = np.unique(group * len(group) + seen, return_inverse=True)[1]
    return np.unique(group, return_index=True)[1][group]
