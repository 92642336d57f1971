"""The variables of a table or a network, and the order in which they become known."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spmn_common.arrays import Floats, Ints, offsets
from spmn_planning.data.cells import NOT_AVAILABLE
from spmn_planning.data.scores import DERIVED, Forecast, Score
from spmn_planning.data.variable import MISSING, NO_CHOICE, Variable
from spmn_planning.data.words import fold, match_name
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
    blanks: tuple[str, ...] = ()
    """The observations whose empty cells are telling. A flag for that follows each."""
    scores: tuple[Score, ...] = field(default=(), repr=False)
    """One for each decision, or none."""

    def __post_init__(self) -> None:
        checks = [self.sizes[each] == 2 for each in self.blank_flags.values()]
        for score, decision in zip(self.scores, self.decisions if self.scores else (), strict=True):
            inputs = [*map(self.names.index, score.inputs)]
            score.expansion(self.sizes[inputs])
            checks.append(max(inputs, default=-1) < decision - DERIVED)
            checks.append(len(score.weights) == len(inputs) and np.isfinite(score.link).all())
            checks.append(np.isfinite(np.array(score.contrasts, float)).all())
            checks.append(
                len(score.contrasts) == self.sizes[decision] == self.sizes[decision - DERIVED]
            )
            checks += [self.variables[decision - back].is_ordered for back in (1, 2)]
        if not all(checks) or self.derived.intersection(self.decisions):
            raise ValueError("its derived observations do not fit its variables")

    @functools.cached_property
    def blank_flags(self) -> dict[int, int]:
        """For each observation whose empty cells are telling, its flag."""
        return {self.names.index(name): self.names.index(name) + 1 for name in self.blanks}

    @functools.cached_property
    def scored(self) -> frozenset[int]:
        """The observations that follow from scores."""
        decisions = self.decisions if self.scores else ()
        return frozenset(each - back for each in decisions for back in range(1, DERIVED + 1))

    @functools.cached_property
    def derived(self) -> frozenset[int]:
        """The observations that are no columns of the user's. Only decisions heed them."""
        return self.scored.union(self.blank_flags.values())

    @functools.cached_property
    def plain(self) -> "Schema":
        """Without those."""
        own = tuple(each for index, each in enumerate(self.variables) if index not in self.derived)
        return replace(self, variables=own, blanks=(), scores=()) if self.derived else self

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

    def encode_evidence(
        self, given: Mapping[str, Any], strict: bool = False, derives: bool = False
    ) -> Ints:
        """One code per variable, with MISSING for those that are not given."""
        codes = np.full(len(self.names), MISSING, np.int16)
        for name, value in given.items():
            index = self.index(name)
            codes[index] = self.variables[index].interpret(value, strict)
            if derives and index in self.blank_flags:
                is_blank = value is None or fold(str(value).strip()) in {"", *NOT_AVAILABLE}
                codes[self.blank_flags[index]] = is_blank and codes[index] == MISSING
        self.settle_flags(codes)
        if derives:
            self.fill_scores(codes[:, None])
        return codes

    def fill_scores(self, codes: Any, must_guess: bool = False) -> None:
        """Work out what follows from the scores. `codes` is [variables, rows].

        Where too little is known, that stays MISSING unless it `must_guess`.
        """
        for stage, score in enumerate(self.scores):
            inputs = [*map(self.names.index, score.inputs)]
            unknown = np.zeros(len(codes[0]))
            for index, weight in zip(inputs, score.weights, strict=True):
                is_blank = (
                    codes[self.blank_flags[index]] == 1 if index in self.blank_flags else False
                )
                unknown += weight * ((codes[index] == MISSING) & ~np.array(is_blank))
            advice, *numbers = self.forecast(codes, stage).summary()
            first = self.decisions[stage] - DERIVED
            ranges = map(Variable.encode_numbers, self.variables[first + 1 :], numbers)
            for index, own in enumerate((advice, *ranges), first):
                codes[index] = np.where(must_guess | (unknown <= score.most_unknown), own, MISSING)

    def forecast(self, codes: Any, stage: int) -> Forecast:
        inputs = [*map(self.names.index, self.scores[stage].inputs)]
        own = np.array([codes[each] for each in inputs], np.int16).reshape(
            len(inputs), len(codes[0])
        )
        return self.scores[stage].forecast(own, self.sizes[inputs])

    def settle_flags(self, codes: Any) -> None:
        """Where an optional decision is given, so is its flag. `codes` is indexed by variable."""
        for decision in self.optional:
            choice, flag = codes[decision], codes[decision - 1]
            is_unreached = choice == self.sizes[decision] - 1
            codes[decision - 1] = np.where(choice == MISSING, flag, is_unreached)
