"""One step of a problem as a ground graph, whether it was read from RDDL or learned."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from spmn_envs.compiler.graph import Graph
from spmn_envs.variables import Fluent


class Fault(NamedTuple):
    """A condition under which a step is meaningless, and what to tell the user."""

    condition: int
    message: str


@dataclass(frozen=True)
class Dynamics:
    """One step of a problem. Integer fields are nodes of `graph`."""

    graph: Graph
    fluents: tuple[Fluent, ...]
    """The state fluents, then a POMDP's observation fluents."""
    state_size: int
    action_fluents: tuple[Fluent, ...]
    max_concurrent_actions: int
    next_values: tuple[int, ...]
    """The value of each of `fluents` after the step."""
    reward: int
    constraints: tuple[int, ...]
    """What a legal action satisfies."""
    terminal: int
    """Whether the current state ends the episode."""
    broken: int
    """Whether the current state breaks an invariant, which truncates the episode."""
    faults: tuple[Fault, ...]
    doubt: int = Graph.FALSE
    """For a learned step, one over the number of steps that its chances were learned from."""
    is_learned: bool = False
    """Whether it is. Its enums are then asked about by thresholds as well as by value."""
    names: Mapping[int, str] = field(default_factory=dict)
    """What some nodes are to be called when they are printed."""
