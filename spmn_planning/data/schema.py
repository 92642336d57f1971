"""The variables of a table or a network, and the order in which they become known."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets
from spmn_planning.data.variable import MISSING, NO_CHOICE, Variable
from spmn_planning.data.words import match_name
from spmn_rollouts.trajectories import ENDED


@dataclass(frozen=True)
class Utility:
    """A number that adds to the total utility."""

    name: str
    stage: int
    """How many decisions come before it."""
    is_cost: bool = False
    """Whether the user's column is subtracted."""


@dataclass(frozen=True)
class Schema:
    """Variables in their partial order I0 < D1 < I1 < ... < Dn < In, and the utilities.

    Stage t consists of the observations It and the decision that follows them, if any.
    """

    variables: tuple[Variable, ...]
    utilities: tuple[Utility, ...] = ()
    problem: str | None = None
    """The problem whose trajectories these are, if they are trajectories."""
    preconditions: str | None = field(default=None, repr=False)
    """As in `Trajectories`."""

    @functools.cached_property
    def decisions(self) -> tuple[int, ...]:
        return tuple(i for i, variable in enumerate(self.variables) if variable.is_decision)

    @functools.cached_property
    def optional(self) -> tuple[int, ...]:
        """The decisions that some cases never reach. A flag just before each marks those cases."""
        return tuple(
            index
            for index in self.decisions
            if self.variables[index].labels[-1] == NO_CHOICE
            and self.names[max(index - 1, 0)].startswith(ENDED)
            and self.variables[index - 1].labels == (0, 1)
        )

    @functools.cached_property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @functools.cached_property
    def sizes(self) -> Ints:
        return np.array([len(variable.labels) for variable in self.variables], np.int64)

    @functools.cached_property
    def counts_from_zero(self) -> bool:
        """Whether every label is its own code."""
        return all(each.labels == tuple(range(len(each.labels))) for each in self.variables)

    @functools.cached_property
    def first_slot(self) -> Ints:
        """Where each variable's values start when all values are numbered in one sequence."""
        return offsets(self.sizes)

    def index(self, name: str | int) -> int:
        return match_name("variable", str(name), self.names)

    def commonest(self, mass: Floats) -> Ints:
        """Each variable's code with the most mass, given the mass of all values in one sequence."""
        owner = np.arange(len(self.sizes)).repeat(self.sizes)
        return np.lexsort([-mass, owner])[self.first_slot[:-1]] - self.first_slot[:-1]

    def observations(self, stage: int) -> range:
        bounds = (-1, *self.decisions, len(self.variables))
        return range(bounds[stage] + 1, bounds[stage + 1])

    def utilities_at(self, stage: int) -> list[int]:
        return [index for index, utility in enumerate(self.utilities) if utility.stage == stage]

    def encode_evidence(self, given: Mapping[str, Any], strict: bool = False) -> Ints:
        """One code per variable, with MISSING for those that are not given."""
        codes = np.full(len(self.names), MISSING, np.int16)
        for name, value in given.items():
            index = self.index(name)
            codes[index] = self.variables[index].interpret(value, strict)
        self.settle_flags(codes)
        return codes

    def settle_flags(self, codes: Any) -> None:
        """Where an optional decision is given, so is its flag. `codes` is indexed by variable."""
        for decision in self.optional:
            choice, flag = codes[decision], codes[decision - 1]
            is_unreached = choice == self.sizes[decision] - 1
            codes[decision - 1] = np.where(choice == MISSING, flag, is_unreached)
