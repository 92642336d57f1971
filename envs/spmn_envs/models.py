"""What a planner may ask of the world. A `Problem` is a model, whether read or learned."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from spmn_common.arrays import Bools, Floats, Ints
from spmn_envs.variables import Fluent

States = NDArray[np.number]
"""[states, fluents]. A boolean is 0 or 1, a label is its index, and a number is itself."""


class Step(NamedTuple):
    """What followed one action in each of a batch of states."""

    states: States
    observations: States
    """[states, observation fluents]"""
    rewards: Floats
    terminated: Bools
    truncated: Bools
    """Whether an invariant is broken. A state holds no clock, so the horizon plays no part."""


class Starts(NamedTuple):
    """The distribution of the initial state."""

    states: States
    chances: Floats

    def pick(self, noise: Ints) -> Ints:
        """A start's number for each random uint32."""
        line = self.chances.cumsum()
        return line.searchsorted(noise * (line[-1] / 2**32), "right")


class Outcomes(NamedTuple):
    """Ways in which steps can go. Within one, some boolean fluents are still independent draws."""

    pair: Ints
    """[outcomes]: the row of the states and actions that were asked about."""
    probability: Floats
    reward: Floats
    doubt: Floats
    """One over the steps that the outcome's chances were learned from, or 0 if they are known."""
    states: States
    """[outcomes, fluents]: the next state, with 0 for each independent fluent."""
    independent: Ints
    """Which fluents those are. It is the same in every part."""
    chances: Floats
    """[outcomes, independent fluents]: the chance that each is true."""
    to_come: int = 0
    """At least so many more outcomes follow these, which lets a solver refuse early."""


class Model(Protocol):
    """A decision process that can be stepped from any states. It keeps nothing between calls."""

    @property
    def name(self) -> str: ...
    @property
    def horizon(self) -> int: ...
    @property
    def discount(self) -> float: ...
    @property
    def action_count(self) -> int: ...
    @property
    def state_fluents(self) -> tuple[Fluent, ...]: ...
    @property
    def starts(self) -> Starts: ...

    def legal(self, states: States) -> Bools:
        """[states, actions]. Every row has a legal action."""
        ...

    def is_final(self, states: States) -> Bools:
        """Whether an episode is over once it is in each state."""
        ...

    def step(self, states: States, actions: Ints, seed: int) -> Step:
        """A row's luck depends only on the seed and its position. A final state stays as it is."""
        ...

    def outcomes(self, states: States, actions: Ints) -> Iterator[Outcomes]:
        """Every way in which each step can go. Raises TooLargeError if they cannot be listed."""
        ...
