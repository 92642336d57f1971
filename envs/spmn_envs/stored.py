"""A problem as JSON and arrays, so that a file can carry it and need no parser."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from spmn_envs.compiler import serial
from spmn_envs.compiler.programs import Programs
from spmn_envs.models import Starts
from spmn_envs.problems import Problem

_Index = Annotated[int, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class _Header:
    name: str
    horizon: int
    discount: float
    observed: tuple[_Index, ...]
    action_labels: tuple[str, ...] | None
    graph: str
    open_constraints: _Index
    """How many of the graph's marked nodes are those. The others follow."""


def to_stored(problem: Problem, marked: Sequence[int]) -> tuple[Any, dict[str, np.ndarray]]:
    """`marked` are further nodes of its graph, which `from_stored` gives back."""
    programs = problem.programs
    header = _Header(
        problem.name,
        problem.horizon,
        float(problem.discount),
        problem.observed,
        problem.action_labels,
        serial.dumps(programs.dynamics, [*programs.constraints, *marked]),
        len(programs.constraints),
    )
    states, chances = problem.starts
    return vars(header), {"actions": programs.actions, "starts": states, "chances": chances}


def from_stored(given: Any, arrays: dict[str, np.ndarray]) -> tuple[Problem, list[int]]:
    """Damage raises ValueError, LookupError or TypeError, here or when a program is compiled."""
    header = msgspec.convert(given, _Header)
    dynamics, marked = serial.loads(header.graph)
    actions, states, chances = (arrays[name] for name in ("actions", "starts", "chances"))
    if (
        actions.shape != (len(dynamics.action_fluents), max(1, actions.shape[1]))
        or states.shape != (chances.size, dynamics.state_size)
        or not {states.dtype.kind, actions.dtype.kind} <= {*"iu"}
        or not (chances.ndim == 1 and chances.min() >= 0 and abs(chances.sum() - 1) < 1e-6)
        or max(header.observed, default=-1) >= len(dynamics.fluents)
        or (header.action_labels and len(header.action_labels) != actions.shape[1])
    ):
        raise ValueError("the parts of its problem do not fit together")
    programs = Programs(dynamics, actions, marked[: header.open_constraints], header.name)
    starts = Starts(states.astype(programs.layout.dtype), chances)
    problem = Problem(
        header.name,
        header.horizon,
        header.discount,
        header.observed,
        programs,
        starts,
        action_labels=header.action_labels,
    )
    return problem, marked[header.open_constraints :]
