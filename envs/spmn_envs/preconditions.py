"""A problem's rules for legal actions, apart from the problem.

pyRDDLGym gives an agent no mask, so episodes carry these rules to the models learned from them.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from spmn_common.arrays import Bools
from spmn_common.errors import InputError
from spmn_envs.compiler import serial
from spmn_envs.compiler.graph import Graph
from spmn_envs.compiler.programs import Programs
from spmn_envs.masks import legal_actions
from spmn_envs.problems import Problem
from spmn_envs.variables import action_assignment


class Preconditions:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs

    @classmethod
    def of(cls, problem: Problem) -> Self | None:
        """None if every action is always legal, or if an agent could not tell which are."""
        is_told = not (problem.programs.dynamics.is_learned or problem.is_pomdp)
        return cls(problem.programs) if problem.programs.has_masks and is_told else None

    def dumps(self) -> str:
        """Nothing of the transitions or the reward is kept."""
        dynamics = self._programs.dynamics
        rules = dataclasses.replace(
            dynamics,
            next_values=(Graph.FALSE,) * len(dynamics.fluents),
            reward=Graph.FALSE,
            constraints=tuple(self._programs.constraints),
            terminal=Graph.FALSE,
            broken=Graph.FALSE,
            faults=(),
        )
        return serial.dumps(rules)

    @classmethod
    def loads(cls, text: str, actions: Sequence[str]) -> Self:
        try:
            rules, _ = serial.loads(text)
            table = [
                [
                    each.encode(assignment.get(each.name, each.default))
                    for each in rules.action_fluents
                ]
                for assignment in map(action_assignment, actions)
            ]
            programs = Programs(rules, np.transpose(table), rules.constraints, "")
            programs.legal  # noqa: B018
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"The model's preconditions are damaged: {error}") from None
        return cls(programs)

    def legal(self, state: Mapping[str, Any]) -> Bools:
        """One flag per action, for ground fluents by name."""
        fluents = self._programs.dynamics.fluents
        values = [[each.encode(state.get(each.name, each.default)) for each in fluents]]
        return legal_actions(
            self._programs, self._programs.layout.load(np.array(values, np.int32))
        )[0]
