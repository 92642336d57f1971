"""A ground graph as JSON, so that a file can carry a problem's rules and need no parser."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from spmn_envs.compiler.dynamics import Dynamics, Fault
from spmn_envs.compiler.graph import Categorical, Graph
from spmn_envs.variables import Fluent

_Index = Annotated[int, msgspec.Meta(ge=0)]
_DETAILS: dict[str, Any] = {
    "const": str,  # JSON has no infinity.
    "state": _Index,
    "action": _Index,
    "apply": str,
    "table": tuple[float, ...],
    "draw": _Index,
    "categorical": Categorical,
    "sample": tuple[str, _Index],
} | dict.fromkeys(("not", "and", "or", "if", "sum"))
"""The type of each kind of node's detail."""


@dataclass(frozen=True)
class _Stored:
    """The fields of `Dynamics`. Nodes are referred to by their position in `nodes`."""

    nodes: list[tuple[str, tuple[_Index, ...], Any]]
    fluents: list[tuple[str, tuple[int | str, ...] | None, int]]
    state_size: _Index
    action_fluents: list[tuple[str, tuple[int | str, ...] | None, int]]
    next_values: list[_Index]
    reward: _Index
    constraints: list[_Index]
    terminal: _Index
    broken: _Index
    faults: list[tuple[_Index, str]]
    is_learned: bool
    marked: list[_Index]


def dumps(dynamics: Dynamics, marked: Sequence[int] = ()) -> str:
    """`marked` are further nodes, which `loads` gives back."""
    graph = dynamics.graph
    ends = [dynamics.reward, dynamics.terminal, dynamics.broken]
    checks = [fault.condition for fault in dynamics.faults]
    nodes = graph.beneath([*dynamics.next_values, *dynamics.constraints, *ends, *checks, *marked])
    position = {node: index for index, node in enumerate(nodes)}
    stored = _Stored(
        [
            (
                kind,
                tuple(position[arg] for arg in args),
                repr(detail) if kind == "const" else detail,
            )
            for kind, args, detail in map(graph.__getitem__, nodes)
        ],
        [(each.name, each.labels, each.default) for each in dynamics.fluents],
        dynamics.state_size,
        [(each.name, each.labels, each.default) for each in dynamics.action_fluents],
        [position[node] for node in dynamics.next_values],
        position[dynamics.reward],
        [position[node] for node in dynamics.constraints],
        position[dynamics.terminal],
        position[dynamics.broken],
        [(position[condition], message) for condition, message in dynamics.faults],
        dynamics.is_learned,
        [position[node] for node in marked],
    )
    return msgspec.json.encode(stored).decode()


def loads(text: str) -> tuple[Dynamics, list[int]]:
    """Damage raises ValueError, LookupError or TypeError, here or when a program is compiled."""
    stored = msgspec.json.decode(text, type=_Stored)
    graph, nodes = Graph(), list[int]()
    for kind, positions, given in stored.nodes:
        detail = msgspec.convert(given, _DETAILS[kind])
        args = tuple(nodes[each] for each in positions)
        if kind == "const":
            nodes.append(graph.constant(float(detail)))
        elif kind == "if":
            nodes.append(graph.choice(*args))
        elif kind == "table":
            nodes.append(graph.table(args[0], detail))
        else:
            nodes.append(graph.add(kind, args, detail))
    if not stored.state_size <= len(stored.fluents) == len(stored.next_values):
        raise ValueError("its fluents and their values do not fit together")
    dynamics = Dynamics(
        graph=graph,
        fluents=tuple(Fluent(*each) for each in stored.fluents),  # type: ignore[arg-type]
        state_size=stored.state_size,
        action_fluents=tuple(Fluent(*each) for each in stored.action_fluents),  # type: ignore[arg-type]
        max_concurrent_actions=len(stored.action_fluents),
        next_values=tuple(nodes[each] for each in stored.next_values),
        reward=nodes[stored.reward],
        constraints=tuple(nodes[each] for each in stored.constraints),
        terminal=nodes[stored.terminal],
        broken=nodes[stored.broken],
        faults=tuple(Fault(nodes[condition], message) for condition, message in stored.faults),
        is_learned=stored.is_learned,
    )
    return dynamics, [nodes[each] for each in stored.marked]
