"""Arithmetic on graph nodes that knows where it is undefined, as a division by zero is.

An undefined value makes whatever reads it undefined, except a branch that is not taken and an
operand of `^`, `|` or `*` whose other operand settles the result. Only where it reaches a result
is it a fault. `spmn_envs.interpreter` keeps the same rules on pyRDDLGym's arrays.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from spmn_envs.compiler.graph import Graph, evaluate
from spmn_envs.compiler.ranges import Ranges
from spmn_envs.undefined import (
    COMPARES_NON_FINITE,
    LARGEST_EXACT,
    NO_VALUE,
    PARTIAL_FUNCTIONS,
    Cause,
)

_INEXACT = "works on a whole number past 2^53, which has lost digits"
_COMPARISONS = ("<", "==")
_EXTREMES = ("min", "max")

Conditions = dict[Cause, int]
"""The node that says whether each cause leaves a value undefined."""


class _Origin(NamedTuple):
    cause: Cause
    condition: int


class Arithmetic:
    """Applies functions, and notes where the nodes' ranges leave room for an undefined value."""

    def __init__(self, graph: Graph) -> None:
        self.ranges = Ranges(graph)
        self._graph = graph
        self._origins: dict[int, list[_Origin]] = {}

    def apply(self, source: Any, function: str, *args: int) -> int:
        """`function` of the nodes, as part of the RDDL expression `source`."""
        graph = self._graph
        if function == "*":
            return self._product(*args)
        values = [graph.value(arg) for arg in args]
        if None not in values and _is_plain(function, values):
            return graph.apply(function, *args)
        # A troubled constant is not folded, so that there is a node to trace.
        node = graph.add("apply", args, function)
        if node not in self._origins:
            origins = [
                _Origin(Cause(source, complaint), condition)
                for complaint, condition in self._troubles(function, args, node).items()
                if condition != Graph.FALSE
            ]
            if origins:
                self._origins[node] = origins
        return node

    def non_finite(self, node: int) -> int:
        """Whether the node is infinite or NaN."""
        graph = self._graph
        if self.ranges.is_finite(node):
            return Graph.FALSE
        return graph.negation(graph.apply("<", graph.apply("abs", node), graph.constant(math.inf)))

    def undefined(self, roots: Iterable[int]) -> dict[int, Conditions]:
        """When and why the nodes beneath the roots are undefined, for those that can be."""
        graph = self._graph
        found: dict[int, Conditions] = {}
        for node in graph.beneath(roots) if self._origins else ():
            parts: dict[Cause, list[int]] = defaultdict(list)
            if any(arg in found for arg in graph[node].args):
                for arg, matters in zip(graph[node].args, self._matters(node, found), strict=True):
                    for cause, condition in found.get(arg, {}).items():
                        parts[cause].append(graph.all_of([matters, condition]))
            for cause, condition in self._origins.get(node, ()):
                parts[cause].append(condition)
            if parts:
                found[node] = {cause: graph.any_of(each) for cause, each in parts.items()}
        return found

    def _matters(self, node: int, found: dict[int, Conditions]) -> list[int]:
        """For each argument, whether the node's value rests on it."""
        graph = self._graph
        kind, args, detail = graph[node]
        if kind == "if":
            return [Graph.TRUE, args[0], graph.negation(args[0])]
        if kind == "or":
            settling = list(args)
        elif kind == "and":
            settling = [graph.negation(arg) for arg in args]
        elif detail == "*":
            settling = [self._is_zero(arg) for arg in args]
        else:
            return [Graph.TRUE] * len(args)
        defined = [graph.negation(graph.any_of(found.get(arg, {}).values())) for arg in args]
        settled = graph.any_of(map(graph.all_of, zip(settling, defined, strict=True)))
        return [graph.negation(settled)] * len(args)

    def _troubles(self, function: str, args: tuple[int, ...], node: int) -> dict[str, int]:
        graph = self._graph
        if function in _COMPARISONS:
            return {COMPARES_NON_FINITE: graph.any_of(map(self.non_finite, args))}
        if function in _EXTREMES:
            doubtful = [arg for arg in args if not self.ranges.is_finite(arg)]
            are_numbers = graph.all_of(graph.apply("==", arg, arg) for arg in doubtful)
            return {COMPARES_NON_FINITE: graph.negation(are_numbers)}
        if function == "lngamma":
            return {NO_VALUE: graph.negation(graph.apply("<", Graph.FALSE, args[0]))}
        troubles = {NO_VALUE: self.non_finite(node)} if function in PARTIAL_FUNCTIONS else {}
        if function in ("div", "mod") and self.ranges[args[0]].magnitude > LARGEST_EXACT:
            size = graph.apply("abs", args[0])
            troubles[_INEXACT] = graph.apply("<", graph.constant(LARGEST_EXACT), size)
        return troubles

    def _product(self, *factors: int) -> int:
        """Zero times anything is zero, so that `(n > 0) * (6 / n)` is a guarded division."""
        graph = self._graph
        if Graph.FALSE in factors:
            return Graph.FALSE
        product = graph.apply("*", *factors)
        is_scaling = any(math.isfinite(graph.value(each) or math.nan) for each in factors)
        if is_scaling or all(map(self.ranges.is_finite, factors)):
            return product
        return graph.choice(graph.any_of(map(self._is_zero, factors)), Graph.FALSE, product)

    def _is_zero(self, node: int) -> int:
        return self._graph.apply("==", node, Graph.FALSE)


def _is_plain(function: str, values: list[Any]) -> bool:
    """Whether a function of constants is defined."""
    if function in PARTIAL_FUNCTIONS:
        if function == "lngamma" and values[0] <= 0:
            return False
        is_exact = function not in ("div", "mod") or abs(values[0]) <= LARGEST_EXACT
        return is_exact and math.isfinite(evaluate(function, *values))
    return function not in _COMPARISONS + _EXTREMES or all(map(math.isfinite, values))
