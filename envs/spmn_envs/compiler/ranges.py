"""The range of each node over all states and actions, which rules out most checks for faults."""

import itertools
import math
from typing import NamedTuple

from spmn_envs.compiler.graph import Graph, evaluate


class Range(NamedTuple):
    low: float
    high: float

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


ANYTHING = Range(-math.inf, math.inf)
"""The only range that is not finite. It includes NaN."""

_TRUTH = Range(0, 1)
_COUNT = Range(0, 2.0**53)
"""A sampler counts up in steps of 1, which ends here."""
_BOUNDED = {"sin": Range(-1, 1), "cos": Range(-1, 1), "poisson": _COUNT}
# fmt: off
_MONOTONE = {
    "sgn", "round", "floor", "ceil", "acos", "asin", "atan", "sinh", "tanh", "exp", "ln", "sqrt",
    "*", "/", "div", "min", "max", "pow", "abs", "cosh", "hypot",
}
# fmt: on
"""Functions whose extremes lie where each argument is at an end of its range, or is zero."""


class Ranges:
    """Follows a graph as it grows. An input is anything until it is declared."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._inputs: dict[int, Range] = {}
        self._found: list[Range] = []

    def declare(self, node: int, values: Range) -> None:
        self._inputs[node] = values

    def __getitem__(self, node: int) -> Range:
        for index in range(len(self._found), node + 1):
            self._found.append(self._range(index))
        return self._found[node]

    def is_finite(self, node: int) -> bool:
        return self[node] is not ANYTHING

    def _range(self, node: int) -> Range:
        kind, args, detail = self._graph[node]
        if kind in ("not", "and", "or", "draw") or detail in ("<", "=="):
            return _TRUTH
        if kind in ("state", "action"):
            return self._inputs.get(node, ANYTHING)
        if kind == "sample":
            return _COUNT
        if kind == "const":
            return _spanning([detail])
        operands = [self._found[arg] for arg in args]
        if ANYTHING in operands:
            return ANYTHING
        if kind == "if":
            return _spanning([*operands[1], *operands[2]])
        if kind == "sum":
            return _spanning([sum(ends) for ends in zip(*operands, strict=True)])
        return _function_range(detail, operands)


def _function_range(function: str, operands: list[Range]) -> Range:
    if function in _BOUNDED:
        return _BOUNDED[function]
    if function == "mod":
        divisor = operands[1]
        return ANYTHING if divisor.low <= 0 <= divisor.high else _spanning([0, *divisor])
    # A negative base has no power between two whole exponents.
    has_gaps = function == "pow" and operands[0].low < 0 and operands[1].low < operands[1].high
    if function not in _MONOTONE or has_gaps:
        return ANYTHING
    points = [{low, high, 0.0} if low < 0 < high else {low, high} for low, high in operands]
    return _spanning([evaluate(function, *map(float, at)) for at in itertools.product(*points)])


def _spanning(values: list[float]) -> Range:
    return Range(min(values), max(values)) if all(map(math.isfinite, values)) else ANYTHING
