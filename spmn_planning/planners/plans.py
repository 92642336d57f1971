"""What a planner is given, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from spmn_common.arrays import Bools, Floats, Ints
from spmn_envs.models import States
from spmn_envs.problems import Problem
from spmn_planning.planners.allowance import Allowance


@dataclass(frozen=True)
class Request:
    problem: Problem
    allowance: Allowance
    seed: int = 0
    is_open_ended: bool = False
    """Whether episodes have no time limit. The horizon then says only how far to look."""
    seen: States | None = None
    """If the problem is only a guess at the world, states that really occurred there."""
    caution: float = 0.0
    """The standard errors to take off the value of each of its actions, where they are known."""


class Choice(NamedTuple):
    actions: Ints
    is_guessed: Bools
    """Where the plan knew nothing of the state, or of any action that was allowed."""


class Chooser(Protocol):
    """Which action to take in any state. To run on Ray it must pickle."""

    def choose(self, states: States, steps_left: int, allowed: Bools | None = None) -> Choice:
        """`allowed` is [states, actions], where the world may rule out more than the model does."""
        ...


class Plan(Chooser, Protocol):
    @property
    def is_exact(self) -> bool: ...

    def values(self, states: States, steps_left: int) -> Floats:
        """[states, actions]: the return still to come after each, or -inf where it is illegal."""
        ...


Planner = Callable[[Request], Iterator[Plan]]
"""Yields ever better plans, or none if the problem does not suit it."""
