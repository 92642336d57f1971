"""Listing the joint actions that the constraints do not rule out in every state."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from spmn_common.arrays import Bools, Ints, narrowest
from spmn_common.errors import InputError, TooLargeError
from spmn_envs.compiler.dynamics import Dynamics, Fault
from spmn_envs.compiler.expressions import UnsupportedError
from spmn_envs.compiler.intervals import Interval, bounds
from spmn_envs.undefined import DEAD_END

MAX_ACTIONS = 1_000_000
MAX_ACTION_CELLS = 100_000_000
"""Joint actions times action fluents."""
_MAX_CHECKS = 1_000_000_000
_ACTIONS_AT_ONCE = 1 << 15
_INTEGER_REACH = 1_000
"""An integer action fluent must be bounded this close to its default."""


def joint_actions(dynamics: Dynamics, noop: bool) -> Ints:
    """One row per action fluent and one column per joint action, simplest actions first."""
    options = [fluent_values(dynamics, index) for index in range(len(dynamics.action_fluents))]
    table, changes = _enumerate(dynamics, options)
    wanted = np.concatenate(
        [
            _may_hold(dynamics, dynamics.constraints, exactly(part), part.shape[1])
            for part in _parts(table)
        ]
    )
    order = np.argsort(changes, kind="stable")
    order = order[(wanted if noop else wanted & (changes > 0))[order]]
    if not len(order):
        raise InputError("no action is ever legal")
    return table.take(order, axis=1)


def open_constraints(dynamics: Dynamics, table: Ints) -> list[int]:
    """The constraints that some listed action may break, depending on the state."""
    return [
        node
        for node in dynamics.constraints
        if any(not np.all(bounds(dynamics, node, exactly(part))[0]) for part in _parts(table))
    ]


def has_safe_action(dynamics: Dynamics, table: Ints) -> bool:
    """Whether intervals show that one of the simplest actions is legal in every state."""
    simplest = _parts(table)[0]
    always_legal = np.ones(simplest.shape[1], bool)
    for node in dynamics.constraints:
        always_legal &= bounds(dynamics, node, exactly(simplest))[0] > 0
    return bool(always_legal.any())


def refusing_dead_ends(dynamics: Dynamics, table: Ints) -> Dynamics:
    """The same dynamics, with a fault for a state in which no listed action is legal.

    There a mask allows the first action, and nowhere else is that action taken while illegal.
    """
    if has_safe_action(dynamics, table):
        return dynamics
    graph = dynamics.graph
    is_first = graph.all_of(
        graph.apply("==", graph.add("action", detail=index), graph.constant(value))
        for index, value in enumerate(table[:, 0].tolist())
    )
    broken = graph.negation(graph.all_of(open_constraints(dynamics, table[:, :1])))
    fault = Fault(graph.all_of([is_first, broken]), DEAD_END)
    return dataclasses.replace(dynamics, faults=(*dynamics.faults, fault))


def _parts(table: Ints) -> list[Ints]:
    return np.split(table, range(_ACTIONS_AT_ONCE, table.shape[1], _ACTIONS_AT_ONCE), axis=1)


def _enumerate(dynamics: Dynamics, options: list[list[int]]) -> tuple[Ints, Ints]:
    """Change one more fluent at a time, dropping what no later change can make legal."""
    defaults = [fluent.default for fluent in dynamics.action_fluents]
    extremes = [(min(values), max(values)) for values in options]
    most = min(MAX_ACTIONS, MAX_ACTION_CELLS // max(1, len(options)))
    table = np.empty(
        (len(options), most), narrowest(*np.sort(np.ravel([(0, 0), *extremes]))[[0, -1]])
    )
    table[:, 0] = defaults
    changes = np.zeros(1, np.int64)
    checks = 0
    for index, (constraints, cost) in enumerate(_constraints_by_fluent(dynamics)):
        room = np.flatnonzero(changes < dynamics.max_concurrent_actions)
        for value in sorted(set(options[index]) - {defaults[index]}):

            def known(
                fluent: int, index: int = index, value: int = value, room: Ints = room
            ) -> Interval:
                if fluent < index:
                    return _point(table[fluent, room])
                return (value, value) if fluent == index else extremes[fluent]

            kept = room[_may_hold(dynamics, constraints, known, len(room))]
            checks += cost * len(room)
            if len(changes) + len(kept) > most or checks > _MAX_CHECKS:
                size = _count(options, dynamics.max_concurrent_actions)
                raise TooLargeError(
                    f"its {len(options):,} action fluents combine into "
                    f"{format(Decimal(size), ',' if size < 1e15 else '.1e')} joint actions, and "
                    f"the constraints leave too many to list (the limit here is {most:,})"
                )
            added = slice(len(changes), len(changes) + len(kept))
            table[:, added] = table[:, kept]
            table[index, added] = value
            changes = np.concatenate([changes, changes[kept] + 1])
    return table[:, : len(changes)], changes


def exactly(table: Ints) -> Callable[[int], Interval]:
    """Each action fluent's values in the listed actions, as intervals."""
    return lambda fluent: _point(table[fluent])


def _point(values: Ints) -> Interval:
    """Single precision is twice as fast, and is used where it holds the values exactly."""
    return (values.astype(np.result_type(values, np.float32)),) * 2


def _may_hold(
    dynamics: Dynamics, constraints: Sequence[int], action: Callable[[int], Interval], count: int
) -> Bools:
    possible = np.ones(count, bool)
    for node in constraints:
        possible &= bounds(dynamics, node, action)[1] > 0
    return possible


def _constraints_by_fluent(dynamics: Dynamics) -> list[tuple[list[int], int]]:
    """For each action fluent, the constraints that read it and how many nodes they have."""
    readers: list[tuple[list[int], int]] = [([], 0) for _ in dynamics.action_fluents]
    for constraint in dynamics.constraints:
        nodes = [dynamics.graph[node] for node in dynamics.graph.beneath([constraint])]
        for index in (node.detail for node in nodes if node.kind == "action"):
            readers[index] = ([*readers[index][0], constraint], readers[index][1] + len(nodes))
    return readers


def fluent_values(dynamics: Dynamics, index: int) -> list[int]:
    """The values that an action fluent can take. Raises UnsupportedError if they are unbounded."""
    fluent = dynamics.action_fluents[index]
    if fluent.labels:
        return list(range(len(fluent.labels)))
    candidates = fluent.default + np.arange(-_INTEGER_REACH, _INTEGER_REACH + 1)

    def known(other: int) -> Interval:
        labels = dynamics.action_fluents[other].labels
        if other == index:
            return candidates, candidates
        return (0, len(labels) - 1) if labels else (-math.inf, math.inf)

    possible = _may_hold(dynamics, dynamics.constraints, known, len(candidates))
    if possible[0] or possible[-1]:
        raise UnsupportedError(f"no precondition gives fixed bounds for its action {fluent.name}")
    return sorted({fluent.default, *candidates[possible].tolist()})


def _count(options: list[list[int]], most_changes: int) -> int:
    ways = [1] + [0] * min(most_changes, len(options))
    for values in options:
        for changes in reversed(range(1, len(ways))):
            ways[changes] += ways[changes - 1] * (len(values) - 1)
    return sum(ways)
