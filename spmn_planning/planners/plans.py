"""What a planner is given, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from spmn_common.arrays import Bools, Floats, Ints
from spmn_envs.models import States
from spmn_envs.problems import Problem


@dataclass(frozen=True)
class Request:
    problem: Problem
    samples: int
    """How many steps a planner that simulates may learn from."""
    seed: int = 0
    is_open_ended: bool = False
    """Whether episodes have no time limit. The horizon then says only how far to look."""
    seen: States | None = None
    """For a learned problem, states that really occurred."""
    is_covered: bool = False
    """Whether those are nearly all the states that can occur."""


class Choice(NamedTuple):
    actions: Ints
    is_guessed: Bools
    """Where the plan knew nothing of the state, or of any action that was allowed."""


class Plan(Protocol):
    """Which action to take in any state. To run on Ray it must pickle."""

    @property
    def is_exact(self) -> bool: ...

    def choose(self, states: States, steps_left: int, allowed: Bools | None = None) -> Choice:
        """`allowed` is [states, actions], where the world may rule out more than the model does."""
        ...

    def values(self, states: States, steps_left: int) -> Floats:
        """[states, actions]: the return still to come after each, or -inf where it is illegal."""
        ...


Planner = Callable[[Request], Iterator[Plan]]
"""Yields ever better plans, or none if the problem does not suit it."""
